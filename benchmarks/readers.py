"""How each reader's time and memory grow with the bonds, and how fast the limits refuse.

python -m benchmarks.readers [FORMAT...] runs all of it, or only the named rows of the first table.
"""

import gzip
import json
import math
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from hzlib.errors import HzlibError
from hzlib.systems import limits
from hzlib.systems.load import load_systems

TARGET = 12
BONDS = 100_000
ROUNDS = 3
SMALL_RUNS = 5  # in each round: one short run says little on a shared machine
BONDS_PER_SITE = 10

Bonds = list[tuple[int, int, float]]


def random_bonds(count: int) -> tuple[int, Bonds]:
    """A graph of constant degree, with shuffled labels and rows."""
    rng = np.random.default_rng(0)
    n = count // BONDS_PER_SITE
    step, site = np.divmod(rng.permutation(count), n)
    labels = rng.permutation(n)
    columns = labels[site], labels[(site + step + 1) % n], rng.normal(size=count).round(6)
    return n, list(zip(*(column.tolist() for column in columns), strict=True))


def lines(header: str, row: str, bonds: Bonds, first: int = 0) -> str:
    return header + "".join(row.format(i + first, j + first, w) for i, j, w in bonds)


def bqm(n: int, bonds: Bonds) -> str:
    head, tail, biases = zip(*bonds, strict=True)
    model = {"variable_type": "SPIN", "offset": 0, "variable_labels": list(range(n))}
    model |= {"quadratic_head": head, "quadratic_tail": tail, "quadratic_biases": biases}
    return json.dumps(model | {"linear_biases": [0] * n})


def node_link(n: int, bonds: Bonds) -> str:
    edges = [{"source": i, "target": j, "weight": w} for i, j, w in bonds]
    return json.dumps({"nodes": [{"id": site} for site in range(n)], "edges": edges})


def graphml(n: int, bonds: Bonds) -> str:
    header = '<graphml><key id="w" for="edge" attr.name="weight" attr.type="double"/><graph>\n'
    header += "".join(f'<node id="{site}"/>\n' for site in range(n))
    edge = '<edge source="{}" target="{}"><data key="w">{}</data></edge>\n'
    return lines(header, edge, bonds) + "</graph></graphml>"


def fcidump(_: int, bonds: Bonds) -> str:
    """Every pair of orbitals is a bond."""
    n = math.isqrt(2 * len(bonds))
    pairs = ((p, q) for p in range(n) for q in range(p))
    every = [(p, q, w) for (p, q), (_, _, w) in zip(pairs, bonds, strict=False)]
    return lines(f"&FCI NORB={n}, NELEC=2 /\n", "{2} {0} {1} {0} {1}\n", every, 1)


def gzip_of_spaces(mebibytes: int) -> bytes:
    packer = zlib.compressobj(wbits=31)
    return b"".join(packer.compress(b" " * 2**20) for _ in range(mebibytes)) + packer.flush()


FORMATS: dict[str, Callable[[int, Bonds], str]] = {
    "bond table": lambda n, bonds: lines("i,j,J\n", "{},{},{}\n", bonds),
    "table, names and decimal commas": lambda n, bonds: lines(
        "i;j;J\n", "Cu{};Cu{};{}\n", bonds
    ).replace(".", ","),
    "Gset": lambda n, bonds: lines(f"{n} {len(bonds)}\n", "{} {} {}\n", bonds, 1),
    "native JSON": lambda n, bonds: json.dumps({"n_sites": n, "exchange": bonds}),
    "native YAML": lambda n, bonds: lines(f"n_sites: {n}\nexchange:\n", "- [{}, {}, {}]\n", bonds),
    "Qiskit, sparse": lambda n, bonds: json.dumps([["ZX", [i, j], w] for i, j, w in bonds]),
    "OpenFermion": lambda n, bonds: lines("", "({2}+0j) [X{0} Z{1}] +\n", bonds)[:-2],
    "dimod COO": lambda n, bonds: lines("# vartype=BINARY\n", "{} {} {}\n", bonds),
    "dimod JSON": bqm,
    "node-link JSON": node_link,
    "GraphML": graphml,
    "FCIDUMP": fcidump,
    "lattice spec": lambda n, bonds: (
        f"lattice: square\nsize: {len(bonds) // 200}x100\nperiodic: xy"
    ),
}

