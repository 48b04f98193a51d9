"""Spin models on lattices, with seeded disorder."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from hzlib.systems import limits
from hzlib.systems.bonds import CROSS, sorted_bonds
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.lattices import LATTICES, Lattice, Link, count_bonds, ladder
from hzlib.systems.names import BadInput


class _Model(NamedTuple):
    formula: str
    needs: tuple[str, ...] = ()  # at least one of these numbers
    own: bool = False  # whether no other model may have them


MODELS = {
    "heisenberg": _Model("J S_i·S_j"),
    "j1j2": _Model("J S_i·S_j", ("J2",)),
    "dm": _Model("J S_i·S_j", ("D", "Dx", "Dy", "Dz")),
    "xxz": _Model("J (SˣSˣ + SʸSʸ + delta SᶻSᶻ)", ("delta",), True),
    "xyz": _Model("J (Jx SˣSˣ + Jy SʸSʸ + Jz SᶻSᶻ)", ("Jx", "Jy", "Jz"), True),
    "tfi": _Model("J SᶻSᶻ", ("h", "hx", "h_disorder")),
    "kitaev": _Model("J S_i·S_j + K SᵃSᵃ on a bond of kind a", ("K", "Kx", "Ky", "Kz"), True),
}
NUMBERS = (
    *("J", "J2", "J_rung", "J_dimer", "delta", "Jx", "Jy", "Jz", "K", "Kx", "Ky", "Kz"),
    *("D", "Dx", "Dy", "Dz", "h", "hx", "hy", "hz", "J_disorder", "h_disorder"),
)
DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "uniform": lambda rng, count: rng.uniform(-1, 1, count),
    "normal": lambda rng, count: rng.standard_normal(count),
    "binary": lambda rng, count: rng.choice([-1.0, 1.0], count),
}
_ONLY_ON = {"legs": "ladder", "J_rung": "ladder", "J_dimer": "shastry_sutherland"}


@dataclasses.dataclass(frozen=True)
class LatticeModel:
    """One point of a lattice spec. `size` counts unit cells."""

    lattice: str
    size: tuple[int, ...]
    periodic: tuple[bool, ...]
    numbers: Mapping[str, float]
    model: str = "heisenberg"
    legs: int = 2
    distribution: str = "uniform"
    seed: int = 0

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Refuses a setting that would have no effect, and a model that lacks its numbers."""
        names = ("lattice", "size", "periodic", "model", "legs", "distribution", "seed")
        given = {name: settings[name] for name in names if name in settings}
        given.setdefault("periodic", (False,) * len(settings["size"]))
        self = cls(numbers={key: settings[key] for key in NUMBERS if key in settings}, **given)
        for key, lattice in _ONLY_ON.items():
            if key in settings and self.lattice != lattice:
                raise BadInput(f"{key} belongs to the {lattice} lattice. Leave it out.")
        for name, model in MODELS.items():
            present = [key for key in model.needs if key in settings]
            if name == self.model and model.needs and not present:
                raise BadInput(f"the {name} model needs a value for {' or '.join(model.needs)}.")
            if name != self.model and model.own and present:
                raise BadInput(f"{present[0]} belongs to the {name} model. Set model to {name}.")
        for short, full in ("h", "h" + self._field_axis), ("D", "Dz"):
            if short in settings and full in settings:
                raise BadInput(f"here {short} means {full}. Keep one of the two.")
        if self.model == "kitaev" and LATTICES[self.lattice].nearest[0].axis is None:
            raise BadInput(
                "the kitaev model needs three kinds of bond. "
                "Choose the honeycomb, triangular, kagome or cubic lattice."
            )
        for key in settings.keys() & {"seed", "distribution"}:
            if not settings.keys() & {"J_disorder", "h_disorder"}:
                raise BadInput(f"{key} has no effect without J_disorder or h_disorder. Add one.")
        limits.check(self.legs, 1000, "legs")
        return self

    @property
    def _field_axis(self) -> str:
        return "x" if self.model == "tfi" else "z"

    @property
    def _geometry(self) -> Lattice:
        return ladder(self.legs) if self.legs != 2 else LATTICES[self.lattice]

    def _links(self) -> list[tuple[Link, float, bool]]:
        """Each link, its strength, and whether it joins nearest neighbours."""
        lattice, get = self._geometry, self.numbers.get
        strength = get("J", 0.0 if self.model == "kitaev" else 1.0)
        special = get("J_rung", get("J_dimer", strength))
        links = [(link, strength, True) for link in lattice.nearest]
        links += [(link, special, self.lattice == "ladder") for link in lattice.special]
        if get("J2"):
            dimers = {link[:3] for link in lattice.special}
            dimers |= {(b, a, tuple(-step for step in shift)) for a, b, shift in dimers}
            others = [link for link in lattice.second if link[:3] not in dimers]
            links += [(link, self.numbers["J2"], False) for link in others]
        return links

    def counts(self) -> tuple[int, int]:
        """The numbers of sites and of bonds, checked against the limits without making them."""
        n_sites = self._geometry.n_sites(self.size)
        n_bonds = count_bonds([link for link, _, _ in self._links()], self.size, self.periodic)
        limits.check_size(n_sites, n_bonds)
        return n_sites, n_bonds

    def _noise(self, name: str, count: int) -> np.ndarray:
        """Bonds and fields have separate streams, and a sweep of the width rescales one draw."""
        rng = np.random.default_rng([self.seed, name == "h_disorder"])
        return self.numbers.get(name, 0.0) * DISTRIBUTIONS[self.distribution](rng, count)

    def _vector(self, name: str, axis: str) -> np.ndarray:
        get = self.numbers.get
        return np.array([get(name + a, get(name, 0.0) if a in axis else 0.0) for a in "xyz"])

    def _form(self) -> np.ndarray:
        """The matrix that a bond's strength multiplies."""
        if self.model == "xyz":
            return np.diag(self._vector("J", ""))
        return np.diag([0.0, 0, 1] if self.model == "tfi" else [1, 1, self.numbers.get("delta", 1)])

    def build(self) -> Hamiltonian:
        lattice = self._geometry
        n_sites, n_bonds = self.counts()
        pairs = np.empty((n_bonds, 2), np.int64)
        exchange = np.empty((n_bonds, 3, 3))
        noise = self._noise("J_disorder", n_bonds)
        start = 0
        for link, strength, nearest in self._links():
            found = lattice.pairs(link, self.size, self.periodic)
            rows = slice(start, start := start + len(found))
            pairs[rows] = found
            exchange[rows] = (strength + nearest * noise[rows])[:, None, None] * self._form()
            if nearest:
                exchange[rows] += np.tensordot(self._vector("D", "z"), CROSS, 1)
            if nearest and link.axis is not None:
                exchange[rows, link.axis, link.axis] += self._vector("K", "xyz")[link.axis]
        if (pairs[:, 0] == pairs[:, 1]).any():
            raise BadInput(
                "a periodic side is so short that a site is its own neighbour. "
                "Make that side longer, or open."
            )
        pairs, exchange = sorted_bonds(n_sites, pairs, exchange, str, duplicates="sum")
        doubled = (
            "a periodic side is so short that some pairs of sites are joined twice, once each way "
            "round; both bonds are kept and added up"
        )
        field = np.tile(self._vector("h", self._field_axis), (n_sites, 1))
        field[:, "xyz".index(self._field_axis)] += self._noise("h_disorder", n_sites)
        return Hamiltonian(
            n_sites,
            pairs,
            exchange,
            field,
            tag="",
            positions=lattice.positions(self.size),
            cell=lattice.vectors,
            torus=(np.diag(self.size) @ lattice.vectors)[list(self.periodic)]
            if any(self.periodic)
            else None,
            conventions=self._conventions(),
            warnings=(doubled,) if len(pairs) < n_bonds else (),
        )

    def _conventions(self) -> tuple[str, ...]:
        sides = ", ".join("periodic" if wraps else "open" for wraps in self.periodic)
        cells = "×".join(map(str, self.size))
        geometry = f"{self.lattice} lattice: {cells} cells of {len(self._geometry.basis)}, {sides}"
        terms = [f"Σ {MODELS[self.model].formula}"]
        if self.numbers.get("J2"):
            terms.append("the same with J2 on next-nearest neighbours")
        if self._vector("D", "z").any():
            terms.append("Σ D·(S_i × S_j)")
        if any(name.startswith("h") for name in self.numbers):
            terms.append(f"Σ h·S_i, with a plain h along {self._field_axis}")
        notes = [geometry, f"{self.model} model: H = {' + '.join(terms)}"]
        if self.numbers.keys() & {"J_disorder", "h_disorder"}:
            notes.append(f"disorder: {self.distribution}, seed {self.seed}")
        return tuple(notes)
