"""The manual's examples run, and say what it says they do."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hzlib

ROOT = Path(__file__).parents[2]


def manual(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


@pytest.mark.slow
def test_the_tutorial_finds_the_ising_transition(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, names = manual("tutorial.md"), {}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    (command,) = blocks(text, "sh")
    subprocess.run(["sh", "-ec", command], env=os.environ | {"PATH": path}, check=True)
    assert (tmp_path / "ising" / "report" / "index.html").is_file()
    for code, printed in zip(blocks(text, "python"), blocks(text, "text"), strict=True):
        exec(code, names)
        assert capsys.readouterr().out == printed
    assert names["critical"] == pytest.approx(0.5, abs=0.01)


def test_the_examples_of_the_api_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results" / "train").mkdir(parents=True)
    shutil.copy(ROOT / "tests" / "samples" / "model-1.eqx", "results/train/model.eqx")
    (tmp_path / "bonds.csv").write_text("i,j,J\n0,1,1\n1,0,1\n")
    names = {}
    exec("\n".join(blocks(manual("api.md"), "python")), names)
    assert abs(names["mean"] - names["guess"].energy) < 5 * names["error"]


def test_the_manual_describes_every_public_name():
    text = manual("api.md")
    members = [name for kind in (hzlib.State, hzlib.Walkers) for name in dir(kind)]
    for name in [*hzlib.__all__, *(name for name in members if not name.startswith("_"))]:
        assert re.search(rf"`(\w+\.)?{name}[`(]", text), name
    assert all(getattr(hzlib, name).__doc__ for name in dir(hzlib))
