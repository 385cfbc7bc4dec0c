"""The files that a job asks for: check them before the run, and write them after it."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import prod
from pathlib import Path

import numpy as np

import tricore as tc
from tricore.io import check_output, check_plot, once, replacing
from tricore_apps.wave.job.settings import Job
from tricore_apps.wave.output import gathers
from tricore_apps.wave.output.parts_folder import Store
from tricore_apps.wave.output.snapshots import SnapshotSchedule, xdmf
from tricore_apps.wave.survey.plan import Survey

_SUFFIXES = {
    "output": gathers.SUFFIXES,
    "snapshots": (".h5", ".hdf5"),
    "plot": (".png", ".pdf", ".svg"),
    "animation": (".gif",),
}
#: How the first bytes of a file show that this app wrote it.
_XDMF_MARK, _RSF_MARK, _TELLING_BYTES = b'<Grid Name="wavefield" GridType="Collection"', b"tricore\n\t", 256


def _asked_for(job: Job) -> list[tuple[str, Path]]:
    """Each file, with the name of its flag."""
    others = ((name, getattr(job, name)) for name in _SUFFIXES if name != "output")
    return [*(("output", path) for path in job.output), *((name, path) for name, path in others if path)]


def _made(name: str, path: Path) -> list[Path]:
    return [path, *([path.with_suffix(".xdmf")] if name == "snapshots" else gathers.companions(path))]


def files(job: Job) -> list[Path]:
    """All that the job writes."""
    return [file for name, path in _asked_for(job) for file in _made(name, path)]


def check_paths(job: Job, inputs: Sequence[Path]) -> None:
    """Find now whatever would stop the files from being written after the run."""
    written: set[str] = set()
    for name, path in _asked_for(job):
        check = check_plot if name in ("plot", "animation") else check_output
        check(path, f"--{name}", _SUFFIXES[name], inputs)
        if name == "snapshots" and ":" in path.name:
            raise tc.TricoreError(f"--snapshots is {path}, but XDMF cannot refer to a name with a colon.")
        for file in _made(name, path):
            check_output(file, f"--{name}", [file.suffix.lower()], inputs)
            if os.path.realpath(file) in written:
                raise tc.TricoreError(f"{file} would be written twice. Choose another name for --{name}.")
            written.add(os.path.realpath(file))
        for file in _made(name, path)[1:]:
            if file.exists() and not _is_own_side_file(file):
                raise tc.TricoreError(
                    f"--{name} {path} would also replace {file}, which tricore did not write. Move that file away, "
                    "or choose another name."
                )


def _is_own_side_file(file: Path) -> bool:
    """No flag names these files, so the user may not know that they are at stake. RSF's binary goes by its header."""
    with suppress(OSError), Path(str(file).removesuffix("@")).open("rb") as stream:
        start = stream.read(_TELLING_BYTES)
        return _XDMF_MARK in start if file.suffix == ".xdmf" else start.startswith(_RSF_MARK)
    return False


def check_room(job: Job, store: Store, pending: int, films: Mapping[str, SnapshotSchedule]) -> None:
    """The store needs room for the shots still to come, and the first output for all of them, often on one disk."""
    survey = store.survey
    gather = len(survey.geometry.spread) * survey.clock.samples
    kept = gather * pending
    kept += sum(len(f.steps) * prod(f.shape) for name, f in films.items() if not _is_begun(store.film(name, f)))
    needs = [
        (store.folder.resolve().parent, kept),
        *((p.resolve().parent, gather * survey.shots) for p in job.output[:1]),
    ]
    for folder, _ in needs:
        values = sum(count for other, count in needs if other.stat().st_dev == folder.stat().st_dev)
        needed, free = values * np.dtype(survey.numerics.dtype).itemsize, shutil.disk_usage(folder).free
        if needed > free:
            raise tc.TricoreError(
                f"The files need {needed / 1e9:,.1f} GB in {folder}, which has {free / 1e9:,.1f} GB free. "
                "Write them elsewhere, or use a longer --interval or --snapshot-interval."
            )


def _is_begun(film: Path) -> bool:
    return any(film.parent.glob(f"{film.stem}.*"))


def check_formats(job: Job, survey: Survey) -> None:
    for path in job.output:
        gathers.check_format(path, survey)


def write(job: Job, store: Store, films: Mapping[str, SnapshotSchedule], ranks: tc.Groups) -> None:
    """Collective. `ranks` has a group for each rank."""
    for path in job.output:
        gathers.write_gathers(path, store, ranks)
    once(lambda: _write_wavefield(job, store, {name: store.film(name, film) for name, film in films.items()}))


def _write_wavefield(job: Job, store: Store, films: Mapping[str, Path]) -> None:
    if job.snapshots:
        with replacing(job.snapshots) as draft:
            try:
                os.link(films["snapshots"], draft)
            except OSError:  # It is another file system, or one without links.
                shutil.copyfile(films["snapshots"], draft)
        with replacing(job.snapshots.with_suffix(".xdmf")) as draft:
            draft.write_bytes(xdmf(job.snapshots))
    if job.plot or job.animation:
        from tricore_apps.wave.output import pictures

        for path, draw in ((job.plot, pictures.draw), (job.animation, pictures.animate)):
            if path:
                with replacing(path) as draft:
                    draw(draft, store, films["section"])
