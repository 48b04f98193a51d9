"""An energy in its two parts."""

from typing import Any, Generic, NamedTuple, TypeVar

Value = TypeVar("Value", bound=Any)


class Energy(NamedTuple, Generic[Value]):
    """The couplings' and the fields' shares of an energy. The offset is in neither."""

    exchange: Value
    field: Value

    @property
    def total(self) -> Value:
        return self.exchange + self.field
