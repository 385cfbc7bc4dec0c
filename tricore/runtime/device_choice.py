"""Choose the device that a grid lives on."""

from tricore import settings
from tricore.cluster import instruments, launcher
from tricore.cluster.communicator import Communicator
from tricore.cluster.placement import settle
from tricore.cpu.device import CpuDevice
from tricore.cpu.team import team
from tricore.cuda import adapter
from tricore.device.device import Device
from tricore.errors import TricoreError
from tricore.knobs import Knobs
from tricore.runtime.grid_settings import chosen, say
from tricore.schedule.decomposition import Decomposition

#: The card if any, the threads and the bytes of a value, of the last device to be opened.
latest: tuple[adapter.Gpu | None, int, int] | None = None


def _gpu(name: str, ranks: Communicator) -> adapter.Gpu | None:
    """This rank's card, if all ranks are to use theirs."""
    gpu, trouble = None, "some ranks have no usable GPU."
    if name == "cuda" or (name == "auto" and adapter.is_installed()):
        try:
            place = launcher.rank_on_node()  # It holds for the whole job, and not just this communicator.
            gpu = adapter.connect(ranks.rank_on_node if place is None else place)
        except TricoreError as error:
            if name == "cuda":
                raise
            trouble = str(error)
    [all_have_one] = ranks.reduce(["minimum"], [gpu is not None])
    if name == "cuda" and not all_have_one:
        raise TricoreError("This rank was told to use CUDA, but others were not, or cannot. Give all one device.")
    if name == "auto" and adapter.is_installed():
        say(f"using the GPU {gpu.name}." if gpu and all_have_one else f"using the CPU: {trouble}")
    return gpu if all_have_one else None


def open_device(
    name: str | None,
    threads: int | None,
    ranks: Communicator,
    decomposition: Decomposition,
    ndim: int,
    itemsize: int,
    knobs: Knobs,
) -> Device:
    own = settings.threads(threads)
    threads = chosen(knobs, "threads", own) if threads else knobs.get("threads", own)
    gpu, placement = _gpu(settings.device(name), ranks), settle(ranks, threads)
    global latest
    latest = gpu, placement.threads, itemsize
    if instruments.recorder:
        layout = {"device": "cuda" if gpu else "cpu", "threads": placement.threads, "dtype": f"float{8 * itemsize}"}
        instruments.recorder.note(layout=layout | ({"gpu": gpu.name} if gpu else {}))
    arguments = (ranks, decomposition, ndim, itemsize, placement.threads, knobs)
    if gpu:
        from tricore.cuda.device import CudaDevice

        return CudaDevice(gpu, *arguments)
    team().grow(placement.threads, placement.cores)
    return CpuDevice(*arguments)
