import contextlib
import os
import pty
import subprocess
import sys

SCRIPT = """
import logging, pathlib, sys, time
from hzlib import progress
from hzlib.progress import start_logging
progress._SECONDS_BEFORE_A_BAR = progress._SECONDS_BETWEEN_LINES = 0
list(progress.counted(range(3), "unasked", 3))
start_logging(pathlib.Path(sys.argv[1]))
for item in progress.counted(range(3), "work", 3):
    logging.getLogger("hzlib.stage").info("tag \\x1b[2J of %d", item)
progress._SECONDS_BETWEEN_BEATS = 0.05
with progress.heartbeat("long"):
    while "long: at work" not in pathlib.Path(sys.argv[1]).read_text():
        time.sleep(0.01)
"""


def test_without_a_terminal_progress_is_plain_lines(tmp_path):
    command = [sys.executable, "-c", SCRIPT, tmp_path / "log"]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=120).stderr
    assert b"work: 2 of 3, about" in shown and b"unasked" not in shown
    assert b"\r" not in shown and b"\x1b" not in shown


def test_a_terminal_gets_a_bar_while_the_log_gets_lines(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", SCRIPT, tmp_path / "log"]
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(command, stderr=theirs, env=environment, check=True, timeout=120)
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    assert b"work:  67%|" in shown and b"\r\x1b[Klong: at work for" in shown
    assert b"2 of 3" not in shown and b"unasked" not in shown
    assert b"\r\x1b[Ktag \\x1b[2J of 1" in shown
    assert "work: 2 of 3" in (tmp_path / "log").read_text()
