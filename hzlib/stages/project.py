"""The workflow's own files, and a campaign folder that runs them from the installed package."""

import re
import shutil
import textwrap
from pathlib import Path

from hzlib.errors import HzlibError, WriteError
from hzlib.store.atomic import written_aside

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
                text = path.read_text(encoding="utf-8")
                with written_aside(folder / name / path.relative_to(ROOT / source)) as aside:
                    is_default = path == ROOT / "config" / "config.yaml"
                    aside.write_text(_untrained(text) if is_default else text, encoding="utf-8")
        with written_aside(folder / "Snakefile") as aside:
            aside.write_text(OWN_SNAKEFILE, encoding="utf-8")
    except WriteError:
        for name in COPIES:  # or a second attempt would be refused
            shutil.rmtree(folder / name, ignore_errors=True)
        raise


def _untrained(config: str) -> str:
    """With the training's sections commented out, so that new `systems` are merely solved."""
    sections = re.compile(r"^(pool|burn_in|train):\n( .*\n)*", re.MULTILINE)
    return sections.sub(lambda section: textwrap.indent(section[0], "# "), config)
