"""hzlib away from its checkout. Only the dependencies are borrowed from this environment."""

import csv
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from hzlib.cli.app import main

ROOT = Path(__file__).parents[2]
SOURCES = ("pyproject.toml", "README.md", ".gitignore", "Snakefile", "environment.yml")
FOLDERS = ("hzlib", "config", "profiles", "workflow")
CHANGES = {
    "systems": ["chain:4,periodic"],
    "model": {"width": 8, "layers": 1},
    "train": {"steps": 0, "init": "random"},
}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_init_says_what_to_do_next_and_replaces_nothing(tmp_path, capsys):
    folder = tmp_path / "my study"
    for status in 0, 2:
        with pytest.raises(SystemExit) as ended:
            main(["init", str(folder)])
        assert ended.value.code == status
    shown = capsys.readouterr()
    assert f"cd '{folder}' && snakemake" in shown.out and "already has Snakefile" in shown.err


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_hzlib_solves_and_runs_a_campaign(source, tmp_path):
    clone, venv, work = (tmp_path / name for name in ("clone", "venv", "work"))
    for name in FOLDERS:
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in SOURCES:
        shutil.copy(ROOT / name, clone)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    # A path in a .pth file is not searched for more of them, so the checkout stays out of sight.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": venv}))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    if source == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=clone)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        git = "git", "-c", "user.name=test", "-c", "user.email=test@example.org"
        for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "hzlib"]:
            run(*git, *arguments, cwd=clone)
        requirement = f"git+{clone.as_uri()}"
    python, hzlib = venv / "bin" / "python", venv / "bin" / "hzlib"
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
    run(python, "-m", "pip", "install", "--no-cache-dir", *offline, requirement, cwd=tmp_path)
    shutil.rmtree(clone)

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    away = {"cwd": tmp_path, "env": environment}
    assert run(python, "-c", "import hzlib; print(hzlib.__file__)", **away).startswith(str(venv))
    row = json.loads(run(hzlib, "solve", "chain:4,periodic", "--json", "--out", "out", **away))
    assert row["energy"] == pytest.approx(-2)
    run(hzlib, "init", work, **away)
    config = work / "config" / "config.yaml"
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text("utf-8")) | CHANGES))
    run(python, "-m", "snakemake", cwd=work, env=environment)
    with (work / "results" / "report" / "summary.csv").open(encoding="utf-8") as file:
        assert [float(row["energy"]) for row in csv.DictReader(file)] == pytest.approx([-2])
    for folder in tmp_path / "out", work / "results":
        assert "chain_4_periodic" in (folder / "report" / "index.html").read_text("utf-8")
