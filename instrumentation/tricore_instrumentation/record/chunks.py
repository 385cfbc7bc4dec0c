"""A rank's file is a run of chunks. Each can be found, checked and read without the others.

    magic | version | sequence | length | CRC-32 of those and the payload | payload

The payload is deflated. It is one line of JSON, and then tables of little-endian 64-bit words, column by column.
Columns of times hold differences, and each column is stored as its lowest bytes, then its next lowest, and so on.
Most of those planes are then zeros or a repeating pattern, which deflate stores once.
"""

import json
import struct
import sys
import zlib
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import sub
from typing import Any, NamedTuple

from tricore_instrumentation.record.timeline import MARK_WORDS

VERSION = 1
MAGIC = b"\x89TCR"
#: For each kind of table, its columns, and those that hold differences.
TABLES = {"spans": (2, (1,)), "marks": (MARK_WORDS, (1, 3))}
_HEAD, _CHECK = struct.Struct("<4sHII"), struct.Struct("<I")
#: No chunk that the recorder writes comes near this.
_LARGEST = 1 << 30


class Chunk(NamedTuple):
    version: int
    sequence: int
    notes: dict[str, Any]
    tables: memoryview


def file_name(rank: int) -> str:
    return f"rank-{rank}.tcr"


def _planes(kind: str, words: Sequence[int]) -> Iterator[bytes]:
    columns, differenced = TABLES[kind]
    for index in range(columns):
        values = words[index::columns]
        column = array("q", list(map(sub, values, chain((0,), values))) if index in differenced else values)
        if sys.byteorder == "big":
            column.byteswap()
        stored = column.tobytes()
        yield from (stored[byte::8] for byte in range(8))


def encode(sequence: int, notes: dict[str, Any], tables: Sequence[tuple[int, str, Sequence[int]]]) -> bytes:
    """`tables` are a track's number, a kind of table, and its words row by row."""
    index = [(track, kind, len(words) // TABLES[kind][0]) for track, kind, words in tables]
    line = json.dumps(notes | {"tables": index}, separators=(",", ":")).encode()
    payload = zlib.compress(b"".join([line, b"\n", *(p for _, kind, words in tables for p in _planes(kind, words))]), 3)
    head = _HEAD.pack(MAGIC, VERSION, sequence, len(payload))
    return head + _CHECK.pack(zlib.crc32(payload, zlib.crc32(head))) + payload


def decode(content: bytes) -> Iterator[Chunk]:
    """The chunks that are whole. A gap in their sequence shows that one was not."""
    at, view = 0, memoryview(content)
    while 0 <= (at := content.find(MAGIC, at)) <= len(content) - _HEAD.size - _CHECK.size:
        _, version, sequence, length = _HEAD.unpack_from(content, at)
        start = at + _HEAD.size + _CHECK.size
        payload, [check] = view[start : start + length], _CHECK.unpack_from(content, at + _HEAD.size)
        if len(payload) < length or zlib.crc32(payload, zlib.crc32(view[at : at + _HEAD.size])) != check:
            at += 1
            continue
        at = start + length
        if version > VERSION:
            yield Chunk(version, sequence, {}, view[:0])
            continue
        whole = zlib.decompressobj().decompress(payload, _LARGEST)
        end = whole.index(b"\n")
        yield Chunk(version, sequence, json.loads(whole[:end]), memoryview(whole)[end + 1 :])
