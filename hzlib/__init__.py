"""Quantum spin systems. The manual is docs/api.md.

Only the names in `__all__` are public. Each is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hzlib.api.building import hamiltonian, hamiltonians
    from hzlib.api.experiments import Curves, dynamics, magnetisation, thermal
    from hzlib.api.loading import load, load_all
    from hzlib.api.solving import exact, prepare, prepare_all, solve, sweep
    from hzlib.api.state import State
    from hzlib.api.walkers import Walkers, burn_in, local_energy, local_spin, step
    from hzlib.errors import HzlibError
    from hzlib.systems.hamiltonian import Hamiltonian

__all__ = [
    "Curves",
    "Hamiltonian",
    "HzlibError",
    "State",
    "Walkers",
    "burn_in",
    "dynamics",
    "exact",
    "hamiltonian",
    "hamiltonians",
    "load",
    "load_all",
    "local_energy",
    "local_spin",
    "magnetisation",
    "prepare",
    "prepare_all",
    "solve",
    "step",
    "sweep",
    "thermal",
]
_HOMES = {
    "errors": ("HzlibError",),
    "systems.hamiltonian": ("Hamiltonian",),
    "api.building": ("hamiltonian", "hamiltonians"),
    "api.experiments": ("Curves", "dynamics", "magnetisation", "thermal"),
    "api.solving": ("exact", "prepare", "prepare_all", "solve", "sweep"),
    "api.state": ("State",),
    "api.loading": ("load", "load_all"),
    "api.walkers": ("Walkers", "burn_in", "local_energy", "local_spin", "step"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"hzlib.{module}"), name)
    raise AttributeError(f"module 'hzlib' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
