"""The folder in which a survey keeps each finished shot until all are done, so that a stopped one can resume.

shots.sgy.parts/
    survey.json              what the shots depend on
    shot-000007.npy          appears whole, or not at all
    state-000008.h5          with --checkpoint, that of a shot under way
    snapshots-1f3a09c4.h5    named after its plan, so that another plan does not find it
    snapshots-1f3a09c4.unfinished    its frames so far, of which a checkpoint has the checksums
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tricore import NumericalError, TricoreError
from tricore.cli import inform
from tricore.io import Lock, once, replacing
from tricore_apps.wave.job.parsers import counted
from tricore_apps.wave.output.snapshots import SnapshotSchedule
from tricore_apps.wave.survey.plan import Survey

FORMAT, FORMAT_VERSION = "tricore survey", 1
_MANIFEST = "survey.json"
#: The names of the folder's own files, as regular expressions. No file of another name is ever removed.
_SHOTS, _STATES = r"shot-\d{6,}\.npy", r"state-\d{6,}\.h5"
_FILMS, _UNFINISHED = (rf"(snapshots|section)-[0-9a-f]{{8}}\.{suffix}" for suffix in ("h5", "unfinished"))
_DRAFTS_AND_LOCKS = r"\.tricore-[0-9a-f]{8}(-[0-9a-f]{12})?\.\w+"
_OWN_FILES = (_SHOTS, _STATES, _FILMS, _DRAFTS_AND_LOCKS)


@dataclass(frozen=True)
class Store:
    folder: Path
    survey: Survey

    def _shot(self, shot: int) -> Path:
        return self.folder / f"shot-{shot + 1:06}.npy"

    def state(self, shot: int) -> Path:
        return self.folder / f"state-{shot + 1:06}.h5"

    def film(self, name: str, film: SnapshotSchedule) -> Path:
        return self.folder / f"{name}-{crc32(repr(film).encode()):08x}.h5"

    def save(self, shot: int, traces: NDArray[Any]) -> None:
        with replacing(self._shot(shot)) as draft, draft.open("wb") as file:
            np.save(file, traces)
        _unlink(self.state(shot))

    def load(self, shot: int) -> NDArray[Any]:
        try:
            traces: NDArray[Any] = np.load(self._shot(shot))
        except (OSError, ValueError, EOFError) as error:
            raise TricoreError(f"Cannot read {self._shot(shot)} ({error}). Run the same command again.") from None
        return traces

    def done(self, films: Mapping[str, SnapshotSchedule]) -> dict[int, float]:
        """The peak pressure of each shot that need not be shot again."""
        peaks, unfilmed = {}, {film.shot for name, film in films.items() if not self.film(name, film).exists()}
        for shot in set(range(self.survey.shots)) - unfilmed:
            with suppress(TricoreError):
                peaks[shot] = float(abs(self.load(shot)).max())
        return peaks


@contextmanager
def opened_store(folder: Path, survey: Survey, restart: bool, remedy: str) -> Iterator[Store]:
    """Collective. The folder is removed afterwards, unless the survey fails with something to resume from."""
    with ExitStack() as held:  # It stays empty but on the first rank.
        once(lambda: held.enter_context(_keeping(folder, survey, restart, remedy)))
        yield Store(folder, survey)
        once(held.close)


@contextmanager
def _keeping(folder: Path, survey: Survey, restart: bool, remedy: str) -> Iterator[None]:
    with Lock(folder):
        try:
            folder.mkdir(exist_ok=True)
            _prepare(folder, survey, restart)
        except OSError as error:
            raise TricoreError(f"Cannot make the folder {folder}, for finished shots: {error.strerror}.") from None
        try:
            yield
        except BaseException as error:
            if shots := _find(folder, _SHOTS):
                resumes = "" if isinstance(error, NumericalError) else f" {remedy} will resume."
                inform(f"{counted(len(shots), 'finished shot')} kept in {folder}.{resumes}")
            elif not _find(folder, _STATES, _UNFINISHED):
                _remove(folder)
            raise
        _remove(folder)


def _prepare(folder: Path, survey: Survey, restart: bool) -> None:
    now = json.loads(json.dumps({"format": FORMAT, "version": FORMAT_VERSION, **survey.identity}))
    then = _read_manifest(folder)
    if then == now and not restart:
        _empty(folder, _DRAFTS_AND_LOCKS)
        return
    if not restart and _find(folder, _SHOTS, _STATES):
        changed = [name for name in {**then, **now} if then.get(name) != now.get(name)]
        changes = "; ".join(f"{name} was {then.get(name)}, and is {now.get(name)}" for name in changed[:4])
        shots = _find(folder, _SHOTS)
        raise TricoreError(
            f"{folder} holds {counted(len(shots), 'shot') if shots else 'unfinished shots'} of a different job: "
            f"{changes}. Restore the job to resume it, add --restart to discard them, or choose another output."
        )
    _empty(folder, *_OWN_FILES, *[_UNFINISHED] * restart)  # This job may yet be refused by the checkpoint.
    with replacing(folder / _MANIFEST) as draft:
        draft.write_text(json.dumps(now, indent=1))


def _read_manifest(folder: Path) -> dict[str, Any]:
    """That of an earlier run, or nothing in a new folder. A folder that is not tricore's is refused."""
    if {*folder.iterdir()} <= {*_find(folder, _DRAFTS_AND_LOCKS)}:
        return {}
    with suppress(OSError, ValueError):
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if isinstance(manifest, dict) and manifest.get("format") == FORMAT:
            return manifest
    raise TricoreError(
        f"{folder} is needed for finished shots, but holds other files, or its {_MANIFEST} is damaged. Move it away."
    )


def _find(folder: Path, *patterns: str) -> list[Path]:
    return [file for file in folder.glob("*") if re.fullmatch("|".join(patterns), file.name)]


def _unlink(file: Path) -> None:
    try:
        file.unlink(missing_ok=True)
    except OSError as error:
        raise TricoreError(f"Cannot remove {file}: {error.strerror}.") from None


def _empty(folder: Path, *patterns: str) -> None:
    for file in _find(folder, *patterns):
        _unlink(file)


def _remove(folder: Path) -> None:
    """Anything that someone else has put there stays, and the manifest with it."""
    with suppress(TricoreError, OSError):
        _empty(folder, *_OWN_FILES, _UNFINISHED)
        if [file.name for file in folder.iterdir()] == [_MANIFEST]:
            _unlink(folder / _MANIFEST)
            folder.rmdir()
