"""Statements such as `# offset: 10` in the comments and titles of a file of rows.

A format with keys has no need of them, so there a comment is only a comment.
"""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hzlib.config.systems import ReadOptions
from hzlib.systems import limits
from hzlib.systems.formats import extent, unknown, values
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, listed, plain, quoted, within

_COMMENT = re.compile(r"(?:(?<![^\s,;|])[#!%]|(?<!\S)//).*")
_NAME = re.compile(
    r"(?:^|[,;(]|\s(?=[^\s=]+\s*=))\s*+"
    r"(-?2?[^\W\d][\w'’ /-]{0,40}?(?:[(\[][^][()]{1,12}[)\]])?)\s*(?!(?<=\d):\d)[:=]+>?"
)
_NO_SIGN = re.compile(r"([^\W\d][\w-]*?)(?:[\s,;]+|-(?=\d))(.+)")
_IN_PROSE = re.compile(
    r"(?i)\b(spin)s?[- ](?:is )?([0-9](?:/2)?\b.*)|\b(offset) (?:is |of )?([-+\u2212]?\.?[0-9].*)"
)
# In a sentence such as `fitted at T = 2 K`, only these words make a directive.
_TELLING = re.compile(
    r"(?i).*\b(offset|constant|shift|scaled?|(pre)?factor|spins?|field|units?|convention|[shbgd]$).*"
)
_FORMULA = re.compile(r"(?:[-\u2212\u2013]|\+?\s*\d).*(?:[Σ∑σ]|sum|S).*")
_ALWAYS = {"convention", "units", "unit", "vartype", "periodic", "boundary", "size", "cluster"}
_SITES = {"n", "nsites", "sites", "nspins", "nodes", "vertices", "qubits", "nqubits", "numqubits"}
_BONDS = {"m", "bonds", "nbonds", "edges", "rows"}
_OFFSET = {"offset", "constant"}


class Directive(NamedTuple):
    name: str
    value: str
    place: str


def directives_in(text: str, first_row: int, header: int = 0) -> list[Directive]:
    """Those that could change H, in every comment, and in the titles above the line `first_row`."""
    found: dict[tuple[str, str], Directive] = {}
    for number, remark in _remarks(text, first_row):
        for name, value in _statements(remark) if number != header else ():
            found.setdefault((name, value), Directive(name, value, f"line {number}"))
        limits.check(len(found), limits.SWEEP_POINTS, "different directives in comments")
    return list(found.values())


def _remarks(text: str, first_row: int) -> Iterator[tuple[int, str]]:
    start = 0
    for number in range(1, first_row):
        end = text.find("\n", start) % (len(text) + 1)
        yield number, text[start:end]
        start = end + 1
    number, seen = first_row, set()
    if any(mark in text for mark in ("#", "!", "%", "//")):
        for match in _COMMENT.finditer(text, start):
            number, start = number + text.count("\n", start, match.start()), match.start()
            if match[0] not in seen:
                seen.add(match[0])
                yield number, match[0]


def _statements(remark: str) -> Iterator[tuple[str, str]]:
    """`name: value` or `name = value`, several to a line; a known name may lack the sign."""
    remark = remark[:500].replace('"', "").lstrip("#!%/*|;, \t").rstrip(",;| \t")
    marks = list(_NAME.finditer(remark))
    if marks and unknown.is_descriptive(marks[0][1]):
        marks = [mark for mark in marks if _TELLING.fullmatch(mark[1]) and mark is not marks[0]]
    pairs = [
        (mark[1], remark[mark.end() : after.start() if after else None])
        for mark, after in itertools.zip_longest(marks, marks[1:])
    ]
    bare = None if marks else _NO_SIGN.fullmatch(remark)
    if bare and unknown.is_physical(bare[1]) and _is_value(bare[2]):
        pairs = [(bare[1], bare[2])]
    elif not marks and (prose := _IN_PROSE.search(remark)):
        pairs = [(prose[1] or prose[3], prose[2] or prose[4])]
    for name, value in pairs:
        value = value.strip(" \t,;").removesuffix(".")
        value = value.removesuffix(")") if value.count(")") > value.count("(") else value
        is_formula = plain(name) in ("h", "hamiltonian") and _FORMULA.fullmatch(value)
        # Prose may follow, as in `S = 1 Haldane chain`.
        starts_so = unknown.is_physical(name) and _is_value(value.partition(" ")[0])
        counts = _is_value(value) or is_formula or starts_so or value and plain(name) in _ALWAYS
        is_sentence = len(name.split()) > 2 and not _TELLING.fullmatch(name)
        if counts and not is_sentence and not unknown.is_descriptive(name):
            yield "formula" if is_formula else name.strip(), value


def _is_value(text: str) -> bool:
    is_word = plain(text) in ("true", "false", "textbook", "spin", "binary", "k")
    return is_word or unknown.is_quantity(text) or unknown.is_physical_word(text)


class Stated:
    """A file's directives: `keys` has those that its reader applies, and the rest are refused."""

    def __init__(
        self, found: list[Directive], applied: Mapping[str, str], options: ReadOptions
    ) -> None:
        """`applied` gives the proper name of each that the reader takes, by its plain spelling."""
        self.keys: dict[str, str] = {}
        self.places: dict[str, str] = {}
        self._options, self._rest = options, []
        self._known = sorted(set(applied.values()))
        for name, value, place in found:
            key = applied.get(plain(name))
            if unknown.is_ignored(name, options) or self._says_nothing_new(name, value):
                continue
            if key is None:
                self._rest.append(Directive(name, value, place))
            elif extent.words(self.keys.setdefault(key, value)) != extent.words(value):
                raise BadInput(f"{self.places[key]} gives another {key}. Keep one of them.", place)
            else:
                self.places.setdefault(key, place)

    def _says_nothing_new(self, name: str, value: str) -> bool:
        """A title may speak of the spin, if that is ½ or given by `--spin`."""
        first, _, prose = value.partition(" ")
        spin = values.as_number(first) if plain(name) in ("s", "spin") and prose else None
        return spin is not None and spin == values.as_number(self._options.spin or "1/2")

    def check(self, n_sites: int) -> None:
        """After reading: refuse what was not applied. A count that is right changes nothing."""
        for name, value, place in self._rest:
            count = values.as_number(value.partition(" ")[0])
            if plain(name) in _BONDS or plain(name) in _SITES and count == n_sites:
                continue
            remedy = f"Here a comment can give {listed(self._known, 20)}."
            if name == "formula":
                if self._options.convention or "convention" in self.keys:
                    continue
                remedy = f"To have {quoted(value)} applied, give its --convention, such as -2J."
            elif plain(name) in _SITES:
                remedy = f"The rows name {n_sites} sites; is the file cut short?"
            with within(place):
                raise unknown.refusal(name, "directive", remedy)

    def with_offset(self, system: Hamiltonian) -> Hamiltonian:
        """For a reader that applies nothing but `OFFSET`."""
        self.check(system.n_sites)
        if "offset" not in self.keys:
            return system
        with within(self.places["offset"]):
            offset = values.number(self.keys["offset"])
        return dataclasses.replace(
            system,
            offset=system.offset + offset,
            cut_offset=None if system.cut_offset is None else system.cut_offset + offset,
            conventions=(*system.conventions, f"a comment adds the offset {offset:.10g}"),
        )


OFFSET = dict.fromkeys(_OFFSET, "offset")
