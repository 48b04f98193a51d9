"""TB2J's exchange.out: a unit cell, in meV, for spins that are unit vectors e.

It has E = −Σ_{i≠j} [J_iso e_i·e_j + e_iᵀ J_ani e_j + D·(e_i × e_j)], with each bond listed in both
directions. So our J_ij is −2 × its tensor / (S_i S_j).
"""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.bonds import CROSS, Place
from hzlib.systems.formats import rows, statements, unknown, values
from hzlib.systems.formats.directives import OFFSET, Stated, directives_in
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, quoted, within
from hzlib.systems.unit_cell import UnitCell

_HEADING = re.compile(
    r"(?im)^[ \t]*(Cell|Atoms|Exchange|Single Ion Anisotropy|Orbitals used in decomposition)"
    r"[ \t]*(?:\(\w+\))?[ \t]*:[ \t]*$"
)
_COLUMNS = re.compile(r"(?im)^[ \t]*i[ \t]+j[ \t]+R[ \t]+J_iso[ \t]*\((\w+)\)")
_BOND = re.compile(r"\s*(\w+)\s+(\w+)\s*\(([^()]*)\)\s*([^\s()]+)\s*\([^()]*\)\s*\S*\s*")
_PART = re.compile(r"\s*(?:\[\w+!\])?\s*([^\W\d][\w/ ]*?)\s*:(.*)")
# Other decompositions of the same numbers, and their derivatives.
_ASIDE = re.compile(
    r"jprime|d2?j/dx2?|dmi2.*|.*_njt|orbital contributions|isotropic j|dmi [xyz]|jani [xyz]{2}"
)
_FORMS = {"j_iso": np.zeros(1), "dmi": CROSS, "j_ani": np.eye(9)}
_NUMBER = re.compile(r"[-+\u2212]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?|[^][(),\s]+")


def is_tb2j(text: str) -> bool:
    return bool(re.search(r"(?i)J_iso", text[: 2**20]) and _COLUMNS.search(text, 0, 2**20))


def read_tb2j(text: str, options: ReadOptions) -> Hamiltonian:
    unknown.refuse_options(options, "TB2J's numbers", "coupling")
    stated = Stated(directives_in(text, 1), OFFSET, options)
    sections = dict(_sections(re.sub(r"(?m)(?:^|\s)#.*", lambda m: m[0][:1].strip("#"), text)))
    for name in "cell", "atoms", "exchange":
        if name not in sections:
            raise BadInput(
                f"this is TB2J's exchange.out, but it lacks its section `{name.title()}:`. "
                f"Give the whole file, with its {name}."
            )
    _refuse_anisotropy(sections.get("single ion anisotropy", []), options)
    vectors = values.each(_vector, sections["cell"], lambda row: sections["cell"][row].place)
    if len(vectors) != 3:
        raise BadInput(f"the cell has {len(vectors)} vectors, not 3. Give the whole file.")
    bonds = _Bonds(sections["exchange"], options)
    atoms = _atoms(sections["atoms"])
    for row, ends in enumerate(bonds.ends):
        for name in set(ends) - atoms.keys():
            raise BadInput(f"{quoted(name)} is not among the atoms. Correct it.", bonds.place(row))
    magnetic = {name for ends in bonds.ends for name in ends}
    labels = [name for name in atoms if name in magnetic]
    if options.spin is None:
        raise BadInput(
            f"TB2J's numbers are for unit vectors, and the file does not give the spin of "
            f"{listed(labels)}. Pass one such as --spin 3/2, or --spin Fe=5/2,Cr=3/2 for each "
            "element (in a config: `spin`)."
        )
    site = {name: index for index, name in enumerate(labels)}
    cell = UnitCell(
        len(labels),
        np.array([[site[i], site[j]] for i, j in bonds.ends]),
        np.array(bonds.shifts),
        np.array(bonds.tensors),
        vectors=np.array(vectors),
        positions=np.array([atoms[name] for name in labels]),
        labels=labels,
    )
    cell, warnings = _both_directions(cell, bonds.place)
    spins = statements.spins_of(cell, {}, options)
    cell.exchange[:] /= -spins[cell.ends].prod(axis=1)[:, None, None]
    sizes = listed(sorted({f"{product:g}" for product in spins[cell.ends].prod(axis=1)}))
    notes = [
        "E = −Σ_{i≠j} e_iᵀ (J_iso + J_ani + D×) e_j for unit vectors, in both directions: "
        f"so J = −2 × its tensor / (S_i S_j), with S_i S_j = {sizes}"
    ]
    notes += [f"not read, as they restate these: {listed(sorted(bonds.aside))}"] * bool(bonds.aside)
    columns = _COLUMNS.search(text)
    keys = {"convention": "textbook", "units": columns and columns[1]}
    system = statements.finished(cell, keys, options, str, "TB2J", notes, warnings=warnings)
    return stated.with_offset(system)


def _sections(text: str) -> Iterator[tuple[str, list[rows.Line]]]:
    """The lines under each heading, but for rules and blank lines."""
    rows.check_length(text, 0, limits.BONDS)
    seen: dict[str, list[rows.Line]] = {"": []}
    current = seen[""]
    for number, line in enumerate(text.split("\n"), 1):
        if heading := _HEADING.fullmatch(line):
            name = heading[1].lower()
            if name in seen and name != "single ion anisotropy":
                raise BadInput(f"`{heading[1]}:` comes twice. Give one file.", f"line {number}")
            current = seen.setdefault(name, [])
        elif line.strip(" \t-="):
            current.append(rows.Line(number, line))
    yield from seen.items()


