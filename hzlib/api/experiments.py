"""What experiments measure: M(H), thermodynamics and spectra."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from hzlib.api.arguments import PathLike, path_of, settings_of, whole
from hzlib.api.building import hamiltonian
from hzlib.config.base import Section
from hzlib.config.experiments import DynamicsSettings, MagnetisationSettings, ThermalSettings
from hzlib.errors import HzlibError
from hzlib.experiments.data import Data, data_of, read_data
from hzlib.progress import heartbeat
from hzlib.store.code import code_digest
from hzlib.store.digests import digest
from hzlib.store.experiments import ExperimentFolder, SavedNotes, table_rows
from hzlib.store.lock import exclusive
from hzlib.store.results import Result
from hzlib.store.systems import record_of
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import suggestion

_BUDGETS = {"seconds", "tolerance", "samples", "max_bond"}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Curves(Mapping[str, Any]):
    """What an experiment found. Each key of the command's `--json` is an attribute and an item."""

    _result: Result

    def summary(self) -> dict[str, Any]:
        return self._result.row | self._result.arrays

    def table(self) -> list[dict[str, Any]]:
        """A row for each field, temperature, or q and ω, as `pandas.DataFrame` takes them."""
        return list(table_rows(self._result))

    def __getitem__(self, name: str) -> Any:
        return self.summary()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.summary())

    def __len__(self) -> int:
        return len(self.summary())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self:
            raise AttributeError(f"this result has no {name!r}.{suggestion(name, list(self))}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*self, "summary", "table"]

    def __repr__(self) -> str:
        return f"<Curves: {self.experiment} of {self.tag!r} by {self.method}>"


def magnetisation(
    system: Any, *, out: PathLike | None = None, seed: int = 0, **options: Any
) -> Curves:
    """M(H) at zero temperature, of anything that `hamiltonian` takes.

    `options` are `axis`, `fields` or `tesla`, `seconds` and `max_bond`. With `out`, the results
    are also written to that folder, and a later call goes on from the work that is there.
    """
    return _one("magnetisation", system, settings_of(MagnetisationSettings, **options), seed, out)


def thermal(
    system: Any,
    temperatures: Any = None,
    *,
    data: PathLike | Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    seed: int = 0,
    **options: Any,
) -> Curves:
    """The energy, specific heat, entropy, magnetisation and susceptibility at these temperatures.

    `options` are `axis`, `method`, `seconds`, `tolerance`, `samples`, `max_bond` and `fit`, which
    names the parameters that are fitted to `data`: a table's path, or its columns by name.
    """
    settings = settings_of(ThermalSettings, temperatures=temperatures, **options)
    table = None
    if data is not None:
        table = data_of(data) if hasattr(data, "items") else read_data(path_of("data", data))  # type: ignore[arg-type]
    return _one("thermal", system, settings, seed, out, table)


def dynamics(
    system: Any,
    q: Any = None,
    omega: Any = None,
    *,
    out: PathLike | None = None,
    seed: int = 0,
    **options: Any,
) -> Curves:
    """S(q, ω) at zero temperature, as `structure_factor` [q][ω][axis], with q in units of π.

    `options` are `broadening`, `method`, `seconds`, `tolerance` and `max_bond`.
    """
    settings = settings_of(DynamicsSettings, q=q, omega=omega, **options)
    return _one("dynamics", system, settings, seed, out)


def _one(
    name: str, system: Any, settings: Section, seed: int, out: Any, data: Data | None = None
) -> Curves:
    path = None if out is None else path_of("out", out)
    (result,) = measured(name, [hamiltonian(system)], settings, whole("seed", seed), path, data)
    return Curves(result)


def measured(
    name: str,
    systems: Sequence[Hamiltonian],
    settings: Section,
    seed: int,
    out: Path | None,
    data: Data | None = None,
) -> Iterator[Result]:
    """Each system's result. A failure to write them is raised only after the last."""
    module = f"hzlib.experiments.{name}"
    run = partial(
        getattr(import_module(module), name), seed=seed, **({"data": data} if data else {})
    )
    folder, failure = ExperimentFolder(out, name) if out else None, None
    if folder:
        folder.claim()
    notes = SavedNotes(folder.notes / code_digest(module)) if folder else None
    asked = settings.model_dump(mode="json", exclude=_BUDGETS)
    points = data and {key: np.asarray(own).tolist() for key, own in data.arrays().items()}
    for system in systems:
        with heartbeat(f"{name}: {system.tag}"):
            result = run(system, settings, notes=notes)
        yield result
        if folder:
            question = {"question": digest(record_of(system), asked, points, seed)}
            try:
                _add(
                    folder,
                    Result(result.row | question, result.arrays),
                    {name: settings.model_dump()},
                )
            except HzlibError as error:
                failure = failure or error
    if failure:
        raise failure


def _add(folder: ExperimentFolder, result: Result, settings: Mapping[str, Any]) -> None:
    from hzlib.report.page import write_experiments_page

    with exclusive(folder.path, quiet=True):
        results = folder.joined(result)
        folder.write(results, settings)
        write_experiments_page(folder.page, results, settings, [folder.table, folder.results])
