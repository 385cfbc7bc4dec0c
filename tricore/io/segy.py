"""Read SEG-Y and Seismic Unix files of traces of one length.

Their headers are often wrong, so a claim is believed only if it accounts for the file's size.
"""

from collections.abc import Sequence
from itertools import islice
from math import hypot, prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.errors import TricoreError
from tricore.io.segy_headers import EBCDIC, FILE_HEADER_BYTES, TEXT_BYTES, TRACE_HEADER_BYTES, file_header, trace
from tricore.io.stored import BYTE_ORDERS, Axis, StoredArray, mapped

_IBM, _MOST_TEXTS = 1, 2**15 - 1
_SAMPLE_TYPES = {
    _IBM: "u4",
    2: "i4",
    3: "i2",
    5: "f4",
    6: "f8",
    8: "i1",
    9: "i8",
    10: "u4",
    11: "u2",
    12: "u8",
    16: "u1",
}
_LENGTH_UNITS = {1: "m", 2: "ft"}


def open_segy(path: Path, shape: Sequence[int] | None) -> StoredArray:
    size = path.stat().st_size
    if size < FILE_HEADER_BYTES + TRACE_HEADER_BYTES:
        raise TricoreError(f"{path} has {size:,} bytes, too few for SEG-Y's headers and a trace.")
    # A format code is small in just one byte order.
    order = ">" if 0 <= _at(path, 0, file_header(">"))["format"] < 256 else "<"
    header = _at(path, 0, file_header(order))
    code, is_recent = int(header["format"]), bool(header["revision"] == 2)
    if code not in _SAMPLE_TYPES:
        raise TricoreError(
            f"{path} is not SEG-Y, or has samples of a kind that is not read: its format code is {code}. "
            "Save it with IEEE or IBM floats, or integers of 1, 2, 4 or 8 bytes."
        )
    if is_recent and header["extra_trace_headers"]:
        raise TricoreError(f"{path} has extended trace headers, which are not read. Save it as SEG-Y revision 1.")

    # Before revision 1 the number of extended text headers was a field free for any use.
    texts, is_old = int(header["extended_texts"]), bool(header["revision"] == 0)
    for skipped in [_count_texts(path) if texts == -1 else texts, *[0] * is_old]:
        start = FILE_HEADER_BYTES + skipped * TEXT_BYTES
        if FILE_HEADER_BYTES <= start <= size - TRACE_HEADER_BYTES:
            counts = [int(header["many_samples"]) * is_recent, int(header["samples"])]
            if (record := _trace_type(path, start, order, _SAMPLE_TYPES[code], counts)) is not None:
                return _segy(path, header, record, start, shape)
    raise TricoreError(
        f"{path} is cut short, or its traces differ in length: {size:,} bytes are no whole number of traces of "
        f"{header['samples']:,} samples, after {texts} extended text headers."
    )


