"""The workflow's own files, and a campaign folder that runs them from the installed package."""

import shutil
from pathlib import Path

from hzlib.errors import HzlibError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the Snakefile and its folders inside the package; a clone has them beside it.
ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
SNAKEFILE = ROOT / "Snakefile"

# Each name in a campaign folder, and what it is a copy of.
COPIES = {"config": "config", "profiles": "profiles", "slurm": "workflow/profiles/slurm"}
OWN_SNAKEFILE = '''"""Runs the installed hzlib with the settings in config/config.yaml."""

from hzlib.stages.project import SNAKEFILE


configfile: "config/config.yaml"


include: SNAKEFILE
'''


def write_project(folder: Path) -> None:
    """Make `folder` a place to run `snakemake` in. No file that is there is replaced."""
    if taken := [name for name in ("Snakefile", *COPIES) if (folder / name).exists()]:
        raise HzlibError(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    try:
        for name, source in COPIES.items():
            for path in filter(Path.is_file, (ROOT / source).rglob("*")):
                # Not copytree: it would keep the modes of a read-only installation.
                copy = folder / name / path.relative_to(ROOT / source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        (folder / "Snakefile").write_text(OWN_SNAKEFILE, encoding="utf-8")
    except OSError as error:
        raise HzlibError(f"{folder}: cannot write there ({error.strerror}).") from None
