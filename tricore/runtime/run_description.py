"""The description of a run: every fact that the engine writes into a record. Without a record, nothing is done.

The classes' attributes are the keys in the record's JSON, so they are part of its format.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, NotRequired, TypedDict

from tricore.cluster import instruments

#: A program that makes grids, fields or kernels in a loop would otherwise fill its record with them.
_LONGEST_LIST = 256


class LayoutFacts(TypedDict):
    device: str
    threads: int
    dtype: str
    gpu: NotRequired[str]


@dataclass(frozen=True)
class GridFacts:
    shape: tuple[int, ...]
    dtype: str
    topology: tuple[int, ...]
    strategy: str
    on_one_node: bool


class KernelFacts(TypedDict):
    """Flops and bytes are per point. The compiler's report adds its own keys, such as `transformations`."""

    name: str
    file: str
    line: int
    grid: tuple[int, ...]
    device: str
    dtype: str
    points: int
    flops: int
    bytes: int


class WorkFacts(TypedDict):
    """The counts of `work_log`, from which `tricore.planning` plans the run again."""

    version: int
    actions: list[dict[str, Any]]
    items: list[dict[str, Any]]
    runs: list[dict[str, Any]]


_lists: dict[str, dict[str, dict[str, Any]]] = {"grids": {}, "fields": {}, "kernels": {}}


def _note(**facts: object) -> None:
    if instruments.recorder:
        instruments.recorder.note(**facts)


def _add_to_list(name: str, item: dict[str, Any], key: str = "") -> None:
    """Add an item to one of the record's lists, or replace the item with this key. Equal items are listed once."""
    if instruments.recorder:
        items, key = _lists[name], key or repr(item)
        if items.get(key) != item and (key in items or len(items) < _LONGEST_LIST):
            items[key] = item
            _note(**{name: list(items.values())})


def note_probe(probe: object) -> None:
    _note(probe=probe)


def note_tuned(tuning: dict[str, object] | None) -> None:
    _note(tuned=tuning)


def note_layout(layout: LayoutFacts) -> None:
    _note(layout=layout)


def note_grid(grid: GridFacts) -> None:
    _add_to_list("grids", asdict(grid))


def note_field(name: str, components: int, storage_order: str) -> None:
    _add_to_list("fields", {"name": name, "components": components, "storage_order": storage_order})


def note_kernel(kernel: KernelFacts, report: dict[str, Any], tile: tuple[int, ...], tiling: dict[str, Any]) -> None:
    """List a compiled kernel once, with the deepest time tiling that it has run with."""
    key = repr((kernel, report))
    best = (earlier := _lists["kernels"].get(key)) and earlier["transformations"]["time_tiling"]
    if not best or (tiling["factor"], tiling["batched"]) > (best["factor"], best["batched"]):
        transformations = report["transformations"] | {"time_tiling": tiling}
        _add_to_list("kernels", {**kernel, **report, "tile": tile, "transformations": transformations}, key)


def note_work_at_end(work: Callable[[], WorkFacts | None]) -> None:
    if instruments.recorder:
        instruments.recorder.at_end["work"] = work
