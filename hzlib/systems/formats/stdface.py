"""The input of HPhi's standard mode (StdFace), for its spin models.

It has H = Σ S_iᵀ J S_j − Σ (h Sᶻ + Gamma Sˣ + Gamma_y Sʸ) + D Σ (Sᶻ)², and is always periodic.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.formats import extent, rows, statements, unknown, values
from hzlib.systems.formats.stdface_lattices import ALIASES, LATTICES, StdLattice, ladder
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, plain, quoted, within
from hzlib.systems.unit_cell import UnitCell

_SETTING = re.compile(r"""\s*["']?(model|lattice)["']?\s*=""", re.IGNORECASE)
_COMPONENTS = ("x", "xy", "xz", "yx", "y", "yz", "zx", "zy", "z")
# How HPhi and mVMC solve a model and what they write, and the lengths of their pictures.
_NOT_H = re.compile(
    r"method|exct|nvec|numave|lanczos\w*|largevalue|initial\w*|restart|outputmode|outputexcitedvec"
    r"|c(data|para)filehead|eigenvecio|hamio|expecinterval|flgtemp|ngpu|scalapack|calcspec"
    r"|spectrum\w+|n?omega\w*|\w+sub|nvmc\w+|nsr\w+|dsropt\w+|nsp\w+|ndata\w+|nlanczosmode|nmptrans"
    r"|nstore|rndseed|complextype|a|[wlh]length|[wl][xyz]|lattice_gp"
)


def is_stdface(head: Sequence[rows.Line]) -> bool:
    found = {match[1].lower() for line in head if (match := _SETTING.match(line.text))}
    return len(found) == 2


class _Settings:
    """The lines `keyword = value`. Each is taken once, so that what is left over can be refused."""

    def __init__(self, text: str, options: ReadOptions) -> None:
        self.left: dict[str, tuple[str, str, str]] = {}
        rows.check_length(text, 0, 10**4)
        for number, line in enumerate(text.split("\n"), 1):
            # StdFace drops these characters wherever they stand.
            written = re.sub(r'[\s:;"\\]', "", re.sub(r"(?://|#).*", "", line)).replace("’", "'")
            name, equals, value = written.partition("=")
            with within(f"line {number}"):
                if written and not equals:
                    raise BadInput(f"{quoted(line.strip())} is not a line `keyword = value`.")
                if name.lower() in self.left:
                    raise BadInput(f"{quoted(name)} is given twice. Keep one of them.")
            if written and not unknown.is_ignored(name, options):
                self.left[name.lower()] = name, value.strip("'"), f"line {number}"

    def take(self, key: str, read: Any = values.number, default: Any = None) -> Any:
        if key not in self.left:
            return default
        name, value, place = self.left.pop(key)
        with within(place), within(name):
            return read(value)

    def coupling(self, name: str) -> Float[np.ndarray, "3 3"] | None:
        """From `J0` or from `J0x`, `J0xy` and so on."""
        whole, parts = self.take(name), [self.take(name + part) for part in _COMPONENTS]
        if all(part is None for part in parts):
            return None if whole is None else whole * np.eye(3)
        if whole is not None:
            raise BadInput(
                f"{name.upper()} and its components are both given. Keep one of the two."
            )
        return np.reshape([part or 0.0 for part in parts], (3, 3))


def read_stdface(text: str, options: ReadOptions) -> Hamiltonian:
    unknown.refuse_options(options, "HPhi's input", "size", "cluster", "periodic", "coupling")
    settings = _Settings(text, options)
    model = settings.take("model", _model, "spin")
    name = settings.take("lattice", _lattice, "chain")
    if name == "ladder":
        legs = settings.take("w", lambda value: extent.at_least(1, value))
        if legs is None:
            raise BadInput("a ladder needs W, the number of its legs. Add it.")
        limits.check(legs, 1000, "legs")
    lattice = ladder(legs) if name == "ladder" else LATTICES[name]
    keys: dict[str, Any] = {
        "cluster": _cluster(settings, len(lattice.vectors)),
        "convention": "textbook",
    }
    keys["field"] = [[-settings.take(key, default=0.0) for key in ("gamma", "gamma_y", "h")]]
    keys["single_ion"] = settings.take("d", default=0.0)
    if (doubled := settings.take("2s", values.integer)) is not None:
        keys["spin"] = doubled / 2
    if model == "spin":
        keys["sz"] = settings.take("2sz", values.integer, np.nan) / 2
        if np.isnan(keys["sz"]):
            raise BadInput('the model "Spin" needs 2Sz. Add it, or choose "SpinGC" for any S_z.')
    cell = _cell(lattice, settings, name)
    if cell.axes == 3:
        for key in "hx", "hy", "hz":  # Not a field, but the third vector of the picture.
            settings.take(key)
    for key, (written, value, place) in settings.left.items():
        # A phase changes only hopping, which a spin model lacks.
        if not (
            _NOT_H.fullmatch(key) or re.fullmatch("phase[012]", key) and not values.as_number(value)
        ):
            with within(place):
                remedy = f"It is none that a {model} model on this lattice takes."
                raise unknown.refusal(written, "keyword", remedy)
    note = "H = Σ S_iᵀ J S_j − h Sᶻ − Gamma Sˣ − Gamma_y Sʸ + D (Sᶻ)², so the fields change sign"
    return statements.finished(cell, keys, options, str, f"HPhi, {name} lattice", [note])


def _model(value: str) -> str:
    if plain(value) not in ("spin", "spingc", "spingccma"):
        raise BadInput(f"HPhi's model {quoted(value)} is not supported, only Spin and SpinGC.")
    return plain(value)


def _lattice(value: str) -> str:
    name = ALIASES.get(plain(value), plain(value))
    if name not in (*LATTICES, "ladder"):
        known = listed([*LATTICES, "ladder"])
        raise BadInput(f"HPhi's lattice {quoted(value)} is not supported, only {known}.")
    return name


def _cluster(settings: _Settings, axes: int) -> list[list[int]]:
    """From the sides W, L and Height, or from the vectors a0W, a0L and so on."""
    names = ["l"] if axes == 1 else ["w", "l", "height"][:axes]
    sides = [settings.take(name, lambda value: extent.at_least(1, value)) for name in names]
    if axes == 1 and sides[0] is None:
        raise BadInput("this lattice needs L, its length. Add it.")
    if any(sides):
        return np.diag([side or 1 for side in sides]).tolist()
    return [
        [
            settings.take(f"a{row}{name}", values.integer, int(row == k))
            for k, name in enumerate("wlh"[:axes])
        ]
        for row in range(axes)
    ]


def _cell(lattice: StdLattice, settings: _Settings, name: str) -> UnitCell:
    """J stands for J0, J1 and J2, and J′ for J0′, J1′ and J2′. On the pyrochlore J is all six."""
    own = {key: settings.coupling(key) for key in {key for key, *_ in lattice.bonds}}
    groups = {key: re.sub(r"[\d']" if name == "pyrochlore" else r"\d", "", key) for key in own}
    if name != "ladder":
        shared = {group: settings.coupling(group) for group in set(groups.values()) - own.keys()}
        for key, group in groups.items():
            if own[key] is None:
                own[key] = shared.get(group)
            elif shared.get(group) is not None:
                raise BadInput(f"{group.upper()} and {key.upper()} are both given. Keep one.")
    bonds = [bond for bond in lattice.bonds if own[bond[0]] is not None]
    vectors, sites = np.array(lattice.vectors, float), np.array(lattice.sites, float)
    return UnitCell(
        len(sites),
        np.array([bond[1:3] for bond in bonds], np.int64).reshape(-1, 2),
        np.array([bond[3] for bond in bonds], np.int64).reshape(-1, len(vectors)),
        np.array([own[bond[0]] for bond in bonds]).reshape(-1, 3, 3),
        vectors=vectors,
        positions=sites if name == "ladder" else sites @ vectors,
    )
