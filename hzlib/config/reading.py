"""From config files to a Campaign, with errors that name the file, the line and the key."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from hzlib.config.campaign import Campaign
from hzlib.config.experiments import EXPERIMENTS
from hzlib.errors import HzlibError
from hzlib.systems.names import suggestion

Key = tuple[str, ...]
LISTS = (
    ("systems",),
    ("pool", "include"),
    ("pool", "families"),
    ("cluster", "cpu_only"),
    ("train", "family", "refine"),
)
# YAML 1.1 reads 1e3 as text.
EXPONENT = re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+")


def read_campaign(
    defaults: Path, overrides: Mapping[str, Any] | None = None, files: Sequence[Path] = ()
) -> Campaign:
    """The campaign in `defaults`, with only the keys that `overrides` names replaced.

    `files` are where the overrides were read from; they give the errors their line numbers.
    """
    places = {key: place for file in (defaults, *files) for key, place in _places(file).items()}
    settings: dict[str, Any] = {}
    for layer in yaml.safe_load(defaults.read_bytes()), overrides or {}:
        _override(settings, layer, ())
    try:
        campaign = Campaign.model_validate(settings)
    except ValidationError as error:
        # A bad item also makes its list too short, and fails once for each type that it could be.
        problems = {_key(problem): problem for problem in reversed(error.errors())}
        lines = [_explain(problem, places) for problem in reversed(problems.values())]
        raise HzlibError("\n".join(lines)) from None
    _refuse_truth_values(settings, campaign, places, ())
    return campaign


def names_steps(overrides: Mapping[str, Any]) -> bool:
    given: dict[str, Any] = {}
    _override(given, overrides, ())
    return "steps" in given.get("train", {})


def asks_for_training(defaults: Path, overrides: Mapping[str, Any]) -> bool:
    """False if the overrides name systems of their own, and nothing of the general model."""
    given: dict[str, Any] = {}
    _override(given, overrides, ())
    shipped = yaml.safe_load(defaults.read_bytes()).get("systems")
    own_systems = given.get("systems", shipped) != shipped
    if isinstance(given.get("train"), dict):
        given["train"].pop("family", None)
    return not own_systems or any(given.get(name) for name in ("pool", "burn_in", "train"))


def all_keys(section: type[BaseModel] = Campaign, parent: Key = ()) -> Iterator[Key]:
    """Every key of the settings, sections included."""
    for name, field in section.model_fields.items():
        yield (*parent, name)
        if isinstance(field.default, BaseModel):
            yield from all_keys(type(field.default), (*parent, name))


def _override(settings: dict[str, Any], layer: Mapping[str, Any], parent: Key) -> None:
    for written, value in layer.items():
        name, _, rest = str(written).partition(".")
        key = (*parent, name)
        if rest:
            value = {rest: value}
        if key in LISTS:
            empty: list[Any] | None = None if name == "families" else []
            single = isinstance(value, str | Mapping)
            settings[name] = [value] if single else empty if value is None else value
        elif isinstance(value, Mapping):
            if not isinstance(settings.get(name), dict):
                settings[name] = {}
            _override(settings[name], value, key)
        elif value is None and name in EXPERIMENTS and not parent:
            settings.setdefault(name, {})  # naming it asks for it
        elif value is None and any(other[:-1] == key for other in all_keys()):
            continue  # a section whose keys are all commented out
        elif isinstance(value, str) and parent and EXPONENT.fullmatch(value):
            settings[name] = float(value)
        else:
            settings[name] = value


def _refuse_truth_values(given: Any, taken: Any, places: Mapping[Key, str], key: Key) -> None:
    """Pydantic would take `steps: yes` for one step."""
    if isinstance(taken, BaseModel):
        for name, value in given.items():
            _refuse_truth_values(value, getattr(taken, name), places, (*key, name))
    elif isinstance(given, bool) and not isinstance(taken, bool):
        raise HzlibError(
            f"{places.get(key, 'config')}: `{'.'.join(key)}` cannot be {given}. Give a number."
        )


def _places(file: Path) -> dict[Key, str]:
    """Where each key of a file stands. A repeated key is refused: YAML would keep only the last."""
    places: dict[Key, str] = {}

    def visit(node: yaml.Node | None, parent: Key) -> None:
        if not isinstance(node, yaml.MappingNode):
            return
        for name, value in node.value:
            key = (*parent, *str(name.value).split("."))
            place = f"{file}, line {name.start_mark.line + 1}"
            if key in places and name.value != "<<":
                raise HzlibError(
                    f"{place}: `{'.'.join(key)}` is already set ({places[key]}). Join the two."
                )
            places[key] = place
            visit(value, key)

    try:
        visit(yaml.compose(file.read_bytes(), yaml.SafeLoader), ())
    except (OSError, yaml.YAMLError):
        return {}  # Snakemake has read it, as JSON perhaps; only the line numbers are lost.
    return places


def _key(problem: Mapping[str, Any]) -> Key:
    location = tuple(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return location
    known = set(all_keys())
    return max((location[:n] for n in range(4) if location[:n] in known), key=len, default=())


def _explain(problem: Mapping[str, Any], places: Mapping[Key, str]) -> str:
    key = _key(problem)
    name = ".".join(key)
    place = places.get(key, "config")
    if problem["type"] == "extra_forbidden":
        return f"{place}: `{name}` is not a setting.{_nearest(key)}"
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"]).removesuffix(".")
        return f"{place}: `{name}`: {message}." if key else f"{place}: {message}."
    if problem["type"] == "model_type":
        return f"{place}: `{name}` is a section. Put its keys on indented lines below it."
    expected = problem["msg"].replace("Input should", "It should").replace("tuple", "list")
    return f"{place}: `{name}` cannot be {problem['input']!r}. {expected}."


def _nearest(key: Key) -> str:
    """Suggest a near miss in the same section, else the same name elsewhere, else all there is."""
    known = list(all_keys())
    siblings = [other[-1] for other in known if other[:-1] == key[:-1]]
    namesakes = [f"`{'.'.join(other)}`" for other in known if other[-1] == key[-1]]
    return suggestion(key[-1], siblings) or (
        f" Did you mean {' or '.join(namesakes)}?"
        if namesakes
        else f" The keys here are {', '.join(siblings)}."
    )
