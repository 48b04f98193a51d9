"""Short names for settings and files, which change exactly when they do."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel


def digest(*values: Any) -> str:
    """A digest of settings, or of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(values, default=plain).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """A digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def plain(value: Any) -> Any:
    """What JSON holds of a section of the settings, or of a path."""
    if not isinstance(value, BaseModel):
        return str(value)
    # So that a setting added by a later version does not start every training run anew.
    return value.model_dump(mode="json", exclude_defaults=True)
