"""Warnings by their kind, each with what it means for the results and the settings that mend it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from hzlib.config.base import Section
from hzlib.config.evaluation import EvaluateSettings
from hzlib.config.experiments import DynamicsSettings, MagnetisationSettings, ThermalSettings
from hzlib.config.refinement import FinetuneSettings

_NUMBER = re.compile(r"[-+]?\d[\d.]*(e[-+]?\d+)?")
_SECTIONS: dict[str, type[Section]] = {
    "finetune": FinetuneSettings,
    "evaluate": EvaluateSettings,
    "magnetisation": MagnetisationSettings,
    "thermal": ThermalSettings,
    "dynamics": DynamicsSettings,
}
_FAILED = "What is missing of its results could not be computed. The others are not affected."
# The first pattern that a warning matches gives its meaning, and settings that it may not name.
_KINDS = (
    (
        r"Not converged.*(confirmed|budgets)",
        "The energy is an upper bound. It has stopped falling, but may be a local minimum.",
        ("seconds",),
    ),
    (
        r"Not converged.*memory",
        "The energy is an upper bound that a larger χ would lower. Give the job more memory: "
        "on a cluster, cluster.finetune.memory_mb.",
        (),
    ),
    (
        r"Not converged",
        "The energy may still fall, and observables are less accurate than the energy.",
        (),
    ),
    (r"more samples", "Only the sampled columns are in doubt.", ("samples",)),
    (r"(is|are) withheld", "No number is given, since it could mislead.", ()),
)


def grouped_warnings(
    rows: Sequence[Mapping[str, Any]], settings: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """One entry for the warnings that differ only in their numbers; failures come first.

    `places` has each row's own wording, as an index into its warnings.
    """
    groups: dict[str, dict[str, Any]] = {}
    for index, row in enumerate(rows):
        for place, text in enumerate(row.get("warnings") or ()):
            failed = text == row.get("error")
            kind = _NUMBER.sub("#", text.replace(row["tag"], "") if failed else text)
            if kind not in groups:
                sections = [row["experiment"]] if "experiment" in row else ["finetune", "evaluate"]
                advice = _FAILED if failed else _advice(text, sections, settings)
                groups[kind] = {"text": text, "failed": failed, "advice": advice}
                groups[kind] |= {"varies": False, "rows": [], "places": []}
            group = groups[kind]
            group["varies"] |= text != group["text"]
            if index not in group["rows"][-1:]:
                group["rows"].append(index)
                group["places"].append(place)
    return sorted(groups.values(), key=lambda group: (not group["failed"], -len(group["rows"])))


def _advice(warning: str, sections: Sequence[str], settings: Mapping[str, Any]) -> str:
    meaning, implied = next(
        ((meaning, names) for pattern, meaning, names in _KINDS if re.search(pattern, warning)),
        ("", ()),
    )
    # A name in "`renyi2` is withheld" is a column's, though a setting shares it.
    names = dict.fromkeys([*re.findall(r"`(\w+)`(?! is withheld)", warning), *implied])
    changes = [
        _setting(section, name, (settings.get(section) or {}).get(name))
        for name in names
        for section in sections
        if section in _SECTIONS and name in _SECTIONS[section].model_fields
    ]
    return " ".join([meaning, *changes]).strip()


def _setting(section: str, name: str, value: Any) -> str:
    description = _SECTIONS[section].model_fields[name].description
    now = f" It was {value:g}." if type(value) in (int, float) else ""
    return f"To change: {section}.{name}, or --{name.replace('_', '-')} ({description}).{now}"
