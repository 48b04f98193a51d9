"""Physical units of energy and of magnetic field, with SciPy's constants."""

import re
import unicodedata
from functools import cache

DEFAULT_G = 2.0023

_SPELLINGS = {
    "meV": r"(?i:mev)",
    "eV": r"(?i:ev)",
    "K": r"(?i:k|kelvins?)",
    "cm-1": r"(?i:cm\^?\{?\(?-1\)?\}?|1?/cm|wavenumbers?)",
    "GHz": r"(?i:ghz)",
    "MHz": r"MHz|mhz|MHZ|Mhz",
    "μeV": r"(?i:[μu]ev)",
    "mK": r"(?i:mk)",
    "THz": r"(?i:thz)",
    "kHz": r"(?i:khz)",
    "Hz": r"(?i:hz)",
    "hartree": r"(?i:hartrees?|ha|e_?h)",
    "Ry": r"(?i:ry|rydbergs?)",
    "mRy": r"(?i:mry)",
}
ENERGIES = tuple(_SPELLINGS)
_TESLA = {"t": 1.0, "tesla": 1.0, "mt": 1e-3, "oe": 1e-4, "koe": 0.1, "g": 1e-4, "gauss": 1e-4}


def _tidied(text: str) -> str:
    """cm⁻¹ and cm−1 as cm-1."""
    normal = unicodedata.normalize("NFKC", text[:100])
    return re.sub("[\u2212\u2013]", "-", "".join(normal.split()))


def energy_unit(text: str) -> str | None:
    """The proper name of a unit of energy; None if the text is only a label."""
    tidy = _tidied(text)
    return next((name for name, words in _SPELLINGS.items() if re.fullmatch(words, tidy)), None)


def in_tesla(text: str) -> float | None:
    """The size of a unit of magnetic field; None if the text names none."""
    return _TESLA.get(_tidied(text).lower())


@cache
def _joules() -> dict[str, float]:
    from scipy import constants  # Slow to import, and most systems have no units.

    named = {name: value for name, (value, _, _) in constants.physical_constants.items()}
    e, h, rydberg = constants.e, constants.h, named["Rydberg constant times hc in J"]
    return {
        **{"eV": e, "meV": 1e-3 * e, "μeV": 1e-6 * e, "K": constants.k, "mK": 1e-3 * constants.k},
        **{"THz": 1e12 * h, "GHz": 1e9 * h, "MHz": 1e6 * h, "kHz": 1e3 * h, "Hz": h},
        **{"cm-1": 100 * h * constants.c, "Ry": rydberg, "mRy": 1e-3 * rydberg},
        **{"hartree": named["Hartree energy"], "μB T": named["Bohr magneton"]},
    }


def joules(units: str) -> float | None:
    """One of these units in joules; None if they are only a label."""
    name = energy_unit(units)
    return _joules()[name] if name else None


def kelvin(units: str) -> float | None:
    """k_B × 1 K in these units; None if they are only a label."""
    size = joules(units)
    return _joules()["K"] / size if size else None


def bohr_magneton(units: str) -> float | None:
    """μ_B × 1 T in these units; None if they are only a label."""
    size = joules(units)
    return _joules()["μB T"] / size if size else None
