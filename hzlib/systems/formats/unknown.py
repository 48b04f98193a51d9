"""What a reader does not know is refused, unless it cannot change the Hamiltonian."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, Self

from hzlib.config.systems import ReadOptions
from hzlib.systems import units
from hzlib.systems.formats import values
from hzlib.systems.names import BadInput, plain, quoted

# Names that only describe a system, whatever they hold. HamiltonZero's come first.
_DESCRIPTIVE = re.compile(
    r"mu|.*fwl2|.*class|(sub)?category|family|persystem|nmax"
    r"|metadata|tag|name|title|labels?|id|index|version|.*seed|instance|sample|run|batch"
    r"|(note|remark|comment|author|citation|source|keyword)s?|description|caption|licen[cs]e"
    r"|doi|arxiv|url|journal|paper|page|volume|table|figure|file(name)?|generator|program"
    r"|date|time|timestamp|year|(created|generated|exported|modified|updated|saved)(at|on|by)?"
    r"|material|compound|molecule|formula|references?|ref|best.*|optimum|expected.*"
    r"|(ground(state)?|gs|exact|reference|hf|scf|fci|ccsd|casci)energy"
)
# Names under which even text is about H.
_PHYSICAL = re.compile(
    r"[jdhbkg][xyz0-9']{0,3}|j(ij|perp|par|pm)|dmi?[xyz]?|delta|gamma|s[ij]?|spins?|.*field|.*offset"
    r"|const(ant)?|shift|scale|(pre)?factor|sign|.*units?|convention|normali[sz](ed|ation)"
    r"|couplings?|interactions?|exchange|hamiltonian|terms?|operators?|op|.*anisotropy|singleion"
    r"|periodic|[po]?bc|boundar(y|ies)(conditions?)?|twist|size|cluster|cell|vartype|axis"
)
# Text that is about H under any name.
_PHYSICAL_WORD = re.compile(
    r"periodic|antiperiodic|pbc|pauli|sigma|[-+\u2212]?2j|[-\u2212]j|ising|xxz|xyz|[xyz]{2}"
    r"|(s[xyz]){2}|kitaev.?|biquadratic|dmi?|tesla"
)
_QUANTITY = re.compile(
    r"(?:[-+\u2212]\s*)?[.,]?\d[\d.,/]*(?:[eEdD][-+\u2212]?\d+)?(?:\(\d+\))?(.*)"
)


class Anchored(str):
    """A YAML key whose value is there to be used elsewhere, through an alias."""

    def __str__(self) -> Self:
        return self


def is_ignored(name: object, options: ReadOptions) -> bool:
    """Whether `--ignore` lists the name; one that has a unit may be listed without it."""
    spellings = {plain(name), plain(re.split(r"[(\[/]", str(name))[0])}
    given = (word for item in options.ignore or () for word in (item, *item.split(",")))
    return any(plain(word) in spellings for word in given)


def kept(mapping: Mapping[Any, Any], options: ReadOptions) -> Mapping[Any, Any]:
    """The mapping without the keys that `--ignore` lists."""
    if not options.ignore:
        return mapping
    return {key: value for key, value in mapping.items() if not is_ignored(key, options)}


def is_descriptive(name: object) -> bool:
    return isinstance(name, Anchored) or bool(_DESCRIPTIVE.fullmatch(plain(name)))


def is_physical(name: object) -> bool:
    return bool(_PHYSICAL.fullmatch(plain(name)))


def is_quantity(text: str) -> bool:
    """Whether the text is a number, with or without a unit, or a list of numbers."""
    match = _QUANTITY.fullmatch(text.strip(" \t[](){}\"'")[:100])
    rest = match[1].strip() if match else "no"
    is_unit = units.energy_unit(rest) or units.in_tesla(rest) or rest in ("%", "j", "J", "pi", "π")
    return bool(is_unit or re.fullmatch(r"[-+\u2212\d.,;/eEj\s\[\]]*", rest)) and not _is_date(text)


def _is_date(text: str) -> bool:
    return bool(re.match(r"\s*\d{1,4}([-/.])\d\d?\1\d\d", text))


def is_physical_word(text: str) -> bool:
    word = text.strip().lower()
    return bool(_PHYSICAL_WORD.fullmatch(word) or len(word) > 2 and units.energy_unit(word))


def could_matter(name: object, value: Any) -> bool:
    """Whether this, if it were understood, might change H: all but remarks and descriptions."""
    if value is None or is_descriptive(name):
        return False
    if isinstance(value, Mapping):
        return any(could_matter(key, item) for key, item in value.items())
    if values.is_list(value):
        return any(could_matter(name, item) for item in value)
    if not isinstance(value, str):
        return True
    return bool(value) and (is_physical(name) or is_quantity(value) or is_physical_word(value))


def refusal(name: object, kind: str, remedy: str) -> BadInput:
    """`remedy` says how to have it applied."""
    return BadInput(
        f"the {kind} {quoted(str(name))} is not read, and it could change the Hamiltonian. "
        f"{remedy} If it is no part of H, pass --ignore {shlex.quote(str(name)[:60])} (in a "
        "config: `ignore`)."
    )


def check_keys(
    others: Mapping[Any, Any], options: ReadOptions, remedy: str, kind: str = "key"
) -> None:
    """Refuse the first of these unknown keys that could matter."""
    for name, value in kept(others, options).items():
        if could_matter(name, value):
            raise refusal(name, kind, remedy)


def refuse_options(options: ReadOptions, what: str, *names: str) -> None:
    """Refuse these options where they are given, for they would have no effect on `what`."""
    for name in names:
        given = getattr(options, name)
        if given and not (name == "spin" and values.as_number(given) == 0.5):
            raise BadInput(
                f"--{name} would have no effect on {what}. Leave it out; in a config, give it "
                "only to the entries that need it."
            )


def refuse_model_options(options: ReadOptions, what: str) -> None:
    """For a format that fixes its sites, their spins ½ and its numbers."""
    refuse_options(options, what, "spin", "size", "cluster", "periodic", "coupling")
