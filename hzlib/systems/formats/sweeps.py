"""Couplings that a file only names, and sweeps over them and over a cell's size."""

import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.formats import extent, values
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, quoted, suggestion, within

UNNAMED = "?"
"""The `sweep` of systems that wait for their file's name."""

_NAMED = re.compile(r"([-+]?)(?:([^*]+)\*)?\s*([^\W\d][\w'′]*)")


def coupling_values(options: ReadOptions) -> dict[str, list[float]]:
    """From NAME=VALUE, where VALUE may be a list or a range."""
    found: dict[str, list[float]] = {}
    for item in options.coupling or ():
        for part in re.split(r"[,\s]+(?=[^,=\s]+\s*=)", item.strip()):
            name, equals, value = map(str.strip, part.partition("="))
            with within(f"--coupling {part[:60]}"):
                if not equals or name in found:
                    raise BadInput("write NAME=VALUE, once for each name.")
                expanded = extent.words(values.expanded(value)) or [value]
                found[name] = [values.number(word) for word in expanded]
    return found


class Named:
    """Puts the values of `--coupling` in the place of names such as J1, -J1 or 0.5*J1."""

    def __init__(self, options: ReadOptions) -> None:
        self.values = {name: own[0] for name, own in coupling_values(options).items()}
        self._used: set[str] = set()

    def __call__(self, value: Any) -> Any:
        """A name's number; lists are searched, and all else stays as it is."""
        if not self.values:
            return value
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        match = isinstance(value, str) and _NAMED.fullmatch(value.strip().replace("\u2212", "-"))
        if not match or match[3] not in self.values:
            return value
        self._used.add(match[3])
        return float(match[1] + "1") * values.number(match[2] or 1) * self.values[match[3]]

    def notes(self, known: Iterable[str] = ()) -> list[str]:
        """After the last name: what was put in. A value that has no place is refused."""
        for name in self.values.keys() - self._used:
            hint = suggestion(name, [*known, *self._used]) or " Check its spelling."
            raise BadInput(f"no coupling here is named {quoted(name)}.{hint}", "coupling")
        given = listed([f"{name} = {value:.10g}" for name, value in self.values.items()], 30)
        return [f"named couplings: {given}"] * bool(given)


def swept(
    read: Callable[[ReadOptions], Iterable[Hamiltonian]], options: ReadOptions, axes: int = 0
) -> Iterator[Hamiltonian]:
    """`read` for each combination of the couplings and sizes that the options list.

    Unless the cell is known to have one axis, 4,6 is one size and 4x4,6x6 are two.
    """
    couplings = coupling_values(options)
    with within("size"):
        expanded = values.expanded(options.size)
    sizes = [f"{word:g}" if isinstance(word, float) else word for word in extent.words(expanded)]
    if expanded is options.size and axes != 1 and not re.search("[xX×]", options.size or ""):
        sizes = [options.size]
    choices: list[list[Any]] = [sizes, *couplings.values()]
    varied = [name for name, own in zip(["size", *couplings], choices, strict=True) if len(own) > 1]
    if not varied:
        yield from read(options)
        return
    limits.check(math.prod(map(len, choices)), limits.SWEEP_POINTS, "points in a sweep")
    for size, *numbers in itertools.product(*choices):
        point = dict(zip(couplings, numbers, strict=True))
        given = {"size": size, "coupling": [f"{name}={own!r}" for name, own in point.items()]}
        point["size"] = int(size) if str(size).isdecimal() else size
        parameters = {name: point[name] for name in varied}
        for system in read(options.model_copy(update=given)):
            yield dataclasses.replace(
                system,
                tag=system.tag and with_values(system.tag, parameters),
                parameters={**system.parameters, **parameters},
                sweep=system.sweep or system.tag or UNNAMED,
                reference=None,
            )


def with_values(name: str, settings: Mapping[str, Any], but: str = "") -> str:
    words = (
        f"{key}={item:.12g}" if isinstance(item, float) else f"{key}={item}"
        for key, item in settings.items()
        if key != but
    )
    return "_".join([name, *words])
