"""Words in messages: the place of a fault, a short quotation, the nearest known name."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from hzlib.errors import HzlibError

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60
_SHORT.maxlevel = 3


class BadInput(HzlibError):
    """BadInput(problem, *places) reads "place, place: problem", outermost place first."""

    def __str__(self) -> str:
        problem, *places = self.args
        where = ", ".join(filter(None, places))
        return f"{where}: {problem}" if where else problem


class Malformed(BadInput):
    """The text is not JSON or YAML at all."""


@contextmanager
def within(place: str) -> Iterator[None]:
    """Put `place` in front of the places of any error raised inside."""
    try:
        yield
    except HzlibError as error:
        raise BadInput(error.args[0], place, *error.args[1:]) from None


def quoted(value: object) -> str:
    """A repr that stays short whatever the input."""
    return _SHORT.repr(value)


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names with commas between them, cut off after `most`."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, with a leading space, or nothing."""
    spellings = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word[:100].lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def plain(name: object) -> str:
    """A key or a column's name without its letter case, spaces, hyphens and underscores."""
    return "".join(str(name).lower().replace("_", " ").replace("-", " ").split())
