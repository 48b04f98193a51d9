"""What the three experiments share: their result, their budget, frames and limits on memory."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib.clock import Clock
from hzlib.devices import available_memory
from hzlib.ed.spectra import broadened
from hzlib.notes import Notes
from hzlib.store.results import Result, describe
from hzlib.systems.conserved import conserved, in_frame
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput


class Lines(NamedTuple):
    """A spectrum in units of the system's scale, which still lacks the share `left` of its σ."""

    energies: Float[np.ndarray, " lines"]
    weights: Float[np.ndarray, " lines"]
    left: float = 1.0

    def at(
        self, omega: Float[np.ndarray, " omega"], broadening: float
    ) -> Float[np.ndarray, " omega"]:
        return broadened(self.energies[None], self.weights[None], omega, self.left * broadening)[0]


Spectra = dict[tuple[int, int], tuple[Lines, Lines]]
"""For (the number of q, the axis): the spectrum, and a cruder one that shows its error."""


@dataclasses.dataclass
class Run:
    """One experiment on one system."""

    clock: Clock
    seed: int
    notes: Notes
    warnings: list[str] = dataclasses.field(default_factory=list)
    converged: bool = True
    rungs: int = 0  # if set, purification takes this many estimates, as a fit needs

    @classmethod
    def start(cls, system: Hamiltonian, seconds: float, seed: int, notes: Notes | None) -> "Run":
        return cls(Clock.start(seconds), seed, {} if notes is None else notes, [*system.warnings])

    def share(self, fraction: float) -> Clock:
        return self.clock.share(fraction)

    def falls_short(self, reason: str) -> None:
        self.converged = False
        self.warnings.append(reason)

    def result(
        self, system: Hamiltonian, experiment: str, row: dict[str, Any], arrays: dict[str, Any]
    ) -> Result:
        own = {"experiment": experiment, **row, "seconds": self.clock.elapsed}
        own |= {"converged": self.converged, "warnings": list(dict.fromkeys(self.warnings))}
        # Adding zero turns −0.0 into 0.0.
        arrays = {name: np.asarray(array, float) + 0.0 for name, array in arrays.items()}
        return Result(describe(system) | own, arrays)


def with_errors(**curves: tuple[Any, Any]) -> dict[str, Any]:
    """Each pair of values and errors as `name` and `name_error`."""
    return {
        name + suffix: array
        for name, pair in curves.items()
        for suffix, array in zip(("", "_error"), pair, strict=True)
    }


def conserves_sz(system: Hamiltonian) -> bool:
    found = conserved(system)
    return found.group in ("SU(2)", "U(1)") and np.array_equal(found.rotation, np.eye(3))


def probed(
    system: Hamiltonian, probe: Float[np.ndarray, "sites 3"]
) -> tuple[Hamiltonian, Float[np.ndarray, "sites 3"] | None, float]:
    """The system in another frame, p and c, such that Σ_i probe[i]·S_i = c Σ_i p[i]·S_i there.

    p is None for total S_z where H conserves it.
    """
    size = float(np.linalg.norm(probe, axis=1).max()) or 1.0
    if not is_uniform(probe) or not probe.any():
        return in_frame(system, np.eye(3)), probe / size, size
    z = probe[0] / size
    # A field stays in the xz plane, where it is a real matrix.
    choices = np.array([system.field.sum(0) * z[:2].any(), [0, 0, 1], [1, 0, 0]])
    across = np.cross(z, choices)
    y = across[(np.linalg.norm(across, axis=1) > 1e-6 * np.linalg.norm(choices, axis=1)).argmax()]
    y /= np.linalg.norm(y)
    turned = in_frame(system, np.array([np.cross(y, z), y, z]) + 0.0)
    return turned, None if conserves_sz(turned) else np.tile([0.0, 0, 1], (system.n_sites, 1)), size


def is_uniform(array: np.ndarray) -> bool:
    """Whether it is the same on all sites."""
    return bool(np.abs(array - array[0]).max() <= 1e-12 * np.abs(array).max())


def strongest_coupling(system: Hamiltonian) -> float:
    """The energy from which default ranges are taken."""
    couplings = np.abs([*system.exchange.ravel(), *(t.coefficient for t in system.terms), 0]).max()
    return float(couplings or max(np.abs(system.single_ion).max(), np.abs(system.field).max()) or 1)


def saturation(system: Hamiltonian) -> float:
    """Twice the largest field that a spin can feel from the rest, which polarises a Néel state."""
    felt = np.linalg.norm(system.field, axis=1)
    felt += np.linalg.norm(system.single_ion, 2, axis=(1, 2)) * system.spins
    couplings = np.linalg.norm(system.exchange, 2, axis=(1, 2))[:, None]
    np.add.at(felt, system.pairs, couplings * system.spins[system.pairs[:, ::-1]])
    for term in system.terms:
        felt[list(term.sites)] += abs(term.coefficient) * system.spins.max() ** (term.degree - 1)
    return 2 * float(felt.max()) or 1.0


def check_memory(system: Hamiltonian, method: str, needed: float, remedy: str) -> None:
    if needed > (free := available_memory()):
        raise BadInput(
            f"the method {method} needs {needed / 1e9:.3g} GB of memory for these "
            f"{system.n_sites} spins, and {free / 1e9:.3g} GB are free. {remedy}",
            system.tag,
        )


def span(numbers: np.ndarray) -> str:
    low, high = numbers.min(), numbers.max()
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
