"""A rank's file is a run of chunks. Each can be found, checked and read without the others.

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
#: For each kind of table, its columns, and those that hold differences.
TABLES = {"spans": (2, (1,)), "marks": (MARK_WORDS, (1, 3))}
_HEAD, _CHECK = struct.Struct("<4sHII"), struct.Struct("<I")
#: A file may unpack to so many bytes, and so many times its own size. The recorder's come nowhere near either.
_MOST_SPARE, _MOST_RATIO = 1 << 26, 256


class Chunk(NamedTuple):
    version: int
    sequence: int
    notes: dict[str, Any]
    tables: memoryview


def file_name(rank: int) -> str:
    return f"rank-{rank}.tcr"


@cache
def _split() -> Callable[..., None]:
    address = Library("planes.ll", {}, optimise=True).address("split")
    return PYFUNCTYPE(None, c_void_p, c_int64, c_int64, c_int64, c_void_p)(address)


def prepare() -> None:
    """Load the machine code that `encode` needs, which takes a tenth of a second."""
    _split()


def _planes(kind: str, words: Sequence[int]) -> Iterator[memoryview]:
    """One column at a time, in one buffer, since fresh pages cost more than the work does."""
    (columns, differenced), table = TABLES[kind], words if isinstance(words, array) else array("q", words)
    rows, start = len(table) // columns, table.buffer_info()[0]
    planes = create_string_buffer(8 * rows)
    for index in range(columns if rows else 0):
        _split()(start + 8 * index, columns, rows, -(index in differenced), planes)
        yield memoryview(planes)


def encode(sequence: int, notes: dict[str, Any], tables: Sequence[tuple[int, str, Sequence[int]]]) -> bytes:
    """`tables` are a track's number, a kind of table, and its words row by row."""
    index = [(track, kind, len(words) // TABLES[kind][0]) for track, kind, words in tables]
    line = json.dumps(notes | {"tables": index}, separators=(",", ":")).encode()
    deflate, columns = zlib.compressobj(3), (column for _, kind, words in tables for column in _planes(kind, words))
    payload = b"".join([deflate.compress(line + b"\n"), *map(deflate.compress, columns), deflate.flush()])
    head = _HEAD.pack(MAGIC, VERSION, sequence, len(payload))
    return head + _CHECK.pack(zlib.crc32(payload, zlib.crc32(head))) + payload


def decode(content: bytes) -> Iterator[Chunk]:
    """The chunks that are whole. A gap in their sequence shows that one was not."""
    at, view, room = 0, memoryview(content), _MOST_SPARE + _MOST_RATIO * len(content)
    while 0 <= (at := content.find(MAGIC, at)) <= len(content) - _HEAD.size - _CHECK.size:
        _, version, sequence, length = _HEAD.unpack_from(content, at)
        start = at + _HEAD.size + _CHECK.size
        payload, [check] = view[start : start + length], _CHECK.unpack_from(content, at + _HEAD.size)
        if len(payload) < length or zlib.crc32(payload, zlib.crc32(view[at : at + _HEAD.size])) != check:
            at, room = at + 1, room - len(payload) * (len(payload) == length)
            if room < 0:  # Each false start costs a checksum.
                return
            continue
        at = start + length
        if version > VERSION:
            yield Chunk(version, sequence, {}, view[:0])
            continue
        whole = zlib.decompressobj().decompress(payload, room + 1)
        if (room := room - len(whole)) < 0:
            raise ValueError(f"it unpacks to more than {_MOST_RATIO} times its size")
        end = whole.index(b"\n")
        yield Chunk(version, sequence, json.loads(whole[:end]), memoryview(whole)[end + 1 :])
