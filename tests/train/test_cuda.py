"""What can be known of the programs on a GPU, on a machine that has none."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def programs():
    command = [sys.executable, "-m", "tests.train.lowering"]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def test_every_jitted_kernel_lowers_for_cuda(programs):
    asking = re.compile(r"jax\.jit[(,\n]|\bcompiled\(")
    files = {
        str(path.relative_to(ROOT / "hzlib"))
        for path in (ROOT / "hzlib").rglob("*.py")
        if asking.search(path.read_text())
    }
    assert {place.partition(":")[0] for place in programs["lowered"]} == files - {
        "model/compilation.py"
    }
    assert sorted(programs["lowered"]) == sorted(programs["made"])


def test_no_product_is_left_to_a_gpus_tf32(programs):
    assert programs["lowered"] and programs["rounded"] == []