BEYOND_LIMITS: dict[str, Callable[[], str | bytes]] = {
    "10⁹ sites, native": lambda: '{"n_sites": 1000000000, "field": 1}',
    "10⁹ sites, lattice": lambda: "lattice: cubic\nsize: 1000",
    "10⁹ edges, Gset": lambda: "100000 1000000000\n1 2 1",
    "10⁷ + 1 rows, table": lambda: "i,j,J\n" + "0,1,1\n" * (limits.BONDS + 1),
    "10⁷ + 1 rows, JSON": lambda: '{"exchange":[' + "[0,1,1]," * limits.BONDS + "[0,1,1]]}",
    "10⁶ levels of nesting": lambda: "[" * 10**6,
    "9²⁰ values from aliases": lambda: (
        "a0: &a0 [1]\n" + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(20))
    ),
    "1.1 GiB in gzip": lambda: gzip_of_spaces(1126),
    "4 GiB in 256 gzip members": lambda: gzip.compress(b" " * 2**24) * 2**8,
}


def write_format(path: Path, name: str, count: int) -> None:
    path.write_text(FORMATS[name](*random_bonds(count)))


def write_beyond(path: Path, name: str) -> None:
    content = BEYOND_LIMITS[name]()
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def cost(path: Path, refused: bool = False) -> tuple[float, float]:
    """CPU seconds, and the megabytes by which the process grows at its peak."""
    before, start = psutil.Process().memory_info().rss, time.process_time()
    try:
        load_systems([path])
        assert not refused
    except HzlibError as error:
        assert refused and "more than the limit" in str(error), error
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, (peak * (1 if sys.platform == "darwin" else 1024) - before) / 1e6


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call in a process of its own, so that no measurement inherits another's memory."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def one_round(small: Path, large: Path) -> list[Any]:
    return [np.mean([apart(cost, small) for _ in range(SMALL_RUNS)], axis=0), apart(cost, large)]


def growth(folder: Path, names: Sequence[str]) -> Iterator[str]:
    yield f"| Format | s for {10 * BONDS:,} bonds | MB | time ratio | memory ratio |"
    yield "|---|---|---|---|---|"
    paths = folder / "small", folder / "large"
    for name in names:
        for path, size in zip(paths, (BONDS, 10 * BONDS), strict=True):
            apart(write_format, path, name, size)
        # The sizes take turns, so that a busy spell of the machine slows both.
        rounds = np.array([one_round(*paths) for _ in range(ROUNDS)])
        seconds, memory = np.median(rounds[:, 1], axis=0)
        ratios = [statistics.median(column) for column in (rounds[:, 1] / rounds[:, 0]).T]
        cells = [f"{ratio:.1f}{' (missed)' * bool(ratio > TARGET)}" for ratio in ratios]
        yield f"| {name} | {seconds:.2f} | {memory:.0f} | {' | '.join(cells)} |"


def refusals(folder: Path) -> Iterator[str]:
    yield "| Beyond a limit | file, MB | s to refuse | MB |"
    yield "|---|---|---|---|"
    path = folder / "beyond"
    for name in BEYOND_LIMITS:
        apart(write_beyond, path, name)
        seconds, memory = apart(cost, path, True)
        yield f"| {name} | {path.stat().st_size / 1e6:.0f} | {seconds:.3f} | {memory:.0f} |"


def main(names: Sequence[str] = ()) -> None:
    print(f"Ten times the bonds may cost at most {TARGET} times the time and memory.")
    with tempfile.TemporaryDirectory() as folder:
        tables = growth(Path(folder), names or list(FORMATS)), refusals(Path(folder))
        for table in tables[: 1 if names else 2]:
            print()
            for row in table:
                print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
