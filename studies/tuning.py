"""Tune MHD from interleaved storage, and then measure the start, the defaults and the tuned settings in turns."""

import sys
from pathlib import Path
from textwrap import fill

import tomli_w

from studies import panels
from studies.bench import Bench
from tricore_instrumentation.formatting import settings_in_words

_START = "interleaved"
_STEPS, _BUDGET = {"cpu": 40, "cuda": 2000}, 60


def _write(file: Path, settings: dict[str, object]) -> None:
    file.write_text(tomli_w.dumps({"version": 1, "run": [{"program": "mhd", "settings": settings}]}))


def run(bench: Bench) -> Path:
    size, rows = 64 if bench.is_quick else 2048, {}
    for device in bench.devices:
        app = ["mhd", "--size", size, "--steps", 10 if bench.is_quick else _STEPS[device], "--device", device]
        tool = ["tune", "--dry-run", "--budget", 5 if bench.is_quick else _BUDGET]
        kept = bench.result(f"tuning-{device}-search", tool, [*app, "--storage-order", _START])["settings"]
        orders = kept.get("storage_order", {})
        tuned = kept | {"storage_order": {"*": _START} | orders if isinstance(orders, dict) else orders}
        cases = {"start": {"storage_order": _START}, "defaults": {}, "tuned": tuned}
        for name, settings in cases.items():
            _write(bench.folder / f"tuning-{device}-{name}.toml", settings)
        choosing = ["env", f"TRICORE_TUNED=tuning-{device}-{{settings}}.toml", sys.executable, "-P", "-m", "tricore"]
        rows[device] = kept, bench.measure(f"tuning-{device}", {"settings": list(cases)}, [*choosing, *app])

    first = rows["cpu"][1]
    keys, path = panels.shown(["rate", "joules"], first), bench.folder / "tuning.png"
    title = f"Tuning MHD at {size}², from {_START} storage; {panels.energy_note(first)}"
    with panels.sheet(path, title, len(rows), len(keys)) as sheet:
        for row, (device, (kept, measurement)) in zip(sheet, rows.items(), strict=True):
            label = fill(f"kept: {settings_in_words(kept) or 'nothing'}", 48)
            for panel, key in zip(row, keys, strict=True):
                panels.bars(panel, key, {label: measurement}, device)
    return path
