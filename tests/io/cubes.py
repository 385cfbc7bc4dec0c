"""Write SEG-Y cubes byte by byte, in any order and with any headers."""

import struct

import numpy as np

_SHORT_FIELDS = (71, 109, 115, 215)


def values(shape):
    return np.random.default_rng(1).uniform(1500, 4500, shape).round().astype("f4")


def aligned(i, j):
    return 1000 + 20 * i, 500 + 12.5 * j


def rotated(i, j):
    return 600_000 + 16 * i - 7.5 * j, 6_000_000 + 12 * i + 10 * j


def numbered(i, j):
    return 100 + i, 300 + 2 * j


def write(path, earth, order="inline", numbers=numbered, place=aligned, line_bytes=(189, 193), missing=(), fields=()):
    """`numbers`, `place` and the functions among `fields` take a trace's indices in `earth`."""
    traces = [at for at in np.ndindex(earth.shape[:2]) if at not in missing]
    traces = {
        "inline": traces,
        "crossline": sorted(traces, key=lambda at: at[::-1]),
        "backwards": traces[::-1],
        "shuffled": map(tuple, np.random.default_rng(0).permutation(traces)),
    }[order]
    content = bytearray(3600)
    struct.pack_into(">5h", content, 3216, 10_000, 0, earth.shape[2], 0, 5)
    content[3500] = 1
    for at in traces:
        known = {71: -100, 115: earth.shape[2], **dict(fields)}
        if numbers:
            known.update(zip(line_bytes, numbers(*at), strict=True))
        if place:
            known.update(zip((181, 185), np.multiply(place(*at), 100), strict=True))
        header = bytearray(240)
        for byte, value in known.items():
            number = round(value(*at) if callable(value) else value)
            struct.pack_into(">h" if byte in _SHORT_FIELDS else ">i", header, byte - 1, number)
        content += header + earth[at].astype(">f4").tobytes()
    path.write_bytes(content)
    return path