def _trace_type(path: Path, start: int, order: str, sample: str, counts: list[int]) -> np.dtype[Any] | None:
    """By the file header's `counts` of samples, or the first trace's. A wrong count may divide the size by chance."""
    size, own = path.stat().st_size - start, int(_at(path, start, trace(order, "u1", 0, is_su=False))["samples"])
    confirmed, doubtful = [], []
    for count in (*counts, own):
        length = TRACE_HEADER_BYTES + count * np.dtype(sample).itemsize
        if count > 0 and length < 2**31 and size % length == 0:
            record = trace(order, sample, count, is_su=False)
            traces = mapped(path, record, [size // length], start)(...)
            stated = {*traces[:: 1 + len(traces) // 16]["samples"].tolist(), int(traces[-1]["samples"])}
            if own and stated == {own} and len(traces) > 1:  # The headers are where this count puts them.
                confirmed.append(record)
            elif count != own or stated <= {own, 0}:  # Else the traces do state their lengths, and those differ.
                doubtful.append(record)
    # Too long a trace may land on every second header, but too short a one cannot.
    return min(confirmed, key=lambda record: record.itemsize, default=doubtful[0] if doubtful else None)


def _segy(path: Path, header: Any, record: np.dtype[Any], start: int, shape: Sequence[int] | None) -> StoredArray:
    traces = mapped(path, record, [(path.stat().st_size - start) // record.itemsize], start)(...)
    cube = _cube(traces["line_numbers"])
    if not (cube or shape):
        raise TricoreError(
            f"{path} holds 3-D lines that differ in length or in their first trace. Pad them to a cube; or, to read "
            f"its traces as one line, give the shape {len(traces)},{record['values'].shape[0]}."
        )
    lines = _arranged(cube or (len(traces),), record, shape)
    unit = _LENGTH_UNITS.get(int(header["length_unit"]), "")
    across = [Axis(_distance(traces, prod(lines[axis + 1 :])), unit=unit) for axis in range(len(lines))]
    interval = int(header["interval"] or traces[0]["interval"])
    axes = (*across, Axis(interval / 1e6 or None, int(traces[0]["delay"]) / 1e3, "s"))

    stored, is_ibm, whole = record["values"], header["format"] == _IBM, mapped(path, record, lines, start)
    return StoredArray(
        str(path),
        (*lines, *stored.shape),
        np.dtype(f"{stored.base.str[0]}f4") if is_ibm else stored.base,
        "SEG-Y with IBM floats" if is_ibm else "SEG-Y",
        lambda window: _from_ibm(whole("values")[window]) if is_ibm else whole("values")[window],
        axes,
        files=(path,),
    )


def open_su(path: Path, shape: Sequence[int] | None, byte_order: str | None) -> StoredArray:
    """It has no file header. The byte order is the one in which the traces' lengths add up."""
    size, fits = path.stat().st_size, []
    for order in [BYTE_ORDERS[byte_order]] if byte_order else "<>":
        count = int(_at(path, 0, trace(order, "f4", 0, is_su=True))["samples"]) if size > TRACE_HEADER_BYTES else 0
        record = trace(order, "f4", count, is_su=True)
        if count and size % record.itemsize == 0:
            traces = mapped(path, record, [size // record.itemsize])(...)
            if (traces[:: 1 + len(traces) // 16]["samples"] == count).all():
                fits.append(traces)
    if not fits:
        raise TricoreError(
            f"{path} is cut short, is not {f'{byte_order}-endian ' if byte_order else ''}Seismic Unix, or its traces "
            f"differ in length: those that the first header describes do not add up to {size:,} bytes."
        )
    if len(fits) > 1:
        fits = [traces for traces in fits if _are_ordinary(traces[len(traces) // 2]["values"])]
    if len(fits) != 1:
        raise TricoreError(f"{path} could be little-endian or big-endian. Give its byte order.")
    [traces] = fits
    first, stored = traces[0], traces.dtype["values"]
    lines = _arranged((len(traces),), traces.dtype, shape)
    d1, f1, d2, f2 = (float(str(first[name])) if np.isfinite(first[name]) else 0.0 for name in ("d1", "f1", "d2", "f2"))
    along = Axis(d1, f1) if d1 else Axis(int(first["interval"]) / 1e6 or None, int(first["delay"]) / 1e3, "s")
    axes = (*[Axis()] * (len(lines) - 1), Axis(d2 or _distance(traces, 1), f2), along)
    whole = mapped(path, traces.dtype, lines)
    return StoredArray(
        str(path), (*lines, *stored.shape), stored.base, "SU", lambda part: whole("values")[part], axes, files=(path,)
    )


def _at(path: Path, offset: int, record: np.dtype[Any]) -> Any:
    return np.fromfile(path, record, count=1, offset=offset)[0]


def _count_texts(path: Path) -> int:
    """Extended text headers of no stated number run up to the one that says EndText."""
    with path.open("rb") as file:
        file.seek(FILE_HEADER_BYTES)
        for count, text in enumerate(islice(iter(lambda: file.read(TEXT_BYTES), b""), _MOST_TEXTS), start=1):
            if any("seg:endtext))" in text.decode(code).lower().replace(" ", "") for code in ("latin-1", EBCDIC)):
                return count
    raise TricoreError(f"{path} has extended text headers of no stated number, and no ((SEG: EndText)) after them.")


def _from_ibm(words: NDArray[np.uint32]) -> NDArray[np.float32]:
    """A sign, a power of 16 and a 24-bit fraction, which need not be normalised."""
    power = 4 * ((words >> 24 & 0x7F).astype(np.int32) - 64) - 24
    with np.errstate(over="ignore", under="ignore"):
        size = np.ldexp((words & 0xFFFFFF).astype(np.float32), power)
    return np.where(words >> 31, -size, size)


def _are_ordinary(values: NDArray[Any]) -> bool:
    """Floats in the wrong byte order have wild exponents."""
    with np.errstate(invalid="ignore"):
        return bool(((values == 0) | ((abs(values) > 1e-20) & (abs(values) < 1e20))).mean() > 0.9)


def _cube(numbers: NDArray[Any]) -> tuple[int, ...] | None:
    """The traces as (lines, traces in each), if their inline and crossline numbers say so; None if those are ragged.

    Only the first line's headers are read, and those at the ends of the others.
    """
    total = len(numbers)
    if total < 4 or (numbers[0] == numbers[-1]).any() or (numbers[0] == numbers[1]).sum() != 1:
        return (total,)
    slow = int((numbers[0] == numbers[1]).argmax())
    length = next(k for k in range(total) if numbers[k, slow] != numbers[0, slow])
    starts, ends = numbers[::length], numbers[length - 1 :: length]
    if total % length or (starts[:, slow] != ends[:, slow]).any() or np.ptp(starts[:, 1 - slow]):
        return None
    return total // length, length


def _arranged(lines: tuple[int, ...], record: np.dtype[Any], shape: Sequence[int] | None) -> tuple[int, ...]:
    """A given shape may cut a plain run of traces into lines, or join a cube's."""
    if shape and (prod(shape[:-1]), shape[-1]) == (prod(lines), *record["values"].shape):
        return lines if len(lines) == len(shape) - 1 else tuple(shape[:-1])
    return lines


def _distance(traces: NDArray[Any], stride: int) -> float | None:
    """Between the first trace and a later one, by the first kind of coordinates that tells them apart."""
    if stride >= len(traces) or traces[0]["coordinate_kind"] > 1:  # The others are angles.
        return None
    scalar = int(traces[0]["scalar"])
    scale = -1 / scalar if scalar < 0 else scalar or 1
    kinds = [kind for kind in ("midpoint", "receiver", "source") if kind in (traces.dtype.names or ())]
    distances = (hypot(*traces[stride][kind].astype(float) - traces[0][kind]) for kind in kinds)
    return next((round(scale * distance, 6) for distance in distances if distance), None)
