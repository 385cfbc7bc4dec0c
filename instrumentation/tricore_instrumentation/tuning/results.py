"""Collect a run's results (its fields, its files and what it printed), and compare them with another run's."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tricore_instrumentation.tuning.fingerprints import Fingerprint, fingerprint

#: Ranks, threads and tiles reorder a kernel's sums. These are the relative and absolute differences allowed for that.
SUMS, FLOOR = 1e-10, 1e-12
_LARGEST_TEXT, _SLAB_BYTES = 1 << 20, 1 << 26
_NUMBER = re.compile(r"(?<![\w.])([-+]?(?:\d{1,3}(?:,\d{3})+\b(?!\.?\d*,\d)|\d+)(?:\.\d*)?(?:[eE][-+]?\d+)?)")
#: Matches a unit of time or rate after a number, but not the `min` of `max 3.5 min 0.5`, `s = 2`, or a velocity.
_UNIT_OF_SPEED = re.compile(
    r"\s*([nuµm]?s|secs?|seconds?|min(?!\s+$)|(?![ckm]?m/)[\w-]+/s(ec)?|\w*flops?|[kmg]lups)\b(?!\s*[=:])", re.I
)
_WORD_OF_SPEED = re.compile(r"(?<![a-z])(elapsed|seconds|took|wall|(run|wall)?time|duration)(?![a-z])\W*$", re.I)
#: These keys of an app's result describe its layout, which tuning may change.
_OF_THE_LAYOUT = ("topology", "groups")
_KINDS = {"field": "the bits of {} field(s)", "result": "{} figure(s) of the result", "printed": "{} printed line(s)"}


class Item(NamedTuple):
    value: Fingerprint | float | str
    kind: str
    """A "field", the "result" of an app, what was "printed", or the name of a file."""
    shown: str = ""
    resolution: float = 0.0
    """The value of a printed number's last digit, or 0 for a whole number."""


Results = dict[str, Item]


def _resolution(number: str) -> float:
    digits, _, exponent = number.lower().partition("e")
    return float(f"1e{int(exponent or 0) - len(digits.partition('.')[2])}") if "." in digits or exponent else 0.0


def of_text(text: str, kind: str, called: str) -> Results:
    """Split text into items: each line's words, and each of its numbers except for times and rates."""
    found: Results = {}
    for number, line in enumerate(text.splitlines(), 1):
        parts, name = _NUMBER.split(line), f"{called} line {number}"
        found[name] = Item(" ".join(" # ".join(parts[::2]).split()), kind, line)
        for k in range(1, len(parts), 2):
            if not _UNIT_OF_SPEED.match(parts[k + 1]) and not _WORD_OF_SPEED.search(parts[k - 1][-40:]):
                value, resolution = parts[k].replace(",", ""), _resolution(parts[k][:400])
                item = Item(float(value) if resolution else value, kind, line, resolution)
                found[f"{name}, number {k // 2 + 1}"] = item
    return found


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list) and value:
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from () if key in _OF_THE_LAYOUT else _leaves(child, f"{name}.{key}")
    else:
        yield name, value


def of_app(result: Mapping[str, Any]) -> Results:
    leaves = _leaves(result, "result")
    return {name: Item(leaf if isinstance(leaf, float) else repr(leaf), "result", repr(leaf)) for name, leaf in leaves}


def of_fields(notes: Sequence[Mapping[str, Any]]) -> Results:
    sums: dict[str, Fingerprint] = {}
    for note in (note for note in notes if "field" in note):
        sums[note["field"]] = sums.get(note["field"], Fingerprint()) + Fingerprint(note["bits"], note["projections"])
    return {name: Item(sums[name], "field") for name in sorted(sums, key=lambda name: int(name.split()[1][:-1]))}


