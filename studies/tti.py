"""Fletcher's TTI on cubes: direct and staged cross derivatives, by tricore's one kernel and by hand-written ones."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from studies import panels
from studies.bench import Bench
from studies.fletcher import portable
from studies.fletcher.command import CODES, FORMS
from tricore.io import replacing

_SIZES, _QUICK_SIZE = (120, 248, 504), 24
#: Points that a run updates, in at least two steps.
_UPDATES = {"cpu": 5e7, "cuda": 5e10}


def _register(folder: Path) -> str:
    """A PYTHONPATH with which `fletcher` is an app, as it would be once a package of its own were installed."""
    (package := folder / "studies-0.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: studies\nVersion: 0\n")
    (package / "entry_points.txt").write_text("[tricore.apps]\nfletcher = studies.fletcher.command:fletcher\n")
    return os.pathsep.join([str(folder), str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])


def _app(size: int, device: str, bench: Bench) -> list[object]:
    steps = 2 if bench.is_quick else max(2, round(_UPDATES[device] / size**3))
    return ["fletcher", "--size", size, "--steps", steps, "--device", device]


def run(bench: Bench) -> Path:
    with TemporaryDirectory() as folder:
        search, sweeps = _register(Path(folder)), {"code": CODES, "cross-derivatives": FORMS}
        rows = {
            device: {
                f"{size}³": bench.measure(
                    f"tti-{device}-{size}", sweeps, _app(size, device, bench), warmup=0, PYTHONPATH=search
                )
                for size in ([_QUICK_SIZE] if bench.is_quick else _SIZES)
            }
            for device in bench.devices
        }
    flops = {form: portable.flops(form) for form in FORMS}
    with replacing(bench.folder / "tti-flops.json") as draft:
        draft.write_text(json.dumps({form: own._asdict() for form, own in flops.items()}, indent=1))

    first = next(iter(rows["cpu"].values()))
    keys, path = panels.shown(["rate", "joules", "nj_per_point"], first), bench.folder / "tti.png"
    title = f"Fletcher's TTI, order 8, float32; {panels.energy_note(first)}"
    with panels.sheet(path, title, len(rows), len(keys) + 1) as sheet:
        for (*row, last), (device, by_size) in zip(sheet, rows.items(), strict=True):
            for panel, key in zip(row, keys, strict=True):
                panels.bars(panel, key, by_size, device)
            rest = [own.total - own.cross for own in flops.values()]
            last.bar(FORMS, rest, 0.6, color="#c9ced4")
            cross = last.bar(FORMS, [own.cross for own in flops.values()], 0.6, bottom=rest, color="#5a6572")
            shares = [f"cross:\n{own.cross / own.total:.0%}" for own in flops.values()]
            last.bar_label(cross, shares, label_type="center", color="white")
            last.set_title("Flops a point, by the compiler's count", fontsize="medium")
    return path
