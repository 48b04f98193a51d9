"""The sparse, frozen Hamiltonian."""

import dataclasses
import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from hzlib.systems import checks, limits, multipoles
from hzlib.systems.bonds import CROSS, check_finite, sorted_bonds
from hzlib.systems.names import BadInput, quoted, within
from hzlib.systems.spin import Site
from hzlib.systems.terms import Product, Term, read_terms, rotated_terms, term_rows
from hzlib.systems.units import DEFAULT_G

_BLOCK = 2**15  # numbers at a time, so that a large system is never copied whole


@dataclasses.dataclass(frozen=True)
class Reference:
    """A known ground-state energy. It is compared with, and never steers a solver."""

    energy: float
    kind: str = ""
    source: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "energy", checks.real_number(self.energy, "the reference energy"))


@dataclasses.dataclass(frozen=True, eq=False)
class Hamiltonian:
    """H = Σ_b S_iᵀ exchange[b] S_j + Σ_i (field[i]·S_i + S_iᵀ single_ion[i] S_i) + terms + offset.

    Bond b joins (i, j) = pairs[b]. Bonds may be given in any order and direction, and are stored
    sorted with i < j, read-only. `spins` and `single_ion` (D of D Sᶻ²) may be given as one number.
    Terms that the arrays can hold are moved there, and a spin ½'s single-ion term to `offset`.
    """

    n_sites: int
    pairs: Int[np.ndarray, "bonds 2"]
    exchange: Float[np.ndarray, "bonds 3 3"]
    field: Float[np.ndarray, "sites 3"]
    offset: float = 0.0
    tag: str = "system"
    nodes: tuple[Any, ...] | None = None
    units: str = ""
    category: str = ""
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    sz: float | None = None
    positions: Float[np.ndarray, "sites space"] | None = None
    cut_offset: float | None = None
    reference: Reference | None = None
    parameters: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # a sweep's values
    conventions: tuple[str, ...] = ()  # what the reader applied, in words
    warnings: tuple[str, ...] = ()
    sweep: str = ""  # shared by the systems of one spec that lists values
    ensemble: str = ""  # shared by systems that differ only in the seed of their disorder
    spins: Float[np.ndarray, " sites"] = 0.5  # type: ignore[assignment]
    single_ion: Float[np.ndarray, "sites 3 3"] = 0.0  # type: ignore[assignment]
    terms: tuple[Term, ...] = ()
    # A field B in tesla would add μ_B B·g·S. One that the input gave is already in `field`.
    g: Float[np.ndarray, "sites 3 3"] = DEFAULT_G  # type: ignore[assignment]
    cell: Float[np.ndarray, "axes space"] | None = None  # the lattice's vectors
    torus: Float[np.ndarray, "periods space"] | None = None  # the shifts that wrap round
    recipe: Mapping[str, Any] | None = None  # the spec of this system alone, to build it again

    def __post_init__(self) -> None:
        with within(self.tag):
            self._check()

    def _check(self) -> None:
        """Validate, and replace each array by a read-only copy in the stored order."""
        if isinstance(self.n_sites, bool) or not isinstance(self.n_sites, int | np.integer):
            raise BadInput(f"n_sites must be a whole number, not {quoted(self.n_sites)}.")
        n_sites = int(self.n_sites)
        pairs = checks.real_array(self.pairs, "pairs", (None, 2))
        limits.check_size(n_sites, len(pairs))
        if pairs.dtype.kind == "f" and not (np.abs(pairs) % 1 == 0).all():
            raise BadInput("pairs must hold whole numbers: the indices of sites.")
        exchange = checks.real_array(self.exchange, "exchange", (len(pairs), 3, 3))
        pairs, exchange = sorted_bonds(
            n_sites,
            pairs.astype(np.int64, copy=False),
            exchange.astype(np.float64, copy=False),
            "bond {}".format,
        )
        checked: dict[str, Any] = {"n_sites": n_sites, "pairs": pairs, "exchange": exchange}
        shapes = {"field": (n_sites, 3), "positions": (n_sites, None)}
        for name, shape in (shapes | dict.fromkeys(("cell", "torus"), (None, None))).items():
            if name == "field" or getattr(self, name) is not None:
                checked[name] = checks.real_array(getattr(self, name), name, shape).astype(
                    np.float64
                )
                check_finite(checked[name], f"{name}[{{}}]".format)
        for name in "offset", "sz", "cut_offset":
            if name == "offset" or getattr(self, name) is not None:
                checked[name] = checks.real_number(getattr(self, name), name)
        if self.nodes is not None:
            checked["nodes"] = checks.site_labels(self.nodes, n_sites)
        checked["spins"] = checks.spins(self.spins, n_sites)
        checked["single_ion"] = checks.single_ion(self.single_ion, n_sites)
        checked["g"] = checks.g_tensors(self.g, n_sites)
        with within("terms"):
            terms = read_terms(self.terms, n_sites)
        quadratic, checked["terms"] = multipoles.split_quadratic(terms, checked["spins"])
        if quadratic or checked["single_ion"].any():
            checked |= _folded(checked, quadratic)
        for name, value in checked.items():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
            object.__setattr__(self, name, value)
        if self.sz is not None:
            self._check_sector(self.sz)

    def _check_sector(self, sz: float) -> None:
        half = float(self.spins.sum())
        if abs(sz) > half or (half - sz) % 1:
            raise BadInput(
                f"{self.n_sites} spins have no state with sz = {sz:g}. "
                f"Choose from {-half:g} to {half:g}, in steps of 1."
            )
        if not self.conserves_sz:
            raise BadInput(
                "sz is set, but the Hamiltonian does not conserve total S_z: that needs fields "
                "along z, Jxx = Jyy, Jxy = −Jyx, no other off-diagonal part, and no other term "
                "that changes it. Leave sz out."
            )

    @cached_property
    def sites(self) -> tuple[Site, ...]:
        """Each site's spin, with its operators."""
        kinds = {spin: Site(spin) for spin in np.unique(self.spins).tolist()}
        return tuple(map(kinds.__getitem__, self.spins.tolist()))

    @cached_property
    def is_quadratic_spin_half(self) -> bool:
        """Whether all spins are ½, and `pairs`, `exchange`, `field` and `offset` are all of H."""
        return not self.terms and bool((self.spins == 0.5).all())

    @cached_property
    def expanded_terms(self) -> multipoles.Expansion:
        """`terms` alone, in an orthogonal basis."""
        return multipoles.expansion(self.terms, self.spins)

    @cached_property
    def conserves_sz(self) -> bool:
        """Whether H commutes with total S_z, up to rounding."""
        (xx, xy, xz), (yx, yy, yz), (zx, zy, _) = self.exchange.transpose(1, 2, 0)
        breaking = [xx - yy, xy + yx, xz, zx, yz, zy, self.field[:, :2]]
        (xx, xy, xz), (_, yy, yz), _ = self.single_ion.transpose(1, 2, 0)
        changed = multipoles.commutator(self.expanded_terms, self.spins, 2)
        breaking += [xx - yy, xy, xz, yz, np.array(list(changed.values()))]
        return all(np.abs(part).max(initial=0) <= 1e-13 * self.scale for part in breaking)

    def in_sector(self, sz: float | None) -> Self:
        """The system at total S_z = sz; None changes nothing. Another sector's reference goes."""
        if sz is None or sz == self.sz:
            return self
        return dataclasses.replace(self, sz=sz, reference=None)

    @cached_property
    def scale(self) -> float:
        """√((Σ‖J‖² + Σ‖h‖² + Σ‖A‖² + ‖terms‖²) / N), or 1: blind to labels and to rotations."""
        parts = [self.exchange.ravel(), self.field.ravel()]
        if not self.is_quadratic_spin_half:
            weights = [weight.real for monomial, weight in self.expanded_terms.items() if monomial]
            parts += [self.single_ion.ravel(), np.array(weights)]
        largest = max(float(max(part.max(initial=0), -part.min(initial=0))) for part in parts)
        if largest == 0:
            return 1.0
        blocks = (part[k : k + _BLOCK] for part in parts for k in range(0, len(part), _BLOCK))
        squares = sum(np.square(block / largest).sum() for block in blocks)
        return largest * float(np.sqrt(squares / self.n_sites))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the operator and its sector; names and references are left out."""
        digest = hashlib.sha256(repr((self.n_sites, self.sz, self.offset + 0.0)).encode())
        # Adding zero turns −0.0 into 0.0.
        for array in self.pairs, self.exchange + 0.0, self.field + 0.0:
            digest.update(array.tobytes())
        if not self.is_quadratic_spin_half:
            digest.update(self.spins.tobytes() + (self.single_ion + 0.0).tobytes())
            digest.update(repr(sorted(map(repr, term_rows(self.terms)))).encode())
        return digest.hexdigest()[:24]

    def normalised(self) -> Self:
        """(H − offset) / scale, on which all numerical work is done."""
        return dataclasses.replace(
            self,
            exchange=self.exchange / self.scale,
            field=self.field / self.scale,
            single_ion=self.single_ion / self.scale,
            terms=tuple(term.scaled(1 / self.scale) for term in self.terms),
            offset=0.0,
            recipe=None,
            reference=None,
            cut_offset=None,
        )

    def relabelled(self, order: Int[np.ndarray, " sites"]) -> Self:
        """The same system, whose site k is the present site order[k]."""
        places = np.argsort(order)
        return dataclasses.replace(
            self,
            pairs=places[self.pairs],
            spins=self.spins[order],
            g=self.g[order],
            recipe=None,
            single_ion=self.single_ion[order],
            terms=tuple(term.moved(places) for term in self.terms),
            field=self.field[order],
            nodes=None if self.nodes is None else tuple(self.nodes[site] for site in order),
            positions=None if self.positions is None else self.positions[order],
        )

    def rotated(self, rotations: Float[np.ndarray, "sites 3 3"]) -> Self:
        """The same system in the spins S′_i = R_i S_i: J′ = R_i J R_jᵀ, h′ = R_i h and so on."""
        first, second = rotations[self.pairs[:, 0]], rotations[self.pairs[:, 1]]
        return dataclasses.replace(
            self,
            exchange=first @ self.exchange @ second.transpose(0, 2, 1),
            field=np.einsum("iab,ib->ia", rotations, self.field),
            single_ion=rotations @ self.single_ion @ rotations.transpose(0, 2, 1),
            terms=rotated_terms(self.terms, rotations),
            g=self.g @ rotations.transpose(0, 2, 1),
            recipe=None,
            sz=None,
        )


def _folded(parts: Mapping[str, Any], quadratic: list[Product]) -> dict[str, Any]:
    """The arrays with these products added, and with no single-ion term on a spin ½."""
    offset, field, on_site = parts["offset"], parts["field"], parts["single_ion"].copy()
    bonds: dict[tuple[int, int], np.ndarray] = {}
    # The sum is Hermitian, so the imaginary parts cancel.
    for coefficient, factors in quadratic:
        match sorted(factors, key=lambda factor: factor[0]):
            case []:
                offset += coefficient.real
            case [(i, a)]:
                field[i, a] += coefficient.real
            case [(i, a), (j, b)] if i != j:
                bonds.setdefault((i, j), np.zeros((3, 3)))[a, b] += coefficient.real
            case [(i, a), (_, b)]:  # Sᵃ Sᵇ = {Sᵃ, Sᵇ} / 2 + (i/2) ε_abc Sᶜ
                on_site[i, a, b] += coefficient.real / 2
                on_site[i, b, a] += coefficient.real / 2
                field[i] -= coefficient.imag / 2 * CROSS[:, a, b]
    halves = parts["spins"] == 0.5
    offset += float(np.trace(on_site[halves], axis1=1, axis2=2).sum()) / 4
    on_site[halves] = 0
    pairs, exchange = parts["pairs"], parts["exchange"]
    if bonds:
        pairs = np.concatenate([pairs, list(bonds)])
        exchange = np.concatenate([exchange, list(bonds.values())])
        pairs, exchange = sorted_bonds(len(field), pairs, exchange, str, duplicates="sum")
    names = "offset", "field", "single_ion", "pairs", "exchange"
    return dict(zip(names, (offset, field, on_site, pairs, exchange), strict=True))
