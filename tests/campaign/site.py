"""A folder in which a user runs Snakemake."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
SHIPPED = ("Snakefile", "environment.yml", "config", "hzlib", "profiles", "slurm", "workflow")
AWKWARD_TAG = "a/b \"c\" 'd' $(touch injected) `e` {f}"
# Their ground-state energies are −3/4 and −1.
TRIANGLE = {"tag": AWKWARD_TAG, "n_sites": 3, "exchange": [[0, 1, 1], [1, 2, 1], [0, 2, 1]]}
CHAIN = {"tag": "chain", "n_sites": 3, "exchange": [[0, 1, 1], [1, 2, 1]]}


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


class Site:
    """A clone of the project, code included, with the tiny campaign in mine.yaml."""

    def __init__(self, folder, **settings):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        for name in SHIPPED:
            if (ROOT / name).is_dir() and not (ROOT / name).is_symlink():
                shutil.copytree(ROOT / name, folder / name)
            else:
                shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
        self.write("systems.json", [TRIANGLE, CHAIN])
        self.write("included.json", CHAIN)
        tiny = yaml.safe_load(Path(__file__).with_name("tiny.yaml").read_text(encoding="utf-8"))
        self.settings = merged(tiny, settings)
        self.configure()
        self.prefix, self.python = [], sys.executable
        self.environment = {**os.environ, "PYTHONPATH": str(folder)}

    def copy(self, folder):
        """The same site in another folder, times and Snakemake's records included."""
        twin = object.__new__(Site)
        twin.__dict__.update(self.__dict__, folder=folder)
        twin.environment = self.environment | {"PYTHONPATH": str(folder)}
        shutil.copytree(self.folder, folder, symlinks=True)
        return twin

    @property
    def outdir(self):
        return self.folder / self.settings.get("outdir", "results")

    def write(self, name, document):
        (self.folder / name).write_text(json.dumps(document))

    def configure(self, **changes):
        self.settings = merged(self.settings, changes)
        (self.folder / "mine.yaml").write_text(yaml.safe_dump(self.settings))

    def start(self, *arguments, config="mine.yaml"):
        command = [self.python, "-m", "snakemake", *arguments, "--configfile", config]
        with (self.folder / "snakemake.out").open("w") as output:
            return subprocess.Popen(
                [*self.prefix, *command],
                cwd=self.folder,
                env=self.environment,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def finish(self, process, *, fails=False):
        try:
            status = process.wait(900)
        finally:
            process.kill()  # on SIGTERM, Snakemake would wait for its jobs
        output = (self.folder / "snakemake.out").read_text()
        assert bool(status) == fails, output
        return output

    def run(self, *arguments, fails=False, **options):
        return self.finish(self.start(*arguments, **options), fails=fails)

    def would_run(self, *arguments, **options):
        return jobs_in(self.run("--dry-run", *arguments, **options))

    def table(self, name):
        with (self.outdir / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def training_history(self):
        """The steps at which training saved on being stopped, and those from which it started."""
        log = (self.outdir / "train" / "history.log").read_text()
        patterns = r"saved at step (\d+)", r"from step (\d+) to"
        return [list(map(int, re.findall(pattern, log))) for pattern in patterns]

    def hold_trainer(self, process, after_step):
        """Freeze the training once it has passed a step, so that it cannot end before we act."""

        def passed():
            assert process.poll() is None, (self.folder / "snakemake.out").read_text()
            metrics = self.outdir / "train" / "metrics.csv"
            return metrics.exists() and metrics.read_bytes().count(b"\n") > after_step + 1

        wait_until(passed)
        (lock,) = self.outdir.glob("train/state/*/.lock")
        trainer = int(lock.read_text().split()[1])
        os.kill(trainer, signal.SIGSTOP)
        return trainer

    def edit_code(self, module, addition="EDITED = True\n"):
        with (self.folder / "hzlib" / module).open("a") as file:
            file.write(addition)

    def log(self, job):
        return (self.outdir / "logs" / f"{job}.log").read_text()


def jobs_in(output):
    """How many jobs of each rule Snakemake's output lists."""
    rules = re.findall(r"^(?:local)?rule (\w+):$", output, re.MULTILINE)
    return Counter(rule for rule in rules if rule not in ("all", "nothing"))


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return outcome


def untimed(rows):
    return [
        {name: value for name, value in row.items() if "time" not in name and name != "seconds"}
        for row in rows
    ]
