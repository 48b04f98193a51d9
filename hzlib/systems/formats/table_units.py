"""The units of a table's columns and directives, brought to one."""

import re
from collections.abc import Mapping
from typing import Any

from hzlib.systems import units
from hzlib.systems.formats import extent, unknown, values
from hzlib.systems.formats.components import COUPLINGS, FIELDS
from hzlib.systems.names import BadInput, listed, quoted, within

_ENERGIES = (*COUPLINGS, *FIELDS, "single_ion")
# J/k_B is in kelvin; J/h and J/hc are in the unit that follows.
_CONSTANT = re.compile(r"(?i:(k_?b?)|hc?|2(?:pi|π)[ħ]?)\s*(?:[(\[](.*)[)\]])?")
_AMOUNT = re.compile(r"(.*?[\d\])])\s*([^\W\d_].*|/cm)")


def _bare(unit: str) -> str:
    match = _CONSTANT.fullmatch(unit := unit.strip().removeprefix("in "))
    if match and (match[1] or match[2]):
        unit = match[2] or "K"
    return units.energy_unit(unit) or unit


class TableUnits:
    """Results are in the unit of the first column that has one, or else in that of `# units`."""

    def __init__(self, columns: Mapping[str, str], stated: str) -> None:
        """`columns` has the unit of each role, which may be empty."""
        self._columns = {role: _bare(unit) for role, unit in columns.items()}
        own = [unit for role, unit in self._columns.items() if role in _ENERGIES and unit]
        coupled = {self._columns[role] for role in self._columns.keys() & COUPLINGS.keys()}
        # Tesla is only a label where the couplings are in it too.
        own = [unit for unit in own if unit in coupled or not units.in_tesla(unit)]
        self._usual = _bare(stated) or (own[0] if len(set(own)) == 1 else "")
        self.unit = own[0] if own else self._usual
        self.notes: list[str] = []

    def converted(self, role: str) -> tuple[str, float]:
        """A column's role, which is B for a field in tesla, and the factor on its numbers."""
        unit = self._columns[role]
        with within(f"column {role}"):
            if unknown.is_quantity(unit) or re.match(r"[x×*]?\s*\d", unit) and unit != "1/cm":
                raise BadInput(f"the factor in {quoted(unit)} is not applied. Multiply it out.")
            if unknown.is_physical_word(unit) and not (units.joules(unit) or units.in_tesla(unit)):
                raise BadInput(f"{quoted(unit)} is not a unit. For a convention, use --convention.")
            if role[0] == "B" and not units.energy_unit(unit):
                return role, self._to_tesla(role, unit or "T")
            if role[0] == "B" or role in _ENERGIES:
                is_magnetic = role[0] in "hB" and unit != self.unit and units.in_tesla(unit)
                if is_magnetic:
                    return "B" + role[1], self._to_tesla(role, unit)
                return "h" + role[1] if role[0] == "B" else role, self._to_energy(role, unit)
        return role, 1.0

    def _to_tesla(self, name: str, unit: str) -> float:
        factor = units.in_tesla(unit)
        if factor is None:
            raise BadInput(f"{quoted(unit)} is not a unit of field. Use T, mT, Oe or kOe.")
        self.notes += [f"{name} is in {unit}, and is multiplied by {factor:g} for tesla"] * (
            factor != 1
        )
        return factor

    def _to_energy(self, name: str, unit: str) -> float:
        unit = unit or self._usual
        if unit == self.unit:
            return 1.0
        if not unit:
            raise BadInput("this has no unit, and the other columns differ in theirs. Give it one.")
        size, target = units.joules(unit), units.joules(self.unit)
        if not (size and target):
            raise BadInput(
                f"{quoted(unit)} cannot be converted to {self.unit[:60] or 'no unit'}. "
                f"Give every energy a unit from {listed(units.ENERGIES, 20)}, or all the same one."
            )
        self.notes.append(
            f"{name} is in {unit}, and is multiplied by {size / target:.10g} for {self.unit}"
        )
        return size / target

    def statement(self, key: str, text: str) -> tuple[str, Any]:
        """A directive's key and value, from text such as `5 T`, `0.1 meV` or `0, 0, 1`."""
        if key not in ("offset", "field", "single_ion", "B", "g"):
            return key, text
        amount = None if values.as_number(text) is not None else _AMOUNT.fullmatch(text)
        digits, unit = (amount[1], _bare(amount[2])) if amount else (text, "")
        # A comma with no space after it is a decimal mark.
        words = (
            [digits.replace(",", ".")]
            if re.fullmatch(r"[^,]+,\d+", digits)
            else extent.words(digits)
        )
        if key == "g" and unit:
            values.number(text)
        if key in ("field", "B") and unit != self.unit and units.in_tesla(unit):
            key, factor = "B", self._to_tesla(key, unit)
        elif key == "g" or key == "B" and not unit:
            factor = 1.0
        else:
            key, factor = "field" if key == "B" else key, self._to_energy(key, unit or self.unit)
        numbers = [factor * values.number(word) for word in words]
        if key == "g" and len(numbers) == 3:
            return key, [[g * (a == b) for b in range(3)] for a, g in enumerate(numbers)]
        return key, numbers[0] if len(numbers) == 1 else [numbers]
