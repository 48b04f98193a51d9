"""Thermodynamics from all the levels of H, sector by sector.

Here and in ed/typicality.py a `probe` p is the operator M = Σ_i p_i·S_i of the term h M that is
added to H. None stands for total S_z, where H conserves it.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.linalg import eigh
from scipy.special import exprel

from hzlib.clock import Clock
from hzlib.ed.basis import Group, Orbits, Space, count_states
from hzlib.ed.operators import Operator, operator_of
from hzlib.ed.sectors import Matrices, Sector
from hzlib.ed.symmetry import Symmetry
from hzlib.notes import Notes
from hzlib.progress import counted
from hzlib.systems.conserved import in_frame
from hzlib.systems.hamiltonian import Hamiltonian

Probe = Float[np.ndarray, "sites 3"] | None
Betas = Float[np.ndarray, " temperatures"]
Curves = Float[np.ndarray, "*samples 5 temperatures"]
"""⟨H⟩, the heat capacity, the entropy, −⟨M⟩ and −∂⟨M⟩/∂h of the whole system."""
Traces = Float[np.ndarray, "*samples 5 temperatures"]
"""Tr e^(−βK) × (1, K, K², M, M²), with K = H − E_0."""
_SECONDS_FOR_A_CUBE = 1.5e-10  # of a real matrix's size, for its levels on one core


def traces_of(
    energies: Float[np.ndarray, "*samples levels"],
    weights: Float[np.ndarray, "*samples levels"],
    moments: Float[np.ndarray, " levels"],
    betas: Betas,
) -> Traces:
    """From levels of K that have these values of M."""
    powers = np.stack(np.broadcast_arrays(1, energies, energies**2, moments, moments**2), -2)
    return (weights[..., None, :] * powers) @ np.exp(-energies[..., None] * betas)


def curves_of(traces: Traces, betas: Betas, ground: float) -> Curves:
    """`ground` is the E_0 of the traces."""
    z, energy, square, moment, moment_square = np.moveaxis(traces, -2, 0)
    energy, moment = energy / z, moment / z
    heat, entropy = betas**2 * (square / z - energy**2), np.log(z) + betas * energy
    susceptibility = betas * (moment_square / z - moment**2)
    return np.stack([energy + ground, heat, entropy, -moment, susceptibility], -2)


def probe_operator(system: Hamiltonian, probe: Float[np.ndarray, "sites 3"]) -> Operator:
    spins = zip(system.sites, probe, strict=True)
    products = [(1, {i: np.tensordot(p, site.operators, 1)}) for i, (site, p) in enumerate(spins)]
    return Operator.of([site.dimension for site in system.sites], products)


def without_uniform_field(system: Hamiltonian) -> tuple[Hamiltonian, float, bool]:
    """H − h S_z, that h, and whether time reversal then gives ±S_z the same levels."""
    along = system.field[:, 2]
    if np.ptp(along) > 1e-13 * np.abs(along).max():
        return system, 0.0, False
    bare = dataclasses.replace(system, field=np.zeros_like(system.field))
    return bare, float(along.mean()), not any(term.degree % 2 for term in system.terms)


class FullSpectrum:
    """Every level of a normalised system, in the sectors that H and M have in common."""

    def __init__(self, system: Hamiltonian, probe: Probe) -> None:
        self.system, self.probe = system, probe
        if probe is None:
            bare, self.field, _ = without_uniform_field(system)
            symmetry = self.symmetry = Symmetry(bare)
            self.blocks = list(symmetry.blocks())
            sizes = [symmetry.counts[one.charge] / (1 + abs(one.flip)) for one in self.blocks]
        else:
            # A permutation keeps H + hM, at an h that no input has, only if it keeps both.
            shifted = dataclasses.replace(system, field=system.field + np.euler_gamma * probe)
            symmetry = self.symmetry = Symmetry(shifted)
            keeps_probe = np.abs(np.cross(probe, symmetry.conserved.rotation[2])).max() < 1e-13
            self.modulus = symmetry.modulus if keeps_probe else 1
            sizes = [*count_states(symmetry.dimensions, self.modulus)] * len(symmetry.permutations)
        self.sizes = np.array(sizes, float) / len(symmetry.permutations)
        self._is_complex = symmetry.operator.dtype.kind == "c" or symmetry.characters.imag.any()

    @property
    def seconds(self) -> float:
        """A rough forecast for one core."""
        cost = _SECONDS_FOR_A_CUBE * (1 + 2 * self._is_complex) * (1 if self.probe is None else 3)
        return float(cost * np.sum(self.sizes**3) + 1e-3 * len(self.sizes))

    @property
    def memory(self) -> float:
        matrices = 2 if self.probe is None else 7
        return float(8 * (1 + self._is_complex) * matrices * self.sizes.max() ** 2)

    def curves(self, betas: Betas, clock: Clock, notes: Notes) -> Curves:
        """Raises OutOfTime if a sector is left; those that are done stay in `notes`."""
        find = self._conserved if self.probe is None else self._probed
        parts = list(find(betas, clock, notes))
        ground = min(float(energies.min()) for energies, _, _ in parts)
        traces = np.zeros((5, len(betas)))
        for energies, moments, square in parts:
            own = traces_of(energies - ground, np.ones(len(energies)), moments, betas)
            if square is not None:
                own[4] = square * np.exp(-betas * (energies[0] - ground))
            traces += own
        return curves_of(traces, betas, ground)

    def _conserved(self, _: Betas, clock: Clock, notes: Notes) -> Iterator[Any]:
        symmetry = self.symmetry
        name = f"levels {symmetry.system.fingerprint} {len(self.blocks)}"
        for index, block in counted(enumerate(self.blocks), "sectors", len(self.blocks)):
            if not block.sector().size:
                continue
            if (levels := notes.get(key := f"{name} {index}")) is None:
                clock.check()
                levels = notes[key] = symmetry.scale * np.linalg.eigvalsh(block.matrix().toarray())
            for image in block.images:
                sz = symmetry.most_charge / 2 - image.charge
                yield levels + self.field * sz, np.full(len(levels), sz), None

    def _probed(self, betas: Betas, clock: Clock, notes: Notes) -> Iterator[Any]:
        """Each sector's levels, the diagonal of M, and Kubo's square about its lowest level."""
        assert self.probe is not None
        symmetry, system = self.symmetry, self.system
        rotation = symmetry.conserved.rotation if self.modulus > 1 else np.eye(3)
        own = (
            operator_of(in_frame(system, rotation)),
            probe_operator(system, self.probe @ rotation.T),
        )
        operators = [operator.conserving(self.modulus) for operator in own]
        name = f"kubo {symmetry.system.fingerprint} {len(self.sizes)} {betas.tobytes().hex()}"

        def sectors() -> Iterator[tuple[Sector, list[Matrices]]]:
            for charge in range(self.modulus):
                space = Space(symmetry.dimensions, range(system.n_sites), self.modulus, charge)
                orbits = Orbits(space, Group.of(symmetry.permutations))
                entries = [Matrices(operator, orbits) for operator in operators]
                for row in symmetry.characters:
                    yield Sector(orbits, row if row.imag.any() else row.real), entries

        for index, (sector, entries) in enumerate(counted(sectors(), "sectors", len(self.sizes))):
            if not sector.size:
                continue
            if (found := notes.get(key := f"{name} {index}")) is None:
                clock.check()
                energies, vectors = eigh(entries[0].matrix(sector).toarray(), driver="evd")
                moment = vectors.conj().T @ (entries[1].matrix(sector) @ vectors)
                square = _kubo_square(energies - energies[0], moment, betas)
                found = notes[key] = np.concatenate([energies, moment.diagonal().real, square])
            yield np.split(found, [sector.size, 2 * sector.size])


def _kubo_square(
    energies: Float[np.ndarray, " levels"], matrix: Float[np.ndarray, "levels levels"], betas: Betas
) -> Float[np.ndarray, " temperatures"]:
    """Σ_mn |M_mn|² (e^(−βE_m) − e^(−βE_n)) / β(E_n − E_m), which is Tr e^(−βK) M² if M commutes.

    The energies ascend. Pairs that are well apart cost one product for all temperatures.
    """
    squares, gaps = np.abs(matrix) ** 2, energies - energies[:, None]
    close = np.abs(gaps) * betas.min() < 1e-6
    rates = 2 * np.divide(squares, gaps, out=np.zeros_like(squares), where=~close).sum(1)
    total = rates @ np.exp(-np.outer(energies, betas)) / betas
    m, n = np.nonzero(np.triu(close & (squares > 1e-28)))
    weights = squares[m, n] * np.where(m == n, 1, 2)
    near = [weights @ (np.exp(-beta * energies[m]) * exprel(-beta * gaps[m, n])) for beta in betas]
    return total + near
