"""A lock on a folder that dies with the process holding it."""

import fcntl
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hzlib.errors import HzlibError, WriteError

log = logging.getLogger(__name__)


@contextmanager
def exclusive(folder: Path, *, wait: bool = True, quiet: bool = False) -> Iterator[None]:
    """Be the only writer of `folder`. If there is another, wait for it, or else refuse."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        opened = (folder / ".lock").open("a+b", buffering=0)
    except OSError as error:
        raise WriteError.of(folder, error) from None
    # The file is never removed: a waiting process would then lock a file that nobody else sees.
    with opened as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            busy = f"{folder} is in use by {file.read().decode().strip() or 'another process'}."
            if not wait:
                raise HzlibError(f"{busy} Let it finish or stop it, then run again.") from None
            if not quiet:
                log.warning("%s Waiting for it to end.", busy)
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError as error:
            raise HzlibError(
                f"{folder}: this file system cannot lock files ({error.strerror}), so a second "
                "writer could not be kept out. Choose another outdir, or have it mounted with "
                "locks (`flock` on Lustre)."
            ) from None
        with suppress(OSError):  # on a full disk the lock holds all the same
            file.truncate(0)
            file.write(_this_process().encode())
        yield


def _this_process() -> str:
    job = os.environ.get("SLURM_JOB_ID")
    return f"process {os.getpid()} on {socket.gethostname()}" + (
        f" (Slurm job {job})" if job else ""
    )
