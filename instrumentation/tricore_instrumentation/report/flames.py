"""The sampled Python stacks for the page's flame graph."""

from pathlib import PurePath
from typing import Any

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.reader.model import Frame, Integers, Record
from tricore_instrumentation.report.budget import SizeBudget


def _subsampled(lengths: Integers, limit: int) -> tuple[Integers, Integers]:
    """Return the samples to keep, and the time that each then represents.

    This is stratified sampling: one random moment in each equal part of the time. Evenly spaced moments could alias
    with a loop, and see only one line of it.
    """
    ends = np.cumsum(lengths)
    if len(lengths) <= limit or not ends[-1]:
        return np.arange(len(lengths)), lengths
    part = ends[-1] / limit
    moments = (np.arange(limit) + np.random.default_rng(0).random(limit)) * part
    rows, counts = np.unique(np.searchsorted(ends, moments), return_counts=True)
    return rows, np.rint(counts * part).astype(np.int64)


def _function(frame: Frame) -> tuple[str, str, bool]:
    """A library's file is named with its folder, since so many are called __init__.py."""
    return frame.function, "/".join(PurePath(frame.file).parts[-1 if frame.is_own else -2 :]), frame.is_own


def _frames(frames: list[Frame], innermost: Integers) -> tuple[dict[str, Any], Integers]:
    """Return the frames on the stacks that end in the `innermost` frames, and the new numbers of the `innermost`."""
    is_used = np.zeros(len(frames) + 1, bool)  # The last place is that of the caller -1.
    is_used[innermost] = True
    for number in reversed(range(len(frames))):
        is_used[frames[number].caller] |= is_used[number]
    numbers = np.append(np.cumsum(is_used[:-1]) - 1, -1)
    used = [frames[number] for number in np.flatnonzero(is_used[:-1])]
    functions: dict[tuple[str, str, bool], int] = {}
    columns = {
        "caller": numbers[[frame.caller for frame in used]],
        "function": np.array([functions.setdefault(_function(frame), len(functions)) for frame in used]),
        "line": np.array([frame.line for frame in used]),
    }
    described = [{"name": name, "file": file, "is_own": is_own} for name, file, is_own in functions]
    return {"frames": columns, "functions": described}, numbers[innermost]


def stacks(record: Record, budget: SizeBudget) -> dict[str, Any] | None:
    """The samples are in order of track and time. Each lasts for its `length`, and counts for its `weight`."""
    if not len(record.samples):
        return None
    samples = record.samples[np.lexsort((record.samples["time"], record.samples["track"]))]
    ends, lengths = samples["time"], np.minimum(samples["nanoseconds"], samples["time"]).clip(1)
    parts = []
    for rows, limit in budget.portions("stacks", ends - lengths, ends):
        chosen, weights = _subsampled(lengths[rows], limit)
        parts.append((rows[chosen], weights))
    kept, weights = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(kept)
    kept, weights = kept[order], weights[order]
    if len(kept) < len(samples):
        budget.notes.append(
            f"The flame graph has {len(kept):,} of {len(samples):,} samples of the stacks, drawn at random."
        )
    found, frames = _frames(record.frames, samples["frame"][kept])
    # Kernels' spans are written after they have run, so a sample's recorded site misses them. Look it up instead.
    activity, tracks = Activity(record), samples["track"][kept]
    sites = activity.sites[activity.piece_at(activity.position(tracks, ends[kept]))]
    columns = {"track": tracks, "site": sites, "frame": frames}
    return found | {"samples": columns | {"end": ends[kept], "length": lengths[kept], "weight": weights}}
