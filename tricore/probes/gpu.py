"""Measure a GPU's peak arithmetic, its memory bandwidth, and copies to and from the host."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

from tricore.compiler.cuda.expressions import prelude
from tricore.cuda.adapter import Gpu, launch_of
from tricore.cuda.kernels import loaded
from tricore.cuda.streams import MAIN, streams_of
from tricore.probes.timing import rate

_CHAINS, _UNROLL, _BLOCKS, _THREADS = 8, 16, 4096, 256
_COPIED = 256 << 20


def source(itemsize: int) -> str:
    names = {"CHAINS": _CHAINS, "UNROLL": _UNROLL, "FMA": "fmaf" if itemsize == 4 else "fma"}
    definitions = "".join(f"#define {name} {value}\n" for name, value in names.items())
    return prelude(itemsize) + definitions + files("tricore.probes").joinpath("gpu.cu").read_text()


def _rate(gpu: Gpu, issue: Callable[[int, int], object], meet: Callable[[], None] = lambda: None) -> float:
    """The repeats a second of `issue(repeats, stream)`."""
    streams = streams_of(gpu)

    def work(repeats: int) -> None:
        issue(repeats, streams[MAIN])
        streams.finish()

    return rate(lambda: work, meet=meet)


def peak_gflops(gpu: Gpu, itemsize: int, meet: Callable[[], None] = lambda: None) -> float:
    """The peak of the ordinary cores. A matrix product on tensor cores can exceed it."""
    function = loaded(gpu, source(itemsize), "multiply_adds")
    results = gpu.zeros(_BLOCKS * _THREADS * itemsize, streams_of(gpu)[MAIN])

    def issue(repeats: int, stream: int) -> None:
        gpu.launch(launch_of(function, _BLOCKS, _THREADS, 0, (results.address, repeats)), stream)

    return _rate(gpu, issue, meet) * 2 * _CHAINS * _UNROLL * _BLOCKS * _THREADS / 1e9


def probe(gpu: Gpu) -> dict[str, Any]:
    one, other = (gpu.zeros(_COPIED, streams_of(gpu)[MAIN]) for _ in range(2))
    pinned = gpu.pinned(_COPIED)

    def copying(to: int, origin: int) -> float:
        def issue(repeats: int, stream: int) -> None:
            for _ in range(repeats):
                gpu.copy(to, origin, _COPIED, stream)

        return _rate(gpu, issue) * _COPIED / 1e9

    return {
        "name": gpu.name,
        "peak_gflops": {f"float{8 * itemsize}": peak_gflops(gpu, itemsize) for itemsize in (4, 8)},
        "memory_gb_per_second": 2 * copying(one.address, other.address),  # Each byte is read and written.
        "to_card_gb_per_second": copying(one.address, pinned.ctypes.data),
        "from_card_gb_per_second": copying(pinned.ctypes.data, one.address),
    }
