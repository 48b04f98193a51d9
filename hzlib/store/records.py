"""Small JSON files that say what they are: keys `format` and `version` beside the content."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hzlib.errors import HzlibError
from hzlib.store.atomic import written_aside

CAMPAIGN = "campaign.json"
"""The record of a campaign's settings, by which its folder is known."""


def write_record(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """Write a file that is either whole or absent."""
    record = {"format": f"hzlib {kind}", "version": version, **content}
    with written_aside(path) as aside:
        aside.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def read_record(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The content of a file of this kind and version."""
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise missing(path) from None
    except (OSError, ValueError) as error:
        raise damaged(path, error) from None
    check_format(path, record if isinstance(record, dict) else {}, kind, version)
    return {key: value for key, value in record.items() if key not in ("format", "version")}


def check_format(path: Path, header: Mapping[str, Any], kind: str, version: int) -> None:
    if header.get("format") != f"hzlib {kind}":
        raise HzlibError(f"{path} is not in the format `hzlib {kind}`.")
    if header.get("version") not in range(1, version + 1):
        raise HzlibError(
            f"{path} has format version {header.get('version')}, and this hzlib reads up to "
            f"{version}. Use the hzlib that wrote it, or delete it and run again."
        )


def missing(path: Path) -> HzlibError:
    return HzlibError(f"{path} is missing. Run the step that writes it again.")


def damaged(path: Path, cause: object) -> HzlibError:
    return HzlibError(f"{path} is damaged ({cause}). Delete it and run again.")
