"""The experiments' answers from dense matrices."""

import dataclasses

import numpy as np

from tests.dense import dense_matrix, spin_operators


def moment_matrix(system, probe):
    spin = spin_operators(system.spins)
    probe = np.broadcast_to(probe, (system.n_sites, 3))
    return sum(probe[i, a] * spin[i][a] for i in range(system.n_sites) for a in range(3)).toarray()


def thermal_curves(system, temperatures, probe=(0, 0, 1)):
    """For a site. The susceptibility is a difference of two magnetisations."""
    matrix, moment, step = dense_matrix(system), moment_matrix(system, probe), 1e-5
    temperatures = np.asarray(temperatures, float)

    def state(field):
        energies, vectors = np.linalg.eigh(matrix + field * moment)
        weights = np.exp(-(energies - energies[0]) / temperatures[:, None])
        weights /= weights.sum(1, keepdims=True)
        return energies, weights, -weights @ (vectors.conj() * (moment @ vectors)).sum(0).real

    energies, weights, magnetisation = state(0)
    curves = {
        "thermal_energy": weights @ energies,
        "specific_heat": (weights @ energies**2 - (weights @ energies) ** 2) / temperatures**2,
        "entropy": -(weights * np.log(weights + 1e-300)).sum(1),
        "magnetisation": magnetisation,
        "susceptibility": (state(step)[2] - state(-step)[2]) / (2 * step),
    }
    return {name: curve / system.n_sites for name, curve in curves.items()}


def ground_magnetisation(system, fields, probe):
    matrix, moment = dense_matrix(system), moment_matrix(system, probe)
    states = (np.linalg.eigh(matrix + field * moment)[1][:, 0] for field in fields)
    return np.array([-np.vdot(state, moment @ state).real for state in states]) / system.n_sites


def structure_factor(system, q, omega, broadening):
    """[q, ω, axis], averaged over the ground states."""
    energies, vectors = np.linalg.eigh(dense_matrix(system))
    gaps, spin = energies - energies[0], spin_operators(system.spins)
    ground = vectors[:, gaps < 1e-9]
    lines = np.exp(-0.5 * ((np.asarray(omega)[:, None] - gaps) / broadening) ** 2)
    result = np.zeros((len(q), len(omega), 3))
    for k, a in np.ndindex(len(q), 3):
        phases = np.exp(-1j * np.pi * system.positions @ np.atleast_1d(q[k]))
        moved = sum(phase * own[a] for phase, own in zip(phases, spin, strict=True)) @ ground
        result[k, :, a] = lines @ (np.abs(vectors.conj().T @ moved) ** 2).mean(1)
    return result / (system.n_sites * broadening * np.sqrt(2 * np.pi))


def on_a_line(system):
    return dataclasses.replace(system, positions=np.arange(system.n_sites)[:, None])
