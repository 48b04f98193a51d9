"""OpenFermion's text for a QubitOperator: `(0.5+0j) [X0 Z1] +`."""

import itertools
import re
from collections.abc import Iterator, Sequence

from hzlib.config.systems import ReadOptions
from hzlib.systems.formats import rows, unknown, values
from hzlib.systems.formats.directives import OFFSET, Stated, directives_in
from hzlib.systems.formats.paulis import Pauli, from_terms
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.names import BadInput, quoted

_FACTORS = r"\[(?:\s*+(?:[xyzi]\d++|\d++\^?))*+\s*+\]"
_FIRST_TERM = re.compile(rf"([-+\u2212\d.,()dej*\s]*+|\S++\s++)({_FACTORS})", re.IGNORECASE)
_TERM = re.compile(r"([^\[\]]*+)\[([^\[\]]*+)\]")
_FACTOR = re.compile(r"([XYZI])([0-9]{1,18})")
_NOTE = "OpenFermion text: X0 acts on site 0"


def first_term(head: Sequence[rows.Line]) -> rows.Line | None:
    """The line where the terms start, below any title."""
    for line in head:
        if "[" in line.text and not line.is_comment and (match := _FIRST_TERM.match(line.text)):
            coefficient, factors = match[1].strip(), match[2].lower()
            # `[]` alone is JSON, `key: []` is YAML, and `Table1 [3]` is a title.
            is_constant = re.search(r"\d", coefficient) and not re.search(r"\d", factors)
            if (is_constant or re.search(r"[xyz^]", factors)) and not coefficient.endswith(":"):
                return line
    return None


def read_openfermion(
    text: str, first: rows.Line, options: ReadOptions, n_sites: int | None = None
) -> Hamiltonian:
    unknown.refuse_model_options(options, "Pauli strings")
    above = text.split("\n", first.number - 1)
    for number, line in enumerate(above[:-1], 1):
        if re.match(r"[^#]*\]\s*\+\s*$", line):
            raise BadInput("this is not a term such as `0.5 [X0 Z1] +`.", f"line {number}")
    body = re.sub(r"#.*", "", above[-1]).rstrip()

    def line_at(position: int) -> str:
        return rows.Line(first.number + body.count("\n", 0, position), "").place

    def place(index: int) -> str:
        match = next(itertools.islice(_matches(body), index, None), None)
        if match is None:
            end = max((match.end() for match in _matches(body)), default=0)
            return line_at(len(body) - len(body[end:].lstrip("+ \t\n")))
        return f"{line_at(match.start(2))}, term [{quoted(match[2])[1:-1]}]"

    stated = Stated(directives_in(text, first.number), OFFSET, options)
    return stated.with_offset(from_terms(_terms(body), n_sites, place, _NOTE))


def _matches(body: str) -> Iterator[re.Match[str]]:
    """The terms, up to the first text that is none."""
    position = 0
    while match := _TERM.match(body, position):
        yield match
        position = match.end()


def _terms(body: str) -> Iterator[Pauli]:
    end = 0
    for match in _matches(body):
        factors = []
        for word in match[2].upper().split():
            factor = _FACTOR.fullmatch(word)
            if factor is None:
                fermionic = re.fullmatch(r"\d+\^?", word)
                raise BadInput(
                    "this is a fermionic operator. Map it to qubits, or give an FCIDUMP."
                    if fermionic
                    else f"{quoted(word)} is not a factor such as X0, Y1 or Z2. Correct it."
                )
            if factor[1] != "I":
                factors.append((int(factor[2]), factor[1]))
        yield factors, _coefficient(match[1])
        end = match.end()
    if rest := body[end:].strip():
        raise BadInput(
            f"{quoted(rest)} is not a term such as `0.5 [X0 Z1]`. Was the file cut short?"
        )


def _coefficient(text: str) -> complex:
    text = text.strip().removeprefix("+").removesuffix("*").strip()
    if text[:1] in ("-", "\u2212") and text[1:].lstrip()[:1] in ("(", ""):
        return -values.complex_number(text[1:].strip() or 1)
    return values.complex_number(text or 1)
