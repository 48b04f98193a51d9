"""What the numbers of an input multiply, as factors that turn them into ours."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hzlib.systems import units as physical
from hzlib.systems.names import BadInput, quoted, suggestion

TEXTBOOK = "numbers multiply S = σ/2 (textbook), and each pair counts once"
PAULI = "numbers multiply Pauli matrices σ = 2S: J = 4c and h = 2c"


class Convention(NamedTuple):
    """The factor on every exchange matrix, and that on each spin operator of any other term."""

    exchange: float
    operator: float
    note: str

    def check_spins(self, spins: float | np.ndarray) -> None:
        if self.operator != 1 and np.any(spins != 0.5):
            raise BadInput("Pauli matrices are for spins ½. Give the numbers that multiply S.")


def _chemists(factor: int, name: str) -> Convention:
    note = f"H = {name} S_i·S_j for each pair: all exchange, D included, is multiplied by {factor}"
    return Convention(factor, 1, note)


CONVENTIONS = {
    "textbook": Convention(1, 1, TEXTBOOK),
    "pauli": Convention(4, 2, PAULI),
    "-J": _chemists(-1, "−J"),
    "2J": _chemists(2, "2J"),
    "-2J": _chemists(-2, "−2J"),
}


def convention_of(stated: object) -> Convention:
    """By its name, in any letter case and with any kind of minus; None is the textbook's."""
    word = "".join(str("textbook" if stated is None else stated)[:100].lower().split())
    word = word.replace("\u2212", "-").replace("\u2013", "-").removeprefix("+")
    for name, convention in (CONVENTIONS | {"J": CONVENTIONS["textbook"]}).items():
        if word == name.lower():
            return convention
    raise BadInput(
        f"{quoted(stated)} is not known.{suggestion(word, CONVENTIONS)} "
        f"Choose from {', '.join(CONVENTIONS)}.",
        "convention",
    )


def zeeman(
    tesla: Float[np.ndarray, "sites 3"], g: Float[np.ndarray, "sites 3 3"], units: str
) -> tuple[Float[np.ndarray, "sites 3"], str]:
    """h with h·S = μ_B B·g·S, and a note of the factors."""
    magneton = physical.bohr_magneton(units)
    if magneton is None:
        raise BadInput(
            "a field in tesla needs energies with a unit. Give `units` (in a table, a header such "
            "as `J (meV)`) as meV, eV, K, cm-1, GHz or MHz."
        )
    is_number = (g == g[0, 0, 0] * np.eye(3)).all()
    shown = f"g = {g[0, 0, 0]:.10g}" if is_number else "the given g"
    note = f"B in tesla adds μ_B B·g·S, with μ_B = {magneton:.10g} {units}/T and {shown}"
    return magneton * (tesla[:, None] @ g)[:, 0], note
