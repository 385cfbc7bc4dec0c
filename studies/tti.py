"""Fletcher's TTI on cubes: direct and staged cross derivatives, by tricore's one kernel and by hand-written ones."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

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
        draft.write_text(json.dumps({form: count._asdict() for form, count in flops.items()}, indent=1))

    def draw_flops(panel: Any) -> None:
        rest = [count.total - count.cross for count in flops.values()]
        panel.bar(FORMS, rest, 0.6, color="#c9ced4")
        cross = panel.bar(FORMS, [count.cross for count in flops.values()], 0.6, bottom=rest, color="#5a6572")
        shares = [f"cross:\n{count.cross / count.total:.0%}" for count in flops.values()]
        panel.bar_label(cross, shares, label_type="center", color="white")
        panel.set_title("Flops a point, by the compiler's count", fontsize="medium")

    keys = ["rate", "joules", "nj_per_point"]
    return panels.draw(bench.folder / "tti.png", "Fletcher's TTI, order 8, float32", keys, rows, draw_flops)
