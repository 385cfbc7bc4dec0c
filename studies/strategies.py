"""The three strategies on matmul and on Laplace by Jacobi, by size."""

from pathlib import Path

from studies import panels
from studies.bench import Bench

STRATEGIES = ("plain", "edges-first", "streams")
_SIZES = {"matmul": (1024, 2048, 4096), "laplace": (512, 2048, 8192)}
_QUICK_SIZE = 128
#: Points that Jacobi updates in a run, whatever its size.
_UPDATES = {"cpu": 2e9, "cuda": 2e11}


def _app(name: str, size: int, device: str, bench: Bench) -> list[object]:
    iterations = 20 if bench.is_quick else round(_UPDATES[device] / max(size, 1024) ** 2)
    method = ["--method", "jacobi", "--iterations", iterations] if name == "laplace" else []
    return [name, "--size", size, *method, "-n", bench.ranks, "--device", device]


def run(bench: Bench) -> Path:
    rows = {
        f"{name} on {device}": {
            f"{size}²": bench.measure(
                f"strategies-{name}-{device}-{size}", {"strategy": STRATEGIES}, _app(name, size, device, bench)
            )
            for size in ([_QUICK_SIZE] if bench.is_quick else sizes)
        }
        for device in bench.devices
        for name, sizes in _SIZES.items()
    }
    first = next(iter(rows["matmul on cpu"].values()))
    keys, path = panels.shown(["rate", "share_of_peak", "gflops_per_watt"], first), bench.folder / "strategies.png"
    title = f"Strategies on {bench.ranks} ranks, in float64; {panels.energy_note(first)}"
    with panels.sheet(path, title, len(rows), len(keys)) as sheet:
        for row, (where, by_size) in zip(sheet, rows.items(), strict=True):
            for panel, key in zip(row, keys, strict=True):
                panels.bars(panel, key, by_size, where)
    return path
