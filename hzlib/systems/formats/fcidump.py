"""FCIDUMP integrals as the electron-pair (seniority-zero) Hamiltonian.

With b†_p making a pair in orbital p and n_p = b†_p b_p = 1/2 + Sᶻ_p,

    H = E_core + Σ_p [2h_pp + (pp|pp)] n_p + Σ_{p<q} [4(pp|qq) − 2(pq|pq)] n_p n_q
        + Σ_{p≠q} (pq|pq) b†_p b_q.

No other integral has a matrix element between states in which every electron is paired.
"""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.bonds import Place, as_matrices
from hzlib.systems.formats import rows, unknown, values
from hzlib.systems.formats.columns import numeric_rows
from hzlib.systems.formats.description import assemble
from hzlib.systems.formats.directives import OFFSET, Stated, directives_in
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, within

_START = re.compile(r"\s*[&$]\s*FCI\b", re.IGNORECASE)
_END = re.compile(r"/|[&$]\s*END\b|\$\s*$", re.IGNORECASE)
# Those that are read, and those about symmetry and occupations, which leave H as it is.
_SETTINGS = re.compile(
    r"NORB|NELEC|MS2|I?UHF|TREL|ORBSYM|ISYM|SYMLZ?|PNTGRP|NPROP|PROPBITLEN|OCC|CLOSED|ST|III|NROOT"
)
_BOUND = (
    "this is the electron-pair (seniority-zero) Hamiltonian: its energy is an upper bound on "
    "full CI, exact for minimal-basis H₂"
)


def is_fcidump(head: Sequence[rows.Line]) -> bool:
    return any(_START.match(line.text) for line in head)


def read_fcidump(text: str, head: Sequence[rows.Line], options: ReadOptions) -> Hamiltonian:
    unknown.refuse_model_options(options, "an FCIDUMP")
    start = next(line for line in head if _START.match(line.text))
    stated = Stated(directives_in(text, start.number), OFFSET, options)
    text = re.sub(r"!.*", "", text)
    namelist, first = _split(text, start.number)
    with within(start.place):
        if first is None:
            raise BadInput("no integrals follow a header closed by &END or /. Is it cut short?")
        n, n_pairs = _sizes(namelist, options)
    indices, integrals, numbers = numeric_rows(text, first, "value i j k l", options.decimal)
    place = rows.at_lines(numbers)
    _check_indices(indices, n, place)

    def gathered(chosen: np.ndarray, p: np.ndarray, q: np.ndarray) -> Float[np.ndarray, "n n"]:
        return _symmetric(n, np.flatnonzero(chosen), p, q, integrals, place)

    # Orbital 0 stands for "none", so h_pp and the core energy are in row 0 of the Coulomb matrix.
    p, q, r, s = indices.T
    coulomb = gathered((p == q) & (r == s), p, r)
    hopping = gathered((p != q) & ((p == r) & (q == s) | (p == s) & (q == r)), p, q)[1:, 1:]
    core, one_body, coulomb = coulomb[0, 0], coulomb[0, 1:], coulomb[1:, 1:]
    own = 2 * one_body + coulomb.diagonal()
    mutual = 4 * coulomb - 2 * hopping
    np.fill_diagonal(mutual, 0)

    pairs = np.argwhere(np.triu((mutual != 0) | (hopping != 0)))
    diagonals = np.stack([matrix[tuple(pairs.T)] for matrix in (hopping, hopping, mutual)], axis=1)
    diagonals[:, :2] *= 2
    has_core = not indices.any(axis=1).all()
    system = assemble(
        n,
        pairs,
        as_matrices(diagonals),
        np.outer(own + mutual.sum(axis=1) / 2, [0, 0, 1]),
        offset=core + own.sum() / 2 + mutual.sum() / 8,
        sz=n_pairs - n / 2,
        nodes=tuple(range(1, n + 1)),
        units="hartree",
        conventions=(
            f"FCIDUMP: one spin an orbital, up if it holds a pair; pairs are fixed at {n_pairs}",
            _BOUND,
        ),
        warnings=(_BOUND,) if has_core else (_BOUND, "the file has no core energy, so it is 0"),
    )
    return stated.with_offset(system)


def _split(text: str, start: int) -> tuple[str, rows.Line | None]:
    """The namelist that begins on the line `start`, and the first row below it."""
    namelist: list[str] = []
    is_closed = False
    for line in rows.filled_lines(text):
        if line.number >= start and not line.is_comment:
            if is_closed:
                return " ".join(namelist), line
            namelist.append(line.text.partition("#")[0])
            is_closed = bool(_END.search(namelist[-1]))
    return "", None


def _sizes(namelist: str, options: ReadOptions) -> tuple[int, int]:
    """The numbers of orbitals and of pairs."""
    settings = dict(re.findall(r"(\w+)\s*=\s*([^\s,/&$]+)", namelist.upper()))
    others = {name: value for name, value in settings.items() if not _SETTINGS.fullmatch(name)}
    unknown.check_keys(others, options, "A constant is the row with the indices 0 0 0 0.")
    for name in "NORB", "NELEC":
        if name not in settings:
            raise BadInput(f"the header has no {name}. Add it.")
    n, electrons, spin = (values.integer(settings.get(key, 0)) for key in ("NORB", "NELEC", "MS2"))
    limits.check_size(n, n * (n - 1) // 2)
    for name in "UHF", "IUHF", "TREL":
        if settings.get(name, "0").strip(".") not in ("0", "F", "FALSE"):
            raise BadInput(f"{name} is set, but pairs need real, restricted orbitals. Use RHF's.")
    if electrons % 2 or spin:
        raise BadInput(
            f"with NELEC = {electrons} and MS2 = {spin}, the electrons cannot all be paired. "
            "Give a closed-shell system."
        )
    if not 0 <= electrons <= 2 * n:
        raise BadInput(f"{electrons} electrons do not fit in {n} orbitals. Correct NELEC or NORB.")
    return n, electrons // 2


def _check_indices(indices: Int[np.ndarray, "rows 4"], n: int, place: Place) -> None:
    used = indices > 0
    wrong = ((indices < 0) | (indices > n)).any(axis=1)
    wrong |= (used[:, 1:] & ~used[:, :-1]).any(axis=1) | (used[:, 2] & ~used[:, 3])
    if wrong.any():
        raise BadInput(
            f"these are not the indices of an integral. Orbitals run from 1 to NORB = {n}, and "
            "zeros mark one-electron terms (i j 0 0) and the core energy (0 0 0 0).",
            place(int(wrong.argmax())),
        )


def _symmetric(
    n: int, chosen: np.ndarray, p: np.ndarray, q: np.ndarray, integrals: np.ndarray, place: Place
) -> Float[np.ndarray, "n+1 n+1"]:
    """M[p, q] = M[q, p] from the chosen rows. Some programs list an integral more than once."""
    low, high = np.minimum(p, q)[chosen], np.maximum(p, q)[chosen]
    matrix = np.zeros((n + 1, n + 1))
    matrix[low, high] = matrix[high, low] = integrals[chosen]
    differs = ~np.isclose(matrix[low, high], integrals[chosen], rtol=1e-7, atol=1e-9)
    if differs.any():
        raise BadInput(
            "this integral is listed again further on with another value. Give the integrals "
            "of real, restricted orbitals, in chemists' notation.",
            place(int(chosen[differs.argmax()])),
        )
    return matrix
