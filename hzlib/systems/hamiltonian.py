"""The sparse, frozen Hamiltonian."""

import dataclasses
import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from hzlib.errors import HzlibError


@dataclasses.dataclass(frozen=True)
class Reference:
    """A known ground-state energy. It is compared with, and never steers a solver."""

    energy: float
    kind: str = ""
    source: str = ""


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

    def __post_init__(self) -> None:
        pairs = np.array(self.pairs, np.int64).reshape(-1, 2)
        exchange = np.array(self.exchange, np.float64).reshape(-1, 3, 3)
        field = np.array(self.field, np.float64)
        if len(pairs) != len(exchange) or field.shape != (self.n_sites, 3):
            raise HzlibError(f"{self.tag}: give one 3×3 coupling a bond and one vector a site.")
        flipped = pairs[:, 0] > pairs[:, 1]
        pairs[flipped] = pairs[flipped, ::-1]
        exchange[flipped] = exchange[flipped].transpose(0, 2, 1)
        order = np.lexsort(pairs.T[::-1])
        for name, array in ("pairs", pairs[order]), ("exchange", exchange[order]), ("field", field):
            array.setflags(write=False)
            object.__setattr__(self, name, array)

    @cached_property
    def scale(self) -> float:
        """√((Σ‖J‖² + Σ‖h‖²) / N), or 1 if that is 0: blind to labels and to rotations."""
        values = np.concatenate([self.exchange.ravel(), self.field.ravel()])
        largest = float(np.abs(values).max())
        if largest == 0:
            return 1.0
        return largest * float(np.linalg.norm(values / largest) / np.sqrt(self.n_sites))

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
