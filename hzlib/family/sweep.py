"""The Hamiltonians of a family: H(x) over a box of one or two couplings. Imports no JAX.

A place x runs from −1 to 1 along each coupling. H is linear in each, so the box's corners give it.
"""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Self

import numpy as np
from jaxtyping import Float

from hzlib.config.refinement import FinetuneSettings
from hzlib.errors import HzlibError
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import listed

Place = Float[np.ndarray, " couplings"]
_NOT_COUPLINGS = ("sz", "spin")
_ROUNDING = 1e-9
_LONGEST_TAG = 120


@dataclasses.dataclass(frozen=True, eq=False)
class Sweep:
    tag: str
    names: tuple[str, ...]
    ranges: tuple[tuple[float, float], ...]
    corners: tuple[Hamiltonian, ...]  # the last coupling runs fastest

    @classmethod
    def of(cls, tag: str, points: Sequence[Hamiltonian]) -> Self:
        """The box of a spec's points."""
        names = _couplings(points)
        by_values = {tuple(one.parameters[name] for name in names): one for one in points}
        ranges = tuple((min(values), max(values)) for values in zip(*by_values, strict=True))
        return cls(tag, names, ranges, tuple(by_values[at] for at in itertools.product(*ranges)))

    @property
    def n_sites(self) -> int:
        return self.corners[0].n_sites

    @property
    def half_widths(self) -> Place:
        return np.ptp(self.ranges, axis=1) / 2

    @cached_property
    def generic(self) -> Hamiltonian:
        """A point with no accident: it has each term, and only the symmetries that all share."""
        return self.at(np.array([0.1415926535, -0.2718281828])[: len(self.names)])

    def at(self, place: Place) -> Hamiltonian:
        return self._system(_weights(place) @ self._numbers)

    def values(self, place: Place) -> dict[str, float]:
        values = np.mean(self.ranges, axis=1) + self.half_widths * place
        return dict(zip(self.names, values.tolist(), strict=True))

    def label(self, place: Place) -> str:
        return " ".join(f"{name}={value:.6g}" for name, value in self.values(place).items())

    def place_of(self, system: Hamiltonian) -> Place:
        """Where H(x) is this system, but for a constant. Any other system is refused."""
        span = " and ".join(
            f"{name} from {low:g} to {high:g}"
            for name, (low, high) in zip(self.names, self.ranges, strict=True)
        )
        model = f"{system.tag}: the model of the family {self.tag} is for {span}"
        place = self.fitted(system)
        if place is None:
            raise HzlibError(
                f"{model}, on {self.n_sites} sites, and this system has another lattice, sector or "
                "other couplings. Give the spec that it was trained on, or leave the model out."
            )
        if np.abs(place).max() > 1 + _ROUNDING:
            raise HzlibError(
                f"{model}, and {self.label(place)} lies outside. Train a family over a wider "
                "range, or leave the model out."
            )
        return place.clip(-1, 1)

    def fitted(self, system: Hamiltonian) -> Place | None:
        """The x, inside the box or not, at which H(x) is this system."""
        suits = system.n_sites == self.n_sites and system.sz == self.corners[0].sz
        if not (suits and system.is_quadratic_spin_half):
            return None
        target, numbers = _flattened(system)[1:], self._numbers[:, 1:]
        # The system's own values come first, since two couplings may act alike.
        place = np.zeros(len(self.names))
        if all(isinstance(system.parameters.get(name), float) for name in self.names):
            given = [system.parameters[name] for name in self.names]
            place = (given - np.mean(self.ranges, axis=1)) / self.half_widths
        for _ in range(12):
            residual = target - _weights(place) @ numbers
            if np.abs(residual).max() <= 1e-3 * _ROUNDING * np.abs(numbers).max():
                return place
            slopes = np.array([_weights(place, axis) for axis in range(len(place))]) @ numbers
            place = place + np.linalg.lstsq(slopes.T, residual)[0]
        return place if np.abs(residual).max() <= _ROUNDING * np.abs(numbers).max() else None

    @cached_property
    def _numbers(self) -> Float[np.ndarray, "corners numbers"]:
        return np.array([_flattened(corner) for corner in self.corners])

    def _system(self, numbers: Float[np.ndarray, " numbers"]) -> Hamiltonian:
        n_sites, first = self.n_sites, self.corners[0]
        offset, field, exchange = np.split(numbers, [1, 1 + 3 * n_sites])
        bonds = exchange.reshape(-1, 9).any(axis=1)
        return Hamiltonian(
            n_sites,
            np.transpose(np.triu_indices(n_sites, 1))[bonds],
            exchange.reshape(-1, 3, 3)[bonds],
            field.reshape(-1, 3),
            float(offset[0]),
            tag=self.tag,
            sz=first.sz,
            positions=first.positions,
            cell=first.cell,
            torus=first.torus,
        )


def families_among(systems: Sequence[Hamiltonian]) -> list[tuple[str, list[Hamiltonian]]]:
    """Each family's tag and points: one for each size, or other value that is no coupling."""
    specs: dict[str, list[Hamiltonian]] = {}
    for system in systems:
        specs.setdefault(system.sweep or system.tag, []).append(system)
    families: dict[tuple[str, ...], list[Hamiltonian]] = {}
    for name, points in specs.items():
        names = _couplings(points)
        if not 1 <= len(names) <= 2:
            swept = f"sweeps {listed(names)}" if names else "sweeps no coupling"
            raise HzlibError(
                f"{name} {swept}, and `train: true` takes one or two, as in J2: 0.3..0.55..0.01. "
                "List values for that many, or leave `train` out."
            )
        for point in points:
            others = (f"{key}={at}" for key, at in point.parameters.items() if key not in names)
            families.setdefault((name, *others), []).append(point)
    return [(_folder_name("_".join(words)), points) for words, points in families.items()]


def check_family(settings: FinetuneSettings) -> None:
    """Refuse what a family cannot answer."""
    asked = {"states": settings.states > 1, "total_spin": settings.total_spin is not None}
    asked |= {"sector": settings.sector is not None, "momentum": settings.momentum is not None}
    for name in filter(asked.get, asked):
        raise HzlibError(
            f"A family's model holds the ground state alone, so it cannot serve `{name}`. "
            "Leave that out, or solve the points one by one."
        )


def _folder_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9.=+-]|^[.-]", "_", text)[-_LONGEST_TAG:]


def _couplings(points: Sequence[Hamiltonian]) -> tuple[str, ...]:
    return tuple(
        name
        for name, value in points[0].parameters.items()
        if isinstance(value, float) and name not in _NOT_COUPLINGS
        if any(other.parameters.get(name) != value for other in points)
    )


def _weights(place: Place, axis: int | None = None) -> Float[np.ndarray, " corners"]:
    """Each corner's share of H(x), or of its derivative along `axis`."""
    shares = [[-1, 1] if k == axis else [1 - x, 1 + x] for k, x in enumerate(place)]
    return reduce(np.kron, np.array(shares) / 2)


def _flattened(system: Hamiltonian) -> Float[np.ndarray, " numbers"]:
    """The offset, the fields, and the exchange of every pair."""
    exchange = np.zeros((system.n_sites, system.n_sites, 3, 3))
    exchange[*system.pairs.T] = system.exchange
    pairs = exchange[np.triu_indices(system.n_sites, 1)]
    return np.concatenate([[system.offset], system.field.ravel(), pairs.ravel()])
