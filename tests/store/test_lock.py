import subprocess
import sys
import threading

import pytest

from hzlib.errors import HzlibError
from hzlib.store.lock import exclusive

HOLD = """
import pathlib, sys
from hzlib.store.lock import exclusive
with exclusive(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_lock_keeps_others_out_until_its_holder_dies(tmp_path):
    entered = threading.Event()

    def enter():
        with exclusive(tmp_path):
            entered.set()

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        in_use = pytest.raises(HzlibError, match=f"in use by process {holder.pid}")
        with in_use, exclusive(tmp_path, wait=False):
            pass
        threading.Thread(target=enter, daemon=True).start()
        assert not entered.wait(0.2)
        holder.kill()
    assert entered.wait(10)
