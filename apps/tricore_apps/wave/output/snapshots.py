"""Snapshots of one shot's wavefield, which each rank writes from its own block while the computation goes on."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from tricore import TricoreError
from tricore.io import ArrayFile, Blocks
from tricore_apps.wave.job.settings import Job
from tricore_apps.wave.physics import Medium, Propagator
from tricore_apps.wave.survey.plan import Survey

FORMAT_VERSION = 1
#: By default there are so many frames, or fewer if they would pass so many values.
_FRAMES, _FEWEST_FRAMES, _VALUES = 50, 4, 2**29
_MOST_FRAMES, _MOST_PIXELS, _SLAB_VALUES = 10_000, 1000, 1 << 20

Window = tuple[slice, ...]


@dataclass(frozen=True)
class SnapshotSchedule:
    """Which points of which shot are kept, and at which steps."""

    shot: int
    steps: range
    picks: tuple[range, ...]
    """Indices into the shot's part of the model."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.picks))


def plan_films(job: Job, survey: Survey) -> dict[str, SnapshotSchedule]:
    """The "snapshots" of the whole wavefield, and the "section" through the source for pictures, if they are wanted."""
    shot, clock = (job.snapshot_shot or (survey.shots + 1) // 2) - 1, survey.clock
    if shot >= survey.shots:
        raise TricoreError(f"--snapshot-shot is {shot + 1}, but the shots are numbered from 1 to {survey.shots}.")
    medium = survey.model.medium.window(survey.geometry.window(shot, survey.model.medium))
    last = max(1, min(clock.steps, round(clock.duration / clock.dt)))
    frames = np.clip(_VALUES // prod(medium.shape), _FEWEST_FRAMES, _FRAMES) if job.snapshots else _FRAMES
    every = max(1, round(job.snapshot_interval / clock.dt) if job.snapshot_interval else -(-last // int(frames)))
    steps = range(every, last + 1, every)
    if not 1 <= len(steps) <= _MOST_FRAMES:
        raise TricoreError(
            f"--snapshot-interval {job.snapshot_interval} gives {len(steps):,} frames in {clock.duration:g} s, but "
            f"there must be from 1 to {_MOST_FRAMES:,}. It is in seconds."
        )
    films = {}
    if job.snapshots:
        films["snapshots"] = SnapshotSchedule(shot, steps, tuple(map(range, medium.shape)))
    if job.plot or job.animation:
        films["section"] = SnapshotSchedule(shot, steps, section(medium, survey.geometry.sources[shot]))
    return films


def section(medium: Medium, through: NDArray[np.float64]) -> tuple[range, ...]:
    """The vertical plane along x through a position, with no more points than a picture has pixels."""
    x, *_, z = (range(0, n, -(-n // _MOST_PIXELS)) for n in medium.shape)
    ys = [round((through[1] - medium.origin[1]) / medium.spacing[1])] if len(medium.shape) == 3 else []
    return (x, *(range(y, y + 1) for y in ys), z)


def read_picks(medium: Medium, name: str, picks: tuple[range, ...]) -> Iterator[tuple[Window, NDArray[Any]]]:
    """A parameter at some points, slab by slab: (the place among those points, the values)."""
    rest = tuple(slice(pick.start, pick.stop) for pick in picks[1:])
    thickness = 1 + _SLAB_VALUES // (picks[0].step * prod(part.stop - part.start for part in rest))
    for first in range(0, len(picks[0]), thickness):
        xs = picks[0][first : first + thickness]
        values = medium.read(name, (slice(xs[0], xs[-1] + 1), *rest))
        thinned = values[tuple(slice(None, None, pick.step) for pick in picks)] if values.ndim else values
        yield (slice(first, first + len(xs)),), np.broadcast_to(thinned, (len(xs), *map(len, picks[1:])))


def frame_name(frame: int) -> str:
    return f"pressure/{frame:05}"


@dataclass(frozen=True)
class SnapshotWriter:
    film: SnapshotSchedule
    file: ArrayFile
    take: Callable[[int, Any], None]
    """To be called at each of the film's steps, with this rank's block of the pressure."""

    def has_frames_to(self, step: int) -> bool:
        """Whether an earlier run has left them all."""
        return all(frame_name(frame) in self.file.kept for frame in range(bisect_right(self.film.steps, step)))


@contextmanager
def filming(
    path: Path,
    film: SnapshotSchedule,
    medium: Medium,
    waves: Propagator,
    dt: float,
    comm: Any,
    kept: Mapping[str, str] | None,
) -> Iterator[SnapshotWriter]:
    """`medium` is the one that the waves travel in.

    `kept` has the checksums of the frames that an earlier run took. Unless it is None, this run's outlast it too.
    """
    # This rank's share of the film: where it goes in a frame, and where it is in the model and in the block.
    in_frame, in_model, in_block = [], [], []
    for pick, model, block in zip(film.picks, waves.model, waves.grid.block, strict=True):
        shift = model.start - block.start
        part = slice(*np.searchsorted(np.add(pick, model.start), [block.start, block.stop]).tolist())
        own = pick[part] or range(-shift, -shift)
        in_frame.append(part)
        in_model.append(own)
        in_block.append(slice(own.start + shift, own.stop + shift, own.step))

    def velocities() -> Iterator[tuple[Window, NDArray[Any]]]:
        for (xs,), values in read_picks(medium, "vp", tuple(in_model)) if all(in_model) else ():
            yield (slice(in_frame[0].start + xs.start, in_frame[0].start + xs.stop), *in_frame[1:]), values

    arrays = {"times": dt * np.array(film.steps), "vp": Blocks(film.shape, "f4", velocities())}
    for frame, step in enumerate(film.steps):
        arrays[frame_name(frame)] = Blocks(film.shape, waves.grid.dtype, attrs={"time": step * dt})
    attrs = {
        "format": "tricore snapshots",
        "version": FORMAT_VERSION,
        "shot": film.shot + 1,
        "origin": np.add(medium.origin, np.multiply([pick.start for pick in film.picks], medium.spacing)),
        "spacing": np.multiply([pick.step for pick in film.picks], medium.spacing),
        "spacing_units": "m",
    }
    draft = None if kept is None else path.with_suffix(".unfinished")
    with ArrayFile(path, arrays, attrs, comm, draft=draft, kept=kept) as file:

        def take(step: int, block: Any) -> None:
            file.write(frame_name(film.steps.index(step)), tuple(in_frame), block[tuple(in_block)])

        yield SnapshotWriter(film, file, take)


def xdmf(path: Path) -> bytes:
    """Describe a file of snapshots to ParaView and VisIt. Their x axis is the fastest one, and so is depth."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        shape, times, size = file["vp"].shape, file["times"][:], file[frame_name(0)].dtype.itemsize
        origin, spacing = file.attrs["origin"].tolist(), file.attrs["spacing"].tolist()
    if len(shape) == 2:  # Readers differ over the plane of a 2-D mesh, but not of a 3-D one that is one point thick.
        shape, origin, spacing = (1, *shape), [0, *origin], [min(spacing), *spacing]
    add, dimensions = ElementTree.SubElement, " ".join(map(str, shape))

    def add_data(parent: ElementTree.Element, text: str, dimensions: str, format: str, precision: int) -> None:
        item = add(parent, "DataItem", Dimensions=dimensions, NumberType="Float", Precision=str(precision))
        item.attrib["Format"], item.text = format, text

    root = ElementTree.Element("Xdmf", Version="2.0")
    series = add(add(root, "Domain"), "Grid", Name="wavefield", GridType="Collection", CollectionType="Temporal")
    for frame, time in enumerate(times):
        grid = add(series, "Grid", Name=f"frame {frame}", GridType="Uniform")
        add(grid, "Time", Value=f"{time:.9g}")
        add(grid, "Topology", TopologyType="3DCoRectMesh", Dimensions=dimensions)
        geometry = add(grid, "Geometry", GeometryType="ORIGIN_DXDYDZ")
        for numbers in (origin, spacing):
            add_data(geometry, " ".join(map(str, numbers)), "3", "XML", 8)
        for name, dataset, precision in (("pressure", frame_name(frame), size), ("vp", "vp", 4)):
            attribute = add(grid, "Attribute", Name=name, AttributeType="Scalar", Center="Node")
            add_data(attribute, f"{path.name}:/{dataset}", dimensions, "HDF", precision)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))
