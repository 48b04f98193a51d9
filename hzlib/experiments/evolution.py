"""The spectra of a long system: its ground states as chains, each excited and evolved in time."""

import dataclasses
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex

from hzlib.clock import Clock, OutOfTime
from hzlib.config.experiments import DynamicsSettings
from hzlib.dmrg.response import Component, components, correlation, excited, lines_of
from hzlib.dmrg.tdvp import ladder
from hzlib.experiments.chains import as_a_chain, largest_bond, one_thread_a_sector
from hzlib.experiments.common import Lines, Run, Spectra, saturation
from hzlib.experiments.ground_states import ground_chains
from hzlib.network.assembly import tree_operator
from hzlib.network.block_state import BlockTree, block_overlap
from hzlib.network.environments import expectation
from hzlib.progress import counted
from hzlib.systems.conserved import in_frame
from hzlib.systems.hamiltonian import Hamiltonian

_FIRST_CUTOFF = 1e-5
_LEFT = 0.5  # of σ; the rest is applied in time, where it keeps the end of the run from ringing


class _Start(NamedTuple):
    """One excited state: of which q and which ground state, and by what."""

    q: int
    ground: int
    component: Component


@dataclasses.dataclass
class _Progress:
    """The spectra of one start at the last two rungs that it has finished."""

    rungs: list[Lines] = dataclasses.field(default_factory=list)
    bond: int = 1


def evolved_spectra(
    system: Hamiltonian,
    phases: Complex[np.ndarray, "q sites"],
    axes: list[int],
    broadening: float,
    settings: DynamicsSettings,
    run: Run,
) -> tuple[dict, Spectra]:
    """Of a normalised system. Each start climbs two rungs, and then the least accurate go on."""
    order, width = as_a_chain(system)
    system, phases = system.relabelled(order), phases[:, order]
    most = largest_bond(
        system, "tdvp", 2 * max(site.dimension for site in system.sites), width, settings.max_bond
    )
    grounds, degeneracy = ground_chains(system, most, run)
    rungs, reach = ladder(most, _FIRST_CUTOFF), saturation(system)
    operators = [
        tree_operator(in_frame(system, one.rotation), one.group, one.children) for one, _ in grounds
    ]
    energies = [
        expectation(operator, one) for operator, (one, _) in zip(operators, grounds, strict=True)
    ]

    recipes = {
        (k, axis): {
            _Start(k, index, component): share * weight
            for index, (state, share) in enumerate(grounds)
            for component, weight in components(state, axis, _is_mirrored(system, state)).items()
        }
        for axis in reversed(axes)
        for k in range(len(phases))
    }
    progress = {start: _Progress() for recipe in recipes.values() for start in recipe}

    def climb(start: _Start, clock: Clock) -> None:
        own, state = progress[start], grounds[start.ground][0]
        accuracy, weights = rungs[len(own.rungs)], np.real_if_close(phases[start.q])
        # Each rung runs longer, so that the window's cut shows in the error as well.
        duration, step = (
            (2.9 + 0.4 * accuracy.rung) / broadening,
            2.7 * accuracy.step / (reach + 3.5 * broadening),
        )
        key = f"correlation {system.fingerprint} {energies[start.ground]:.7g} {state.total} "
        key += f"{start[1:]} {weights.tobytes().hex()} {broadening!r} {accuracy} {run.seed}"
        if (found := run.notes.get(key)) is None:
            moved, found = excited(state, weights, start.component), np.array([1, 0j])
            if moved is not None and (weight := block_overlap(moved, moved).real) > 1e-9:
                count = int(np.ceil(duration / step / 2))
                values, bond = correlation(
                    operators[start.ground], moved, step, count, accuracy, run.seed, clock
                )
                values *= weight * np.exp(
                    1j * energies[start.ground] * step * np.arange(len(values))
                )
                found = np.append(bond, values)
            run.notes[key] = found
        # A state that is not the lowest of all sectors may also give energy away.
        lowest = -4.5 * broadening - (system.sz is not None) * reach / 2
        lines = lines_of(found[1:], step, lowest, (1 - _LEFT**2) ** 0.5 * broadening)
        own.rungs.append(Lines(*lines, _LEFT))
        own.bond = max(own.bond, round(found[0].real))

    def spectrum(recipe: dict[_Start, float], back: int) -> Lines:
        parts = [(progress[start].rungs[back], share) for start, share in recipe.items()]
        energies = np.concatenate([lines.energies for lines, _ in parts])
        return Lines(
            energies, np.concatenate([share * lines.weights for lines, share in parts]), _LEFT
        )

    omega = np.arange(0, 2 * reach, broadening / 2)

    worst = 0.0
    with one_thread_a_sector(), suppress(OutOfTime):
        for start in counted(progress, "spectra", len(progress)):
            climb(start, run.clock)
            climb(start, run.clock)
        while True:
            curves = {
                key: [spectrum(one, back).at(omega, broadening) for back in (-1, -2)]
                for key, one in recipes.items()
            }
            errors = {key: np.abs(fine - crude).max() for key, (fine, crude) in curves.items()}
            key = max(errors, key=errors.__getitem__)
            worst = errors[key] / (max(fine.max() for fine, _ in curves.values()) or 1)
            waiting = [start for start in recipes[key] if len(progress[start].rungs) < len(rungs)]
            if worst <= settings.tolerance or not waiting:
                break
            climb(min(waiting, key=lambda start: len(progress[start].rungs)), run.clock)
    if worst > settings.tolerance:
        limit = "`seconds`" if run.clock.expired() else "`max_bond`"
        run.falls_short(
            f"the errors reach {100 * worst:.2g}% of the peak; raise {limit} or `broadening`"
        )
    spectra = {
        key: (spectrum(recipe, -1), spectrum(recipe, -2))
        for key, recipe in recipes.items()
        if all(len(progress[start].rungs) > 1 for start in recipe)
    }
    bond = max(one.bond for one in progress.values())
    return {"method": "tdvp", "degeneracy": degeneracy, "bond_dimension": bond}, spectra


def _is_mirrored(system: Hamiltonian, state: BlockTree) -> bool:
    """Whether turning all spins over, which swaps S⁺ and S⁻, keeps H and the state's sector."""
    turned = in_frame(system, state.rotation)
    is_even = not (turned.field.any() or turned.terms or turned.exchange[:, 0, 1].any())
    return is_even and state.total == 0