def _numbers(text: str) -> list[float]:
    """Wide numbers run into each other, as in -10.123-12.456."""
    return [values.number(word) for word in _NUMBER.findall(text)]


def _vector(line: rows.Line) -> list[float]:
    numbers = _numbers(line.text)
    if len(numbers) != 3:
        raise BadInput(f"{quoted(line.text.strip())} is not a vector. Give three numbers.")
    return numbers


def _atoms(lines: list[rows.Line]) -> dict[str, list[float]]:
    atoms = {}
    for line in lines:
        name, *cells = line.text.split()
        if not re.match(r"(?i)\(|atom|total$", name):
            with within(line.place):
                atoms[name] = _numbers(" ".join(cells))[:3]
                if len(atoms[name]) < 3:
                    raise BadInput(f"{quoted(line.text.strip())} is not an atom with its position.")
    return atoms


def _refuse_anisotropy(lines: list[rows.Line], options: ReadOptions) -> None:
    name = "Single Ion Anisotropy"
    for line in [] if unknown.is_ignored(name, options) else lines:
        # The brackets hold the axis.
        words = re.sub(r"\(.*", "", line.text).split()
        if any(values.as_number(word) for word in words):
            with within(line.place):
                raise unknown.refusal(
                    name,
                    "section",
                    "A classical anisotropy has no one quantum form: convert the rest with "
                    "`hzlib convert`, and add yours as `single_ion`.",
                )


class _Bonds:
    """The rows of the section `Exchange:`."""

    def __init__(self, lines: list[rows.Line], options: ReadOptions) -> None:
        self.ends: list[tuple[str, str]] = []
        self.shifts: list[list[int]] = []
        self.tensors: list[np.ndarray] = []
        self.aside: set[str] = set()
        self._lines: list[rows.Line] = []
        self._options = options
        for first, name, body in self._entries(lines):
            with within(first.place):
                self._read(first, name, body)
        if not self.ends:
            raise BadInput("the section `Exchange:` lists no bond. Give the whole file.")

    def place(self, row: int) -> str:
        return self._lines[row].place

    @staticmethod
    def _entries(lines: list[rows.Line]) -> list[tuple[rows.Line, str, list[str]]]:
        """Each bond and each named part, with the rows of the matrix that follows it."""
        entries: list[tuple[rows.Line, str, list[str]]] = []
        for line in lines:
            if part := _PART.fullmatch(line.text):
                entries.append((line, part[1], [part[2]]))
            elif entries and entries[-1][1] and re.fullmatch(r"[][\s\d.eE+\u2212-]+", line.text):
                entries[-1][2].append(line.text)
            elif not _COLUMNS.match(line.text):
                entries.append((line, "", []))
        return entries

    def _read(self, line: rows.Line, name: str, body: list[str]) -> None:
        if not name or not self.ends:
            bond = _BOND.fullmatch(line.text)
            shift = [values.integer(step) for step in bond[3].split(",")] if bond else []
            if not bond or len(shift) != 3:
                raise BadInput(
                    f"{quoted(line.text.strip())} is not a bond. Was the file cut short?"
                )
            self.ends.append((bond[1], bond[2]))
            self.shifts.append(shift)
            self._isotropic = values.number(bond[4])
            self.tensors.append(self._isotropic * np.eye(3))
            self._lines.append(line)
        elif _ASIDE.fullmatch(name.lower()) or unknown.is_ignored(name, self._options):
            self.aside.add(name)
        elif name.lower() in _FORMS:
            numbers, form = _numbers(" ".join(body)), _FORMS[name.lower()]
            if len(numbers) != len(form):
                raise BadInput(
                    f"{name} has {len(numbers)} numbers, not {len(form)}. Is it cut short?"
                )
            if len(form) > 1:
                self.tensors[-1] += np.tensordot(numbers, form, 1).reshape(3, 3)
            elif abs(numbers[0] - self._isotropic) > 1e-3:
                raise BadInput("J_iso differs from that in the bond's own row. Correct one.")
        else:
            raise unknown.refusal(name, "entry", "J_iso, DMI and J_ani are read.")


def _both_directions(cell: UnitCell, place: Place) -> tuple[UnitCell, list[str]]:
    """The sum of the two directions; one that is listed alone stands for both."""
    listing: dict[tuple[int, ...], int] = {}
    for row, bond in enumerate(np.column_stack([cell.ends, cell.shifts]).tolist()):
        if listing.setdefault(tuple(bond), row) != row:
            raise BadInput(f"this bond is already on {place(listing[tuple(bond)])}.", place(row))
    alone = np.array([(j, i, -a, -b, -c) not in listing for i, j, a, b, c in listing])
    doubled = dataclasses.replace(cell, exchange=cell.exchange * (1 + alone)[:, None, None])
    warning = (
        f"{alone.sum()} bonds are listed in one direction only, and the other is taken as equal"
    )
    return doubled.each_bond_once(place, "sum"), [warning] * bool(alone.any())
