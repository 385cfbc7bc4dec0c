"""Load a probe's results, from the disk cache or from a file."""

import json
from pathlib import Path
from typing import Any

from tricore.compiler import cache
from tricore.errors import TricoreError

VERSION = 1
FOLDER = f"probes-{VERSION}"
_LARGEST_FILE = 1 << 24
_KEYS = {"version", "layout", "machine", "bandwidth", "random_access", "flops", "network", "gpu"}


def of_host(name: str) -> dict[str, Any] | None:
    """The latest cached results for a host, or None."""
    stored = cache.load(FOLDER, name)
    return json.loads(stored) if stored else None


def read(path: Path) -> dict[str, Any]:
    from tricore.io import read_text
    from tricore_instrumentation.reader.checks import PROBE
    from tricore_instrumentation.reader.json_schema import SchemaError, check

    try:
        found = json.loads(read_text(path, _LARGEST_FILE))
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or not found.keys() >= _KEYS:
        raise TricoreError(f"{path} is not a probe. Make one with `tricore probe --output {path.name}`.")
    if found["version"] != VERSION:
        raise TricoreError(f"{path} has version {found['version']} of the probe format. Read it with a newer tricore.")
    try:
        check(found, PROBE, "probe")
    except SchemaError as error:
        raise TricoreError(f"{path} is not a whole probe: {error}.") from None
    return found
