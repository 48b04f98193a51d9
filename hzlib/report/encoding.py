"""Numbers and files in the forms that the page's scripts read."""

import base64
import json
import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float


def as_json(value: Any) -> str:
    return json.dumps(_plain(value), separators=(",", ":"), default=str)


def packed(content: bytes) -> str:
    """Deflated, as text. The page unpacks it only when it is needed."""
    return base64.b64encode(zlib.compress(content)).decode()


def rounded(values: Float[np.ndarray, "*shape"], decimals: int) -> dict[str, Any]:
    """Whole multiples of 10⁻ᵈ, which are quick to write and compress well. NaN stays empty."""
    known = np.isfinite(values)
    whole = np.rint(np.where(known, values, 0) * 10.0**decimals).astype(np.int64)
    marked = whole if known.all() else np.where(known, whole, np.array(None))
    return {"decimals": decimals, "whole": marked}


def _plain(value: Any) -> Any:
    """`value` in types that a browser's JSON has: NaN is empty, and infinity is a word."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuO":
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
