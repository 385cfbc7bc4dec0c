"""Encode data as JSON that is safe inside a page, with arrays compressed. `web/unpack.js` decodes it."""

import base64
import json
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _array(values: NDArray[Any]) -> dict[str, Any]:
    """Delta-encode an array if that helps, shuffle its bytes into planes of equal significance, and deflate it."""
    is_real = values.dtype.kind == "f"
    words = (values.astype(np.float32).view(np.uint32) if is_real else values).astype("<i8")
    deltas = np.diff(words, prepend=0)
    is_delta = bool(len(words) > 1 and np.abs(deltas).mean() < np.abs(words - words.min()).mean() / 16)
    if is_delta:
        words = 2 * np.abs(deltas) - (deltas < 0)
    least = int(words.min()) if len(words) else 0
    words = words - least
    width = (int(words.max(initial=0)).bit_length() + 7) // 8
    planes = words.view(np.uint8).reshape(-1, 8).T[:width]
    packed = base64.b64encode(zlib.compress(planes.tobytes(), 3)).decode()
    return {"packed": packed, "length": len(words), "least": least, "stepped": is_delta, "real": is_real}


def _plain(value: Any) -> Any:
    match value:
        case np.ndarray() if value.dtype.names:
            return {name: _array(value[name]) for name in value.dtype.names}
        case np.ndarray():
            return _array(value)
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_plain, value))
        case float():
            return float(value) if math.isfinite(value) else None
        case np.generic():
            return value.item()
    return value


def pack(data: Any) -> str:
    """Return the JSON. Every "<" is escaped, so that no name in the data can close the script element."""
    return json.dumps(_plain(data), separators=(",", ":")).replace("<", "\\u003c")
