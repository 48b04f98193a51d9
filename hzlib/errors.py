"""The errors that users see."""

import errno
from typing import Self


class HzlibError(Exception):
    """Bad input or an impossible request. The message names the place and the remedy."""


class WriteError(HzlibError, OSError):
    """A file could not be written. What was there before is untouched."""

    @classmethod
    def of(cls, place: object, error: OSError) -> Self:
        return cls(error.errno, error.strerror or str(error), str(place))

    def __str__(self) -> str:
        full = self.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Put that right, or choose another place"
        return f"{self.filename}: cannot write there ({self.strerror}). {remedy}, and run again."
