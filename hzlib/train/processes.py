"""The processes of one run, which do their shares of the file work in step."""

import dataclasses
import errno
import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from hzlib.errors import HzlibError

_DONE, _FAILED = b"+", b"-"


@dataclasses.dataclass(frozen=True)
class ProcessGroup:
    """This process is number `rank` of `size`. All must make the same calls in the same order."""

    rank: int = 0
    size: int = 1

    @classmethod
    def present(cls) -> "ProcessGroup":
        """All of JAX's processes, once they have met."""
        group = cls(jax.process_index(), jax.process_count())
        # Gloo allows the first exchange only 30 s, so it must not be one that waits for a lock.
        group.each(lambda: None)
        return group

    def each(self, work: Callable[[], Any]) -> list[Any]:
        """What `work` returns in each process, as JSON. If it fails in one, it fails in all."""
        return [json.loads(text) for text in self.each_bytes(lambda: json.dumps(work()).encode())]

    def first(self, work: Callable[[], Any]) -> Any:
        """What `work` returns in process 0, which alone does it."""
        return self.each(work if self.rank == 0 else lambda: None)[0]

    def each_bytes(self, work: Callable[[], bytes]) -> list[bytes]:
        """`each`, for bytes."""
        try:
            message = _DONE + work()
        except HzlibError as error:
            message = _FAILED + str(error).encode()
        except OSError as error:
            message = _FAILED + explained(error).encode()
        messages = [message] if self.size == 1 else _exchange(message)
        for message in messages:
            if message.startswith(_FAILED):
                raise HzlibError(message[1:].decode())
        return [message[1:] for message in messages]


def explained(error: OSError) -> str:
    """A failure of the file system, with its remedy."""
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "Free some space on that disk" if is_full else "Put that right"
    return (
        f"Training cannot use its files: {error}. {remedy} and run again; it will go on from the "
        "last checkpoint."
    )


def _exchange(message: bytes) -> list[bytes]:
    lengths = process_allgather(np.int32(len(message)))
    # Powers of two, because each size of buffer is compiled.
    size = max(4096, 1 << int(lengths.max()).bit_length())
    buffers = process_allgather(np.frombuffer(message.ljust(size), np.uint8))
    return [buffer[:length].tobytes() for buffer, length in zip(buffers, lengths, strict=True)]
