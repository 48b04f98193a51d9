"""Checks of a caller's arguments, in the words of the call."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

from hzlib.config.base import Section
from hzlib.errors import HzlibError
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import listed, quoted, suggestion

Settings = TypeVar("Settings", bound=Section)
PathLike = str | os.PathLike[str]


def settings_of(section: type[Settings], **values: Any) -> Settings:
    known = section.model_fields
    for name in values.keys() - known.keys():
        raise HzlibError(
            f"unknown argument {name!r}.{suggestion(name, known)} Choose from {listed(known)}."
        )
    try:
        return section(**{name: _plain(value) for name, value in values.items()})
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise HzlibError(f"{first['loc'][0]}: {problem}, not {quoted(first['input'])}.") from None


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def whole(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise HzlibError(f"{name}: give a whole number of at least {least}, not {quoted(value)}.")
    return int(value)


def sites_of(system: Hamiltonian, sites: Any) -> list[int]:
    if not isinstance(sites, Iterable) or isinstance(sites, str):
        raise HzlibError(f"sites: give a list of sites, such as [0, 1], not {quoted(sites)}.")
    chosen = [whole("sites", site) for site in sites]
    if max(chosen, default=0) >= system.n_sites or len(set(chosen)) < len(chosen):
        raise HzlibError(
            f"sites: list each once, counting from 0 to {system.n_sites - 1}, not {quoted(chosen)}."
        )
    return chosen


def path_of(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise HzlibError(f"{name}: give a path, not {quoted(value)}.")
    return Path(value).expanduser()


def expect(name: str, value: Any, kind: type, maker: str) -> None:
    if not isinstance(value, kind):
        raise HzlibError(f"{name}: give what hzlib.{maker} returns, not {quoted(value)}.")
