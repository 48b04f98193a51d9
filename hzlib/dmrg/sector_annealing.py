"""Annealing of classical spins whose total S_z is fixed. The last component is along z."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from hzlib.dmrg.annealing import Annealer, Spins, unit

_SWAPPED_UP_TO = 200  # sites


def anneal_in_sector(
    annealer: Annealer,
    ups: int,
    replicas: int,
    sweeps: int,
    rng: np.random.Generator,
    out_of_time: Callable[[], bool],
) -> Spins:
    """Low states with `ups` up spins on average, lowest first."""
    n_sites, width, _ = annealer.field.shape
    along_z = annealer.matrix[width - 1 :: width, width - 1 :: width]
    is_ising = (along_z**2).sum() > 0.7 * (annealer.matrix**2).sum()
    schedule = np.append(np.geomspace(annealer.hot, annealer.cold, 3 * sweeps), np.zeros(sweeps))
    # Ising spins that tilt can meet the total more cheaply than any state of the sector does.
    if is_ising and 0 < ups < n_sites <= _SWAPPED_UP_TO:
        field = annealer.field[:, -1, 0]
        signs = _swapped(along_z.toarray(), field, ups, schedule[::3], rng, out_of_time)
        spins = signs[:, None] * np.eye(width)[-1, :, None]
    else:
        spins = _with_total(rng.normal(size=(n_sites, width, replicas)), 2 * ups - n_sites)
        spins = _moved_in_sets(annealer, spins, ups, schedule, rng, out_of_time)
    return spins[:, :, np.argsort(annealer.energies(spins), kind="stable")]


def _moved_in_sets(
    annealer: Annealer,
    spins: Spins,
    ups: int,
    schedule: Float[np.ndarray, " steps"],
    rng: np.random.Generator,
    out_of_time: Callable[[], bool],
) -> Spins:
    """A random set of sites moves at once, in the uniform field that keeps the total."""
    n_sites, energies = len(spins), annealer.energies(spins)
    for step, temperature in enumerate(schedule):
        if out_of_time():
            break
        share = 0.6 * rng.uniform(0.3, 1) ** 2 if step % 8 else 1
        sites = rng.permutation(n_sites)[: max(2, int(share * n_sites))]
        pull = -annealer.fields(spins)[sites]
        pull += rng.logistic(size=pull.shape) * (temperature / 2 + 1e-4 * annealer.hot)
        others = spins[:, -1].sum(axis=0) - spins[sites, -1].sum(axis=0)
        moved = spins.copy()
        moved[sites] = _with_total(pull, 2 * ups - n_sites - others)
        # Neighbours that move together can overshoot.
        after = annealer.energies(moved)
        taken = after < energies + temperature * len(sites) ** 0.5
        spins, energies = np.where(taken, moved, spins), np.where(taken, after, energies)
    return spins


def _swapped(
    couplings: Float[np.ndarray, "sites sites"],
    field: Float[np.ndarray, " sites"],
    ups: int,
    schedule: Float[np.ndarray, " sweeps"],
    rng: np.random.Generator,
    out_of_time: Callable[[], bool],
) -> Float[np.ndarray, "sites replicas"]:
    """Metropolis moves of Ising spins in which an up spin and a down spin change places."""
    n_sites, rows = len(field), np.arange(32)
    # Each replica lists its up spins first.
    places = np.argsort(rng.random((len(rows), n_sites)), axis=1)
    pulls = np.where(np.argsort(places, axis=1) < ups, 1.0, -1.0) @ couplings + field
    for temperature in schedule:
        if out_of_time():
            break
        size = n_sites, len(rows)
        draws = rng.integers(ups, size=size), rng.integers(ups, n_sites, size)
        for first, second, slack in zip(*draws, rng.exponential(temperature, size), strict=True):
            up, down = places[rows, first], places[rows, second]
            change = 2 * (pulls[rows, down] - pulls[rows, up]) - 4 * couplings[up, down]
            taken = np.flatnonzero(change < slack)
            up, down = up[taken], down[taken]
            places[taken, first[taken]], places[taken, second[taken]] = down, up
            pulls[taken] += 2 * (couplings[down] - couplings[up])
    return np.where(np.argsort(places, axis=1) < ups, 1.0, -1.0).T


def _with_total(pull: Spins, total: Float[np.ndarray, " replicas"] | float) -> Spins:
    """Unit vectors along pull + μ ẑ, with the μ at which their last components sum to `total`."""
    across, width = (pull[:, :-1] ** 2).sum(axis=1), 10 * np.abs(pull).max()
    along = pull[:, -1]
    for _ in range(20):
        width /= 2
        along += width * np.sign(total - (along / np.sqrt(along**2 + across)).sum(axis=0))
    return unit(pull)
