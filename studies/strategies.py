"""The three strategies on matmul and on Laplace by Jacobi, by size."""

from pathlib import Path

from studies import panels
from studies.bench import Bench
from tricore_instrumentation.experiments.overlap import STRATEGIES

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
    title = f"Strategies on {bench.ranks} ranks, in float64"
    return panels.draw(bench.folder / "strategies.png", title, ["rate", "share_of_peak", "gflops_per_watt"], rows)
