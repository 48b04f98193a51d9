"""The saved states of one system's refinements. They only ever get better."""

import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from hzlib.config.refinement import FinetuneSettings
from hzlib.dmrg.result import RefinedState
from hzlib.errors import HzlibError, WriteError
from hzlib.store.code import code_digest
from hzlib.store.digests import digest
from hzlib.store.lock import exclusive
from hzlib.store.states import AnyState, load_state, save_state
from hzlib.systems.hamiltonian import Hamiltonian

# A state is no start for a run that differs in these.
_SECTOR = {"method", "sz", "total_spin"}
_FORMAT_1 = "?" * 16 + ".h5"
log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SavedStates:
    """The files `<folder>/<lineage>.<settings>.<code>.h5`, each part a digest.

    `lineage` stands for the Hamiltonian, the model, the seed and the method. A state that other
    code saved keeps the time that it has used, but has to show again that it has converged.
    """

    folder: Path
    lineage: str
    code: str
    system: Hamiltonian | None = None  # goes into each file, so that `hzlib.load` opens it

    def load(self, settings: FinetuneSettings) -> AnyState | None:
        own = self.path(settings)
        if state := _readable(own):
            return state
        older = filter(None, map(_readable, self._versions(settings)))
        state = min(older, key=_rank, default=None)
        if state is None or not state.converged:
            return state
        return dataclasses.replace(state, converged=False, seconds=0.0)

    def others(self, settings: FinetuneSettings) -> Iterator[AnyState]:
        paths = set(self.folder.glob(f"{self.lineage}.*.h5")) - set(self._versions(settings))
        yield from filter(None, map(_readable, sorted(paths)))
        if self.system is not None:
            adopted = self.folder.glob(f"{self.system.in_sector(settings.sz).fingerprint}-*.h5")
            for state in filter(None, map(_readable, sorted(adopted))):
                if isinstance(state, RefinedState):  # it may have come from another model
                    state = dataclasses.replace(state, model_energy=None)
                yield state

    def save(self, settings: FinetuneSettings, state: AnyState) -> None:
        """A failure to write does not end the refinement: the file is then missing."""
        path = self.path(settings)
        try:
            with exclusive(self.folder, quiet=True):
                # Another process may have got further with the same system.
                kept = _readable(path)
                if kept is None or state.seconds > kept.seconds or _rank(state) < _rank(kept):
                    save_state(path, state, self.system and self.system.in_sector(settings.sz))
        except WriteError as error:
            log.debug("%s", error)

    def path(self, settings: FinetuneSettings) -> Path:
        return self.folder / f"{self.lineage}.{course(settings)}.{self.code}.h5"

    def _versions(self, settings: FinetuneSettings) -> list[Path]:
        return sorted(self.folder.glob(f"{self.lineage}.{course(settings)}.*.h5"))


@dataclasses.dataclass(frozen=True)
class Lineages:
    """The saved states of all the systems in a folder, for one model and seed."""

    folder: Path
    model: str  # a digest of its weights
    seed: int
    settings: FinetuneSettings
    code: str = dataclasses.field(default_factory=lambda: code_digest("hzlib.solver.finetune"))

    @classmethod
    def opened(cls, folder: Path, model: str, seed: int, settings: FinetuneSettings) -> Self:
        if any(folder.glob(_FORMAT_1)):
            with exclusive(folder, quiet=True):
                adopt_format_1(folder)
        return cls(folder, model, seed, settings)

    def __call__(self, system: Hamiltonian, first: Hamiltonian) -> SavedStates:
        """`first` was solved first on the system's line of a sweep, and chose the tree for it."""
        settings = self.settings
        sector = settings.model_dump(include=_SECTOR, exclude_defaults=True)
        lineage = digest(system.fingerprint, first.fingerprint, self.model, self.seed, sector)
        return SavedStates(self.folder, lineage, self.code, system)


def course(settings: FinetuneSettings) -> str:
    """A digest of the settings that runs must share to go on from each other."""
    return digest(
        settings.model_dump(exclude={"seconds", "along", "device"}, exclude_defaults=True)
    )


def adopt_format_1(folder: Path) -> dict[float, tuple[str, str]]:
    """Name each file of format 1 for its Hamiltonian, so that any run on that can start from it.

    Returns the file's new name and that fingerprint, by the state's seconds.
    """
    adopted = {}
    for path in sorted([*folder.glob(_FORMAT_1), *folder.glob("?" * 16 + f".{_FORMAT_1}")]):
        if state := _readable(path):
            fingerprint = getattr(state, "plain", state).fingerprint  # type: ignore[union-attr]
            adopted[state.seconds] = f"{fingerprint}-{path.name}", fingerprint
            path.rename(folder / adopted[state.seconds][0])
    return adopted


def _rank(state: AnyState) -> tuple[bool, float]:
    return not state.converged, state.energy


def _readable(path: Path) -> AnyState | None:
    try:
        return load_state(path) if path.exists() else None
    except HzlibError:
        log.warning("%s cannot be read, so it is passed over", path)
        return None
