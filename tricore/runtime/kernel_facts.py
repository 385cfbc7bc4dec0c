"""Describe a round's kernels for the record: their cost, what the compiler did, and whether they are tiled in time."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from tricore.cluster import instruments
from tricore.compiler.llvm.target import host
from tricore.compiler.llvm.transformations import Decision
from tricore.device.calls import Call
from tricore.device.device import Device
from tricore.runtime.run_description import KernelFacts, note_kernel
from tricore.schedule.actions import KernelAction
from tricore.schedule.tiles import Tiling

_described: WeakKeyDictionary[KernelAction, tuple[KernelFacts, dict[str, Any]]] = WeakKeyDictionary()


def note_round(device: Device, calls: Sequence[Call], tiling: Tiling | None) -> None:
    """`tiling` is None for a call that runs alone."""
    if not instruments.recorder:
        return
    for action, count in Counter(call.action for call in calls).items():
        if isinstance(action, KernelAction):
            if action not in _described:
                _described[action] = _describe(device, action)
            tile = tiling or device.tiling(action)
            note_kernel(*_described[action], (tile.width, tile.depth), _time_tiling(device, action, count, tiling))


def _describe(device: Device, action: KernelAction) -> tuple[KernelFacts, dict[str, Any]]:
    from tricore.compiler.report import describe

    report = describe(device.stencil(action), host() if device.name == "cpu" else None, action.divisions_removed)
    points, flops, size = action.cost
    report["fields"] = report["fields"][len(action.addressed) :]
    fields = [
        {"name": name, "parameter": parameter, "components": type.components or 1}
        | {"storage_order": "interleaved" if type.interleaved else "planar", **accesses}
        for (name, parameter), type, accesses in zip(action.labels, action.fields, report["fields"], strict=True)
    ]
    kernel = KernelFacts(
        name=action.name,
        file=action.source[0],
        line=action.source[1],
        grid=action.grid,
        device=device.name,
        dtype=f"float{8 * device.layout.itemsize}",
        points=points,
        flops=flops // max(points, 1),
        bytes=size // max(points, 1),
    )
    return kernel, report | {"fields": fields}


def _time_tiling(device: Device, action: KernelAction, calls: int, tiling: Tiling | None) -> dict[str, Any]:
    if not device.tiles_in_time:
        decision = Decision(False, False, 1, "a GPU does not tile in time")
    elif action.reductions:
        decision = Decision(False, False, 1, "its reduction is needed at once, which ends the round")
    elif tiling is None:
        decision = Decision(False, True, 1, "it is called outside grid.batch()")
    elif not tiling.in_time:
        decision = Decision(False, False, 1, "its fields stay in the cache anyway")
    elif (steps := min(calls, tiling.steps)) > 1:
        decision = Decision(True, True, steps, "it is called again and again in a batch")
    elif tiling.steps > 1:
        decision = Decision(False, True, 1, "its batch ends, or needs values, before it is called again")
    else:
        decision = Decision(False, True, 1, "a round has one step: it was so set, or more would not fit the cache")
    return decision._asdict() | {"batched": tiling is not None, "stays_in_cache": bool(tiling and not tiling.in_time)}
