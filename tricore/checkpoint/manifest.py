"""A checkpoint's manifest: its grid, its datasets' checksums, and the user's attributes.

It is one JSON string of fixed length, in an HDF5 header that has a checksum of its own. Loading reads no other string,
since HDF5 keeps those of variable length in a heap that it does not check.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any
from zlib import crc32

import numpy as np

from tricore.errors import TricoreError

FORMAT, FORMAT_VERSION = "tricore checkpoint", 1


class Damaged(Exception):
    """Its message says what is wrong with the file."""


@dataclass(frozen=True)
class Manifest:
    grid: dict[str, Any]
    arrays: dict[str, dict[str, Any]]
    """For each dataset, its `checksum`, and in `holds` the kind of field or traces, in words."""
    attrs: dict[str, Any]
    """The user's attributes, except arrays, which are datasets."""

    def header(self) -> dict[str, Any]:
        """The file's attributes. The user's plain ones are repeated there, for other programs."""
        text = json.dumps(asdict(self)).encode()
        reserved = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "manifest": np.bytes_(text),
            "manifest_crc32": crc32(text),
        }
        return self._repeated() | reserved

    def _repeated(self) -> dict[str, Any]:
        taken = ("format", "version", "manifest", "manifest_crc32")
        return {k: v for k, v in self.attrs.items() if k.isidentifier() and k not in taken and _is_plain(v)}

    @classmethod
    def read(cls, path: object, header: Mapping[str, Any]) -> "Manifest":
        if "manifest" not in header:
            raise TricoreError(f"{path} is an HDF5 file, but not a tricore checkpoint.")
        if (version := header["version"]) > FORMAT_VERSION:
            raise TricoreError(
                f"{path} is a checkpoint of version {version}, but this tricore reads only up to {FORMAT_VERSION}. "
                "Upgrade tricore."
            )
        if crc32(text := bytes(header["manifest"])) != header["manifest_crc32"]:
            raise Damaged("its manifest does not match its checksum")
        manifest = cls(**json.loads(text))
        for name, value in manifest._repeated().items():
            if not isinstance(value, str) and not np.array_equal(header[name], value, equal_nan=True):
                raise Damaged(f"its attribute '{name}' has been changed")
        return manifest


def _is_plain(value: object) -> bool:
    if isinstance(value, str):
        return value.isprintable()
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)


def as_json(name: str, value: object) -> Any:
    """Return a value as it will come back from a manifest, or raise if JSON cannot hold it."""

    def plain(part: object) -> object:
        if isinstance(part, np.generic | np.ndarray) and part.dtype.kind in "biufUS" and part.dtype != np.longdouble:
            return part.tolist()
        raise TypeError(type(part).__name__)

    try:
        return json.loads(json.dumps(value, default=plain))
    except (TypeError, ValueError, RecursionError) as error:
        raise TricoreError(
            f"'{name}' cannot be kept in a checkpoint ({error}). Use real numbers, text, None, lists and "
            "dictionaries of them, or a NumPy array of real numbers."
        ) from None


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """Describe the first few entries that differ, or return ""."""
    changed = [name for name in {**then, **now} if json.dumps(then.get(name)) != json.dumps(now.get(name))]
    return "; ".join(f"{name} was {then.get(name)}, and is {now.get(name)}" for name in changed[:4])
