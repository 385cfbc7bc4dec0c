"""The disk cache. It is only ever a short cut: what cannot be read or written is made again.

Ranks and jobs may race. An entry appears whole, by a rename, and is checked against its digest when read.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from tricore import settings

_DIGEST_BYTES = 32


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
