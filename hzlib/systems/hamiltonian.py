"""The sparse, frozen Hamiltonian."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from hzlib.systems import limits
from hzlib.systems.bonds import check_finite, sorted_bonds
from hzlib.systems.names import BadInput, quoted, within

_BLOCK = 2**15  # numbers at a time, so that a large system is never copied whole


@dataclasses.dataclass(frozen=True)
class Reference:
    """A known ground-state energy. It is compared with, and never steers a solver."""

    energy: float
    kind: str = ""
    source: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "energy", _real_number(self.energy, "the reference energy"))


@dataclasses.dataclass(frozen=True, eq=False)
class Hamiltonian:
    """H = Σ_b S_iᵀ exchange[b] S_j + Σ_i field[i]·S_i + offset, with (i, j) = pairs[b], S = σ/2.

    Bonds may be given in any order and direction. They are stored sorted with i < j, read-only.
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

    def __post_init__(self) -> None:
        with within(self.tag):
            self._check()

    def _check(self) -> None:
        """Validate, and replace each array by a read-only copy in the stored order."""
        if isinstance(self.n_sites, bool) or not isinstance(self.n_sites, int | np.integer):
            raise BadInput(f"n_sites must be a whole number, not {quoted(self.n_sites)}.")
        n_sites = int(self.n_sites)
        pairs = _real_array(self.pairs, "pairs", (None, 2))
        limits.check_size(n_sites, len(pairs))
        if pairs.dtype.kind == "f" and not (np.abs(pairs) % 1 == 0).all():
            raise BadInput("pairs must hold whole numbers: the indices of sites.")
        exchange = _real_array(self.exchange, "exchange", (len(pairs), 3, 3))
        pairs, exchange = sorted_bonds(
            n_sites,
            pairs.astype(np.int64, copy=False),
            exchange.astype(np.float64, copy=False),
            "bond {}".format,
        )
        checked: dict[str, Any] = {"n_sites": n_sites, "pairs": pairs, "exchange": exchange}
        for name, shape in ("field", (n_sites, 3)), ("positions", (n_sites, None)):
            if name == "field" or self.positions is not None:
                checked[name] = _real_array(getattr(self, name), name, shape).astype(np.float64)
                check_finite(checked[name], f"{name} of site {{}}".format)
        for name in "offset", "sz", "cut_offset":
            if name == "offset" or getattr(self, name) is not None:
                checked[name] = _real_number(getattr(self, name), name)
        if self.nodes is not None:
            checked["nodes"] = _labels(self.nodes, n_sites)
        for name, value in checked.items():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
            object.__setattr__(self, name, value)
        if self.sz is not None:
            self._check_sector(self.sz)

    def _check_sector(self, sz: float) -> None:
        half = self.n_sites / 2
        if abs(sz) > half or (half - sz) % 1:
            raise BadInput(
                f"{self.n_sites} spins have no state with sz = {sz:g}. "
                f"Choose from {-half:g} to {half:g}, in steps of 1."
            )
        if not self.conserves_sz:
            raise BadInput(
                "sz is set, but the Hamiltonian does not conserve total S_z: that needs fields "
                "along z, Jxx = Jyy, Jxy = −Jyx and no other off-diagonal part. Leave sz out."
            )

    @cached_property
    def conserves_sz(self) -> bool:
        """Whether H commutes with total S_z, up to rounding."""
        (xx, xy, xz), (yx, yy, yz), (zx, zy, _) = self.exchange.transpose(1, 2, 0)
        breaking = xx - yy, xy + yx, xz, zx, yz, zy, self.field[:, :2]
        return all(np.abs(part).max(initial=0) <= 1e-13 * self.scale for part in breaking)

    def in_sector(self, sz: float | None) -> Self:
        """The system at total S_z = sz; None changes nothing. Another sector's reference goes."""
        if sz is None or sz == self.sz:
            return self
        return dataclasses.replace(self, sz=sz, reference=None)

    @cached_property
    def scale(self) -> float:
        """√((Σ‖J‖² + Σ‖h‖²) / N), or 1 if that is 0: blind to labels and to rotations."""
        parts = self.exchange.ravel(), self.field.ravel()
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
        return digest.hexdigest()[:24]

    def normalised(self) -> Self:
        """(H − offset) / scale, on which all numerical work is done."""
        return dataclasses.replace(
            self,
            exchange=self.exchange / self.scale,
            field=self.field / self.scale,
            offset=0.0,
            reference=None,
            cut_offset=None,
        )

    def relabelled(self, order: Int[np.ndarray, " sites"]) -> Self:
        """The same system, whose site k is the present site order[k]."""
        return dataclasses.replace(
            self,
            pairs=np.argsort(order)[self.pairs],
            field=self.field[order],
            nodes=None if self.nodes is None else tuple(self.nodes[site] for site in order),
            positions=None if self.positions is None else self.positions[order],
        )

    def rotated(self, rotations: Float[np.ndarray, "sites 3 3"]) -> Self:
        """The same system in the spins S′_i = R_i S_i: J′ = R_i J R_jᵀ and h′ = R_i h."""
        first, second = rotations[self.pairs[:, 0]], rotations[self.pairs[:, 1]]
        return dataclasses.replace(
            self,
            exchange=first @ self.exchange @ second.transpose(0, 2, 1),
            field=np.einsum("iab,ib->ia", rotations, self.field),
            sz=None,
        )


def _real_array(values: Any, name: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """`values` as an array of real numbers in this shape, where None is any length."""
    wanted = " × ".join("any" if length is None else str(length) for length in shape)
    wanted = f"an array of {wanted} real numbers" if shape else "a real number"
    try:
        array = np.asarray(values)
    except ValueError:
        raise BadInput(f"{name} must be {wanted}, but its rows differ in length.") from None
    if array.size == 0 and shape and not shape[0]:
        return np.zeros([length or 0 for length in shape], np.int64)
    if array.dtype.kind == "c" and not array.imag.any():
        array = array.real
    if array.dtype.kind not in "iuf":
        raise BadInput(f"{name} must be {wanted}, not {quoted(values)}.")
    if array.ndim != len(shape) or any(
        length not in (None, actual) for length, actual in zip(shape, array.shape, strict=True)
    ):
        raise BadInput(f"{name} must be {wanted}, but its shape is {array.shape}.")
    return array


def _real_number(value: Any, name: str) -> float:
    number = _real_array(value, name, ()).astype(np.float64)
    check_finite(number[None], lambda _: name)
    return float(number)


def _labels(nodes: Iterable[Any], n_sites: int) -> tuple[Any, ...]:
    labels = tuple(nodes)
    if len(labels) != n_sites:
        raise BadInput(f"nodes has {len(labels)} labels for {n_sites} sites. Give one for each.")
    seen = set()
    for label in labels:
        if repr(label) in seen:
            raise BadInput(f"nodes lists {quoted(label)} twice. Give each site its own label.")
        seen.add(repr(label))
    return labels
