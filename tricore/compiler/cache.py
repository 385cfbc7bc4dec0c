"""The disk cache. It is only ever a short cut: what cannot be read or written is made again.

Ranks and jobs may race. An entry appears whole, by a rename, and is checked against its digest when read.
"""

import os
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import llvmlite

from tricore import settings

_DIGEST_BYTES = 32


@cache
def emitters() -> str:
    """A digest of the source that turns graphs into code, for the keys of entries that it makes."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("*.py"), *package.glob("compiler/*.py"), *package.glob("language/*.py")])
    return sha256(b"".join([llvmlite.__version__.encode(), *map(Path.read_bytes, sources)])).hexdigest()


def _path(folder: str, key: str) -> Path:
    return settings.cache() / folder / sha256(key.encode()).hexdigest()[:40]


def load(folder: str, key: str) -> bytes | None:
    try:
        stored = _path(folder, key).read_bytes()
    except OSError:
        return None
    content = stored[_DIGEST_BYTES:]
    return content if sha256(content).digest() == stored[:_DIGEST_BYTES] else None


def save(folder: str, key: str, content: bytes) -> None:
    path = _path(folder, key)
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(sha256(content).digest() + content)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
