"""A budget of time."""

import dataclasses
import time
from typing import Self


class OutOfTime(Exception):
    """The time ended during preparations, which leave nothing to return."""


@dataclasses.dataclass(frozen=True)
class Clock:
    """Both ends are readings of `time.monotonic`."""

    origin: float
    deadline: float

    @classmethod
    def start(cls, seconds: float, spent: float = 0.0) -> Self:
        origin = time.monotonic() - spent
        return cls(origin, origin + seconds)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.origin

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def expired(self) -> bool:
        return self.left <= 0

    def check(self) -> None:
        if self.expired():
            raise OutOfTime

    def share(self, fraction: float) -> Self:
        """A clock that runs out after this fraction of the time that is left."""
        return type(self)(self.origin, self.deadline - (1 - fraction) * max(self.left, 0))
