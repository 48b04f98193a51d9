"""Operators to measure: a mapping from names to lists of `terms` rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hzlib.systems.formats import documents, files
from hzlib.systems.names import BadInput, quoted, within
from hzlib.systems.terms import read_terms, term_rows

_ANY_SITE = 2**62


def named_operators(source: Path | Any) -> dict[str, list[list[Any]]]:
    """From a JSON or YAML file, or from the mapping itself. The rows come back as JSON values."""
    if isinstance(source, Path):
        with within(str(source)):
            found = documents.read_documents(files.decode(files.read_bytes(source)))
            return named_operators(found[0][1] if len(found) == 1 else [*dict(found).values()])
    if source is None:
        return {}
    if not isinstance(source, Mapping):
        raise BadInput(
            f"`measure` needs a name for each list of rows, not {quoted(source)}. "
            'Write it as {"dimer": [[1, "dot", [0, 1]]]}.'
        )
    named = {}
    for name, rows in source.items():
        with within(quoted(name)):
            named[str(name)] = term_rows(read_terms(rows, _ANY_SITE))
    return named
