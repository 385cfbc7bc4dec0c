"""The record format. A rank's file is a sequence of chunks, each of which can be found, checked and read alone.

    magic | version | sequence | length | CRC-32 of those and the payload | payload

The payload is deflated. It is one line of JSON, and then tables of little-endian 64-bit words, column by column.
Columns of times hold differences, and each column is stored as its lowest bytes, then its next lowest, and so on.
Most of those planes are then zeros or a repeating pattern, which deflate stores once.
"""

import json
import struct
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from ctypes import PYFUNCTYPE, c_int64, c_void_p, create_string_buffer
from functools import cache
from typing import Any, NamedTuple

from tricore_instrumentation.record.native import Library
from tricore_instrumentation.record.timeline import MARK_WORDS

VERSION = 2
MAGIC = b"\x89TCR"
#: For each kind of table: the number of its columns, and which of them are stored as differences.
TABLES = {"spans": (2, (1,)), "marks": (MARK_WORDS, (1, 3))}
_HEAD, _CHECK = struct.Struct("<4sHII"), struct.Struct("<I")
#: A file may inflate to _MOST_SPARE bytes plus _MOST_RATIO times its size. Real records stay far below that.
_MOST_SPARE, _MOST_RATIO = 1 << 26, 256


class Chunk(NamedTuple):
    version: int
    sequence: int
    notes: dict[str, Any]
    tables: memoryview


def file_name(rank: int) -> str:
    return f"rank-{rank}.tcr"


@cache
def _splitter() -> Callable[..., None]:
    address = Library("planes.ll", {}, optimise=True).address("split")
    return PYFUNCTYPE(None, c_void_p, c_int64, c_int64, c_int64, c_void_p)(address)


def prepare() -> None:
    """Compile the machine code that `encode` needs ahead of time, since that takes a tenth of a second."""
    _splitter()


def _planes(kind: str, words: Sequence[int]) -> Iterator[memoryview]:
    """Yield each column's byte planes. One buffer is reused, since fresh pages cost more than the splitting."""
    (columns, differenced), table = TABLES[kind], words if isinstance(words, array) else array("q", words)
    rows, start = len(table) // columns, table.buffer_info()[0]
    planes = create_string_buffer(8 * rows)
    for index in range(columns if rows else 0):
        _splitter()(start + 8 * index, columns, rows, -(index in differenced), planes)
        yield memoryview(planes)


def encode(sequence: int, notes: dict[str, Any], tables: Sequence[tuple[int, str, Sequence[int]]]) -> bytes:
    """Make a chunk. Each of `tables` is a track's number, a kind of table, and its words row by row."""
    index = [(track, kind, len(words) // TABLES[kind][0]) for track, kind, words in tables]
    line = json.dumps(notes | {"tables": index}, separators=(",", ":")).encode()
    deflate, columns = zlib.compressobj(3), (column for _, kind, words in tables for column in _planes(kind, words))
    payload = b"".join([deflate.compress(line + b"\n"), *map(deflate.compress, columns), deflate.flush()])
    head = _HEAD.pack(MAGIC, VERSION, sequence, len(payload))
    return head + _CHECK.pack(zlib.crc32(payload, zlib.crc32(head))) + payload


def decode(content: bytes) -> Iterator[Chunk]:
    """Yield the undamaged chunks of a file. A gap in their sequence numbers shows that one was skipped."""
    at, view, budget = 0, memoryview(content), _MOST_SPARE + _MOST_RATIO * len(content)
    while 0 <= (at := content.find(MAGIC, at)) <= len(content) - _HEAD.size - _CHECK.size:
        _, version, sequence, length = _HEAD.unpack_from(content, at)
        start = at + _HEAD.size + _CHECK.size
        payload, [check] = view[start : start + length], _CHECK.unpack_from(content, at + _HEAD.size)
        if len(payload) < length or zlib.crc32(payload, zlib.crc32(view[at : at + _HEAD.size])) != check:
            at, budget = at + 1, budget - len(payload) * (len(payload) == length)
            if budget < 0:  # Failed checksums count too, so that a file of false headers cannot take for ever.
                return
            continue
        at = start + length
        if version > VERSION:
            yield Chunk(version, sequence, {}, view[:0])
            continue
        inflated = zlib.decompressobj().decompress(payload, budget + 1)
        if (budget := budget - len(inflated)) < 0:
            raise ValueError(f"it unpacks to more than {_MOST_RATIO} times its size")
        end = inflated.index(b"\n")
        yield Chunk(version, sequence, json.loads(inflated[:end]), memoryview(inflated)[end + 1 :])
