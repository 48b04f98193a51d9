"""The models of lattice specs, their keys, and the combinations that make no sense."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hzlib.systems.lattices import LATTICES, Lattice
from hzlib.systems.names import BadInput


class Model(NamedTuple):
    formula: str
    needs: tuple[str, ...] = ()  # at least one of these numbers
    own: tuple[str, ...] = ()  # numbers that no other model may have


_KITAEV = ("K", "Kx", "Ky", "Kz", "Gamma", "Gamma_prime")
MODELS = {
    "heisenberg": Model("J S_i·S_j"),
    "j1j2": Model("J S_i·S_j", ("J2",)),
    "dm": Model("J S_i·S_j", ("D", "Dx", "Dy", "Dz")),
    "xxz": Model("J (SˣSˣ + SʸSʸ + delta SᶻSᶻ)", ("delta",), ("delta",)),
    "xyz": Model("J (Jx SˣSˣ + Jy SʸSʸ + Jz SᶻSᶻ)", ("Jx", "Jy", "Jz"), ("Jx", "Jy", "Jz")),
    "tfi": Model("J SᶻSᶻ", ("h", "hx", "h_disorder", "B", "Bx")),
    "kitaev": Model("J S_i·S_j + K SᵃSᵃ on a bond of kind a", _KITAEV, _KITAEV),
    "jq": Model("(−J P_ij) − Σ Q P_ij P_kl with P_ij = 1/4 − S_i·S_j", ("Q",), ("Q",)),
    "rydberg": Model(
        "(Omega σˣ/2 − delta n) + Σ C6 n_i n_j / r⁶ with n = 1/2 + Sᶻ",
        ("C6",),
        ("Omega", "delta", "C6"),
    ),
}
SHELLS = {f"J{rank}": rank for rank in range(2, 21)}
NUMBERS = (
    *("J", *SHELLS, "J_rung", "J_dimer", "J_square", "Jd", "delta", "Jx", "Jy", "Jz", *_KITAEV),
    *("D", "Dx", "Dy", "Dz", "biquadratic", "chirality", "J_ring", "Q", "alpha", "dipolar"),
    *("Omega", "C6", "spacing", "cutoff", "single_ion", "E", "h", "hx", "hy", "hz"),
    *("B", "Bx", "By", "Bz", "g", "gx", "gy", "gz", "twist", "twist_x", "twist_y", "twist_z"),
    *("J_disorder", "h_disorder"),
)
FORMULAS = {
    "Gamma": "Gamma (SᵇSᶜ + SᶜSᵇ)",
    "Gamma_prime": "Gamma_prime (SᵃSᵇ + SᵇSᵃ + SᵃSᶜ + SᶜSᵃ)",
    "biquadratic": "biquadratic (S_i·S_j)²",
    "chirality": "chirality S_i·(S_j × S_k)",
    "J_ring": "J_ring (P + P⁻¹) on loops of four",
    "dipolar": "dipolar [S_i·S_j − 3 (S_i·r̂)(S_j·r̂)] / r³",
    "single_ion": "single_ion (Sᶻ)²",
    "E": "E [(Sˣ)² − (Sʸ)²]",
}
_ONLY_ON = {own.special_key: name for name, own in LATTICES.items() if own.special_key}
_ONLY_ON = {key: name for key, name in _ONLY_ON.items() if key not in SHELLS} | {"legs": "ladder"}
_RYDBERG = {"Omega", "delta", "C6", "spacing", "cutoff", "h", "hx", "hy", "hz", "h_disorder"}
_NEEDS = {
    "seed": ("J_disorder", "h_disorder"),
    "distribution": ("J_disorder", "h_disorder"),
    "cutoff": ("alpha", "dipolar", "C6"),
    "direction": ("h", "B"),
}


def field_axis(settings: Mapping[str, Any]) -> str:
    """The axis of a plain h or B."""
    return "x" if settings.get("model") == "tfi" else "z"


def check_settings(settings: Mapping[str, Any], lattice: Lattice) -> None:
    """Refuse a setting that would have no effect, and a model that lacks its numbers."""
    name = settings.get("model", "heisenberg")
    model = MODELS[name]
    for key, owner in _ONLY_ON.items():
        if key in settings and settings.get("lattice") != owner:
            raise BadInput(f"{key} belongs to the {owner} lattice. Leave it out.")
    if model.needs and not settings.keys() & model.needs:
        raise BadInput(f"the {name} model needs a value for {' or '.join(model.needs)}.")
    for other, (_, _, own) in MODELS.items():
        for key in own:
            if key in settings and key not in model.own:
                raise BadInput(f"{key} belongs to the {other} model. Set model to {other}.")
    for key, others in _NEEDS.items():
        if key in settings and not settings.keys() & others:
            raise BadInput(f"{key} has no effect without {' or '.join(others)}. Add one.")
    axis = "" if "direction" in settings else field_axis(settings)
    for short, full in ("h", "h" + axis), ("B", "B" + axis), ("D", "Dz"):
        if short != full and short in settings and full in settings:
            raise BadInput(f"here {short} means {full}. Keep one of the two.")
    if isinstance(settings.get("g"), tuple) and settings.keys() & {"gx", "gy", "gz"}:
        raise BadInput("g is a whole matrix, so gx, gy and gz have no place. Keep one of the two.")
    if name == "kitaev" and (not lattice.nearest or lattice.nearest[0].axis is None):
        raise BadInput(
            "the kitaev model needs three kinds of bond. "
            "Choose the honeycomb, triangular, kagome or cubic lattice."
        )
    if name == "rydberg":
        for key in sorted(settings.keys() & set(NUMBERS) - _RYDBERG):
            raise BadInput(f"the rydberg model has no {key}. Leave it out.")
    _check_spins(settings, name)
    _check_distances(settings)


def _check_spins(settings: Mapping[str, Any], model: str) -> None:
    if np.all(np.equal(settings.get("spin", 0.5), 0.5)):
        return
    if "D" in settings and model != "dm":
        raise BadInput(
            "with spins above ½, D is ambiguous. Write Dz (or set model to dm) for the DM term "
            "D·(S_i × S_j), or single_ion for D (Sᶻ)²."
        )
    for key in sorted(settings.keys() & {"Q", "C6", "J_ring"}):
        raise BadInput(f"{key} is defined for spins ½. For others, give a `cell` with `terms`.")


def _check_distances(settings: Mapping[str, Any]) -> None:
    for key in "spacing", "cutoff":
        if settings.get(key, 1) <= 0:
            raise BadInput(f"{key} is a distance. Give one above 0.")
    twists = [key for key in settings if key.startswith("twist")]
    if twists and (settings.keys() & {"alpha", "dipolar", "C6"}):
        raise BadInput("a twist does not go with couplings between all pairs. Leave it out.")
    if "alpha" in settings:
        for key in sorted(settings.keys() & {*SHELLS, *_ONLY_ON, "J_disorder", "Q"} - {"legs"}):
            raise BadInput(f"alpha gives J on every pair, so {key} has no place. Keep one.")