def _of_array(array: Any) -> Fingerprint | str:
    """Fingerprint an array of floats, or hash any other, reading one slab at a time."""
    rows = max(1, _SLAB_BYTES * len(array) // max(1, array.size * array.dtype.itemsize)) if array.shape else 1
    starts = range(0, len(array), rows) if array.shape else [0]
    slabs = ((start, np.asarray(array[start : start + rows] if array.shape else array[()])) for start in starts)
    if array.dtype.kind == "f" and array.dtype.itemsize <= 8:
        return sum((fingerprint(slab, [start, *[0] * (slab.ndim - 1)]) for start, slab in slabs), Fingerprint())
    contents = (repr(slab.tolist()).encode() if slab.dtype.hasobject else slab.tobytes() for _, slab in slabs)
    return "".join(sha256(content).hexdigest() for content in contents)


def _arrays(path: Path) -> Iterator[tuple[str, Any]]:
    """The arrays in a NumPy or HDF5 file. Its bytes cannot be compared, as they hold dates and depend on the layout."""
    if path.suffix == ".npy":
        yield "values", np.load(path, mmap_mode="r")
    elif path.suffix == ".npz":
        with np.load(path) as archive:
            yield from archive.items()
    else:
        import h5py

        with h5py.File(path, "r") as file:
            names = ["/"]
            file.visit(names.append)
            for name in names:
                yield from ((f"{name} attribute {key}", np.asarray(value)) for key, value in file[name].attrs.items())
                if isinstance(file[name], h5py.Dataset) and file[name].shape is not None:
                    yield name, file[name]


def of_file(path: Path, name: str) -> Results:
    with suppress(OSError, ValueError, EOFError):
        found: Results = {}
        for key, array in _arrays(path):
            found[f"{name}: the shape of {key}"] = Item(form := f"{array.shape} {array.dtype}", name, form)
            found[f"{name}: {key}"] = Item(_of_array(array), name)
        return found
    if 0 < path.stat().st_size <= _LARGEST_TEXT and b"\0" not in (data := path.read_bytes()):
        with suppress(UnicodeDecodeError):
            return of_text(data.decode(), name, name)
    with path.open("rb") as file:
        return {f"{name}: its bytes": Item(file_digest(file, "sha256").hexdigest(), name)}


@dataclass(frozen=True)
class Difference:
    name: str
    words: str
    distance: float
    """The relative difference, or infinity if the values are not real numbers."""


def _distance(old: Item, new: Item, has_sums: bool) -> float | None:
    """The relative difference between two items, or None if they count as the same."""
    a, b = old.value, new.value
    if isinstance(a, Fingerprint) and isinstance(b, Fingerprint):
        return None if a.bits == b.bits else a.distance(b)
    if repr(a) == repr(b):
        return None
    if not (isinstance(a, float) and isinstance(b, float) and np.isfinite([a, b]).all()):
        return np.inf
    size = max(abs(a), abs(b), FLOOR)
    if has_sums and abs(a - b) <= SUMS * size + FLOOR:
        return None
    is_last_digit = abs(a - b) <= 1.01 * min(old.resolution, new.resolution) <= size / 1000
    return 0.0 if is_last_digit else abs(a - b) / size


def differences(old: Results, new: Results) -> list[Difference]:
    """Compare two runs. Reordered sums are tolerated only in a program with fields, since no other has such sums."""
    found, has_sums = [], any(item.kind == "field" for item in old.values())
    for name in old | new:
        if name not in old or name not in new:
            shown = (old | new)[name].shown
            words = f"{name} is {'missing' if name in old else 'new'}{f' ({shown[:120]!r})' * bool(shown)}"
            found.append(Difference(name, words, np.inf))
        elif (distance := _distance(old[name], new[name], has_sums)) is not None:
            before, after = old[name].shown[:120], new[name].shown[:120]
            by = f", by about {distance:.0e} of its size" if np.isfinite(distance) else ""
            words = f"{name} was {before!r}, and is {after!r}" if before else f"{name} has other bits{by}"
            found.append(Difference(name, words, distance))
    return found


def has_numbers(results: Results) -> bool:
    """Whether the results could reveal a wrong answer, which words and whole numbers alone could not."""
    return any(not isinstance(item.value, str) or not item.shown for item in results.values())


def inventory(results: Results) -> list[str]:
    counts = Counter(item.kind for name, item in results.items() if item.kind != "printed" or ", number" not in name)
    return [_KINDS[kind].format(count) if kind in _KINDS else f"the file {kind}" for kind, count in counts.items()]
