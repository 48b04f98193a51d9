"""Spin models on lattices, with seeded disorder."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from hzlib.systems.bonds import CROSS, Exchange, sorted_bonds
from hzlib.systems.conventions import CONVENTIONS, Convention, zeeman
from hzlib.systems.lattices import Lattice, Link
from hzlib.systems.limits import check_size
from hzlib.systems.long_range import separations
from hzlib.systems.model_keys import FORMULAS, MODELS, SHELLS, check_settings, field_axis
from hzlib.systems.names import BadInput
from hzlib.systems.plaquettes import Placed, Plaquettes
from hzlib.systems.supercell import Supercell
from hzlib.systems.terms import SCALARS, Term
from hzlib.systems.unit_cell import UnitCell
from hzlib.systems.units import DEFAULT_G

DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "uniform": lambda rng, count: rng.uniform(-1, 1, count),
    "normal": lambda rng, count: rng.standard_normal(count),
    "binary": lambda rng, count: rng.choice([-1.0, 1.0], count),
}


@dataclasses.dataclass(frozen=True)
class LatticeModel:
    """One point of a lattice spec: each of `settings` has one value."""

    settings: Mapping[str, Any]
    lattice: Lattice
    supercell: Supercell
    convention: Convention

    def __post_init__(self) -> None:
        check_settings(self.settings, self.lattice)
        self.convention.check_spins(np.array(self._get("spin", 0.5)))
        has_formula = self.settings.keys() & {"Q", "C6", "J_ring"}
        if has_formula and self.convention != CONVENTIONS["textbook"]:
            raise BadInput(f"{min(has_formula)} has its own formula. Leave the convention out.")

    def _get(self, key: str, default: Any = 0.0) -> Any:
        return self.settings.get(key, default)

    def _vector(self, name: str, axes: str, default: float = 0.0) -> Float[np.ndarray, " 3"]:
        """From the keys namex, namey and namez; `name` alone stands for those of `axes`."""
        plain = self._get(name, default)
        return np.array([self._get(name + a, plain if a in axes else 0.0) for a in "xyz"])

    @property
    def _model(self) -> str:
        return self._get("model", "heisenberg")

    @property
    def _strength(self) -> float:
        has_others = self._model in ("kitaev", "rydberg") or "dipolar" in self.settings
        return self._get("J", float("alpha" in self.settings or not has_others))

    @property
    def _form(self) -> Float[np.ndarray, "3 3"]:
        """The matrix that a bond's strength multiplies."""
        if self._model == "xyz":
            return np.diag(self._vector("J", ""))
        return np.diag([0.0, 0, 1] if self._model == "tfi" else [1, 1, self._get("delta", 1)])

    @cached_property
    def _links(self) -> list[tuple[Link, float, bool]]:
        """Each link, its strength, and whether it joins nearest neighbours."""
        lattice, own = self.lattice, self.lattice.special_key
        strength = 0.0 if "alpha" in self.settings else self._strength
        links = [(link, strength, True) for link in lattice.nearest]
        special = lattice.special if own != "Jd" or own in self.settings else ()
        links += [
            (link, self._get(own, strength), own in ("J_rung", "J_square")) for link in special
        ]
        taken = {way for link in special for way in link.both_ways}
        for key, rank in SHELLS.items():
            if self._get(key) and key != own:
                others = [link for link in lattice.shell(rank) if link[:3] not in taken]
                links += [(link, self._get(key), False) for link in others]
        return links

    def _directional(self, link: Link) -> Float[np.ndarray, "3 3"]:
        """The DM term, and Kitaev's K, Γ and Γ′."""
        matrix = np.tensordot(self._vector("D", "z"), CROSS, 1)
        if link.axis is not None:
            along = np.arange(3) == link.axis
            pattern = np.where(along | along[:, None], self._get("Gamma_prime"), self._get("Gamma"))
            matrix += pattern * (1 - np.eye(3)) + np.diag(along * self._vector("K", "xyz"))
        return matrix

    def _terms(self) -> Iterator[Placed]:
        nearest = [link for link, _, is_nearest in self._links if is_nearest]
        shapes, origin = Plaquettes(self.lattice, nearest), (0,) * self.lattice.n_axes
        for link in nearest if self._get("biquadratic") else ():
            ends = (link.source, origin), (link.target, link.shift)
            yield self._get("biquadratic"), "biquadratic", ends
        makers = {"chirality": shapes.chirality, "J_ring": shapes.ring_exchange}
        for key, make in (makers | {"Q": shapes.singlet_pairs}).items():
            if key in self.settings:
                found = list(make(self._get(key)))
                if not found:
                    raise BadInput(f"{key} has no effect on these sites. Leave it out.")
                yield from found

    @cached_property
    def _cell(self) -> UnitCell:
        """With no exchange: disorder makes each copy of a bond different."""
        links, axes = [link for link, _, _ in self._links], self.lattice.n_axes
        terms, shifts = [], []
        for coefficient, name, corners in self._terms():
            term = Term(coefficient, name, tuple(site for site, _ in corners[: SCALARS[name]]))
            terms.append(term.scaled(self.convention.operator**term.degree))
            shifts.append(np.array([cell for _, cell in corners], int).reshape(len(corners), axes))
        spacing = self._get("spacing", 1.0)
        return UnitCell(
            len(self.lattice.basis),
            np.array([link[:2] for link in links], int).reshape(-1, 2),
            np.array([link.shift for link in links], int).reshape(len(links), axes),
            np.zeros(len(links)),
            terms,
            shifts,
            vectors=spacing * self.lattice.vectors,
            positions=spacing * self.lattice.basis,
        )

    @property
    def _is_long_range(self) -> bool:
        return bool(self.settings.keys() & {"alpha", "dipolar", "C6"})

    def counts(self) -> tuple[int, int]:
        """The numbers of sites and of bonds, checked against the limits without making them."""
        n_sites, n_bonds = self._cell.counts(self.supercell)
        if self._is_long_range:
            check_size(n_sites, n_bonds := n_sites * (n_sites - 1) // 2)
        return n_sites, n_bonds

    def _noise(self, name: str, count: int) -> np.ndarray:
        """Bonds and fields have separate streams, and a sweep of the width rescales one draw."""
        rng = np.random.default_rng([self._get("seed", 0), name == "h_disorder"])
        return self._get(name) * DISTRIBUTIONS[self._get("distribution", "uniform")](rng, count)

    def build(self, units: str = "") -> dict[str, Any]:
        """The arguments of a Hamiltonian."""
        strengths = np.array([strength for _, strength, _ in self._links])
        nearest = np.array([is_nearest for _, _, is_nearest in self._links], bool)
        added = np.array([own * self._directional(link) for link, _, own in self._links])
        totals = []

        def couplings(links: np.ndarray) -> Exchange:
            noisy = strengths[links] + nearest[links] * self._noise("J_disorder", len(links))
            totals.append(noisy.sum())
            exchange = noisy[:, None, None] * self._form + added.reshape(-1, 3, 3)[links]
            return self.convention.exchange * exchange

        parts = self._cell.tiled(self.supercell, couplings)
        parts["offset"] = -totals[0] / 4 if self._model == "jq" else 0.0
        notes = self._add_on_sites(parts, units)
        if self._is_long_range:
            if not strengths.any() and not added.any():
                parts["warnings"] = ()  # The short bonds that wrap round are all zero.
            self._add_long_range(parts)
        return parts | {"conventions": (*self._notes(), *notes, self.convention.note)}

    def _field(self, name: str) -> Float[np.ndarray, " 3"]:
        if "direction" not in self.settings:
            return self._vector(name, field_axis(self.settings))
        along = np.array(self._get("direction"))
        return self._vector(name, "") + self._get(name) * along / np.linalg.norm(along)

    def _add_on_sites(self, parts: dict[str, Any], units: str) -> list[str]:
        n_sites, operator = parts["n_sites"], self.convention.operator
        pattern = np.atleast_1d(self._get("spin", 0.5))
        if n_sites % len(pattern):
            raise BadInput(f"{len(pattern)} spins do not repeat evenly over {n_sites} sites.")
        parts["spins"] = np.tile(pattern, n_sites // len(pattern))
        field = np.tile(self._field("h"), (n_sites, 1))
        field[:, "xyz".index(field_axis(self.settings))] += self._noise("h_disorder", n_sites)
        parts["field"] = operator * field
        anisotropy = np.diag([self._get("E"), -self._get("E"), self._get("single_ion")])
        total = parts["single_ion"] + operator**2 * anisotropy
        parts["single_ion"] = np.broadcast_to(total, (n_sites, 3, 3))
        is_matrix = isinstance(g := self._get("g"), tuple)
        g = g if is_matrix else np.diag(self._vector("g", "xyz", DEFAULT_G))
        parts["g"] = np.broadcast_to(g, (n_sites, 3, 3))
        if not self.settings.keys() & {"B", "Bx", "By", "Bz"}:
            return []
        magnetic, note = zeeman(self._field("B")[None], parts["g"][:1], units)
        parts["field"] += magnetic
        return [note]

    def _add_long_range(self, parts: dict[str, Any]) -> None:
        found = separations(parts["positions"], parts.get("torus"), self._get("cutoff", np.inf))
        exchange = self._get("dipolar") * found.dipolar()
        if "alpha" in self.settings:
            falling = self._strength * found.distance ** -self._get("alpha")
            exchange += falling[:, None, None] * self._form
        if self._model == "rydberg":
            # n_i n_j = Sᶻ_i Sᶻ_j + (Sᶻ_i + Sᶻ_j) / 2 + 1/4
            blockade, n_sites = self._get("C6") / found.distance**6, parts["n_sites"]
            exchange[:, 2, 2] = blockade
            parts["field"] += [self._get("Omega"), 0, -self._get("delta")]
            parts["field"][:, 2] += (
                np.bincount(found.pairs.ravel(), blockade.repeat(2), n_sites) / 2
            )
            parts["offset"] = blockade.sum() / 4 - n_sites * self._get("delta") / 2
        short = parts["exchange"].any(axis=(1, 2))
        pairs = np.concatenate([parts["pairs"][short], found.pairs])
        exchange = np.concatenate([parts["exchange"][short], self.convention.exchange * exchange])
        parts["pairs"], parts["exchange"] = sorted_bonds(
            parts["n_sites"], pairs, exchange, str, duplicates="sum"
        )

    def _notes(self) -> list[str]:
        settings, sites = self.settings, len(self.lattice.basis)
        name = self._get("lattice", "given positions")
        extent = f" lattice: {self.supercell.describe(sites)}" if self.lattice.n_axes else ""
        terms = [f"Σ {MODELS[self._model].formula}" + " / r^alpha" * ("alpha" in settings)]
        own = [key for key in (self.lattice.special_key,) if key in settings]
        terms += [f"the same with {key} on its own bonds" for key in own]
        shells = [key for key in SHELLS if self._get(key) and key not in own]
        terms += [f"the same with {key} on neighbours of rank {SHELLS[key]}" for key in shells]
        terms += ["Σ D·(S_i × S_j)"] * bool(self._vector("D", "z").any())
        terms += [f"Σ {formula}" for key, formula in FORMULAS.items() if key in settings]
        if any(key.startswith("h") for key in settings):
            along = list(self._get("direction", ())) or field_axis(settings)
            terms.append(f"Σ h·S_i, with a plain h along {along}")
        notes = [name + extent, f"{self._model} model: H = {' + '.join(terms)}"]
        if self._is_long_range and any(self.supercell.periodic):
            notes.append("r is the distance to the nearest image")
        if settings.keys() & {"J_disorder", "h_disorder"}:
            kind, seed = self._get("distribution", "uniform"), self._get("seed", 0)
            notes.append(f"disorder: {kind}, seed {seed}")
        return notes
