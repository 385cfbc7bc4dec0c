"""The folder in which a survey keeps each finished shot until all are done, so that a stopped one can resume.

shots.sgy.parts/
    survey.json              what the shots depend on
    shot-000007.npy          appears whole, or not at all
    state-000008.h5          with --checkpoint, that of a shot under way
    snapshots-1f3a09c4.h5    named after its plan, so that another plan does not find it
    snapshots-1f3a09c4.unfinished    its frames so far, of which a checkpoint has the checksums
"""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tricore import TricoreError
from tricore.cli import inform
from tricore.io import once, replacing
from tricore_apps.wave.snapshots import Film
from tricore_apps.wave.survey import Survey
from tricore_apps.wave.values import counted

FORMAT_VERSION = 1
_MANIFEST, _SHOTS = "survey.json", "shot-*.npy"
_STATES, _UNFINISHED = "state-*.h5", "*.unfinished"
_OWN_FILES = (_SHOTS, _STATES, "snapshots-*.h5", "section-*.h5", ".tricore-*")


@dataclass(frozen=True)
class Store:
    folder: Path
    survey: Survey

    def _shot(self, shot: int) -> Path:
        return self.folder / _SHOTS.replace("*", f"{shot + 1:06}")

    def state(self, shot: int) -> Path:
        return self.folder / _STATES.replace("*", f"{shot + 1:06}")

    def film(self, name: str, film: Film) -> Path:
        return self.folder / f"{name}-{crc32(repr(film).encode()):08x}.h5"

    def save(self, shot: int, traces: NDArray[Any]) -> None:
        with replacing(self._shot(shot)) as draft, draft.open("wb") as file:
            np.save(file, traces)
        _empty(self.folder, self.state(shot).name)

    def load(self, shot: int) -> NDArray[Any]:
        try:
            traces: NDArray[Any] = np.load(self._shot(shot))
        except (OSError, ValueError, EOFError) as error:
            raise TricoreError(f"Cannot read {self._shot(shot)} ({error}). Run the same command again.") from None
        return traces

    def done(self, films: Mapping[str, Film]) -> dict[int, float]:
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
    try:
        folder.mkdir(exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise TricoreError(f"Cannot make the folder {folder}, for finished shots: {error.strerror}.") from None
    with ExitStack() as stack:
        stack.callback(os.close, descriptor)
        _lock(folder, descriptor)
        _prepare(folder, survey, restart)
        try:
            yield
        except BaseException:
            if count := len([*folder.glob(_SHOTS)]):
                inform(f"{counted(count, 'finished shot')} kept in {folder}. {remedy} will resume.")
            elif not _any(folder, _STATES, _UNFINISHED):
                _remove(folder)
            raise
        _remove(folder)


def _lock(folder: Path, descriptor: int) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise TricoreError(f"Another run is working in {folder}. Wait for it, or choose another output.") from None
    except OSError:  # Many parallel file systems have no locks.
        pass


def _prepare(folder: Path, survey: Survey, restart: bool) -> None:
    manifest = {"format": "tricore survey", "version": FORMAT_VERSION, **survey.identity}
    manifest = json.loads(json.dumps(manifest))
    if not (folder / _MANIFEST).exists() and {*folder.iterdir()} - {*folder.glob(".tricore-*")}:
        raise TricoreError(f"{folder} is needed for finished shots, but holds other files. Move it away.")
    if restart or not (_any(folder, _SHOTS) or _is_same(folder, manifest)):
        _empty(folder, *_OWN_FILES, *[_UNFINISHED] * restart)  # This job may yet be refused by the checkpoint.
        with replacing(folder / _MANIFEST) as draft:
            draft.write_text(json.dumps(manifest, indent=1))
    else:
        _check_same(folder, manifest)
        _empty(folder, ".tricore-*")


def _any(folder: Path, *patterns: str) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)


def _is_same(folder: Path, manifest: dict[str, object]) -> bool:
    with suppress(TricoreError):
        _check_same(folder, manifest)
        return True
    return False


def _check_same(folder: Path, now: dict[str, object]) -> None:
    remedy = "Restore the job to resume it, add --restart to discard them, or choose another output."
    try:
        then = dict(json.loads((folder / _MANIFEST).read_text()))
    except (OSError, ValueError, TypeError):
        raise TricoreError(f"{folder} holds shots, but its {_MANIFEST} is damaged. Add --restart.") from None
    changed = [name for name in {**then, **now} if then.get(name) != now.get(name)]
    if changed:
        changes = "; ".join(f"{name} was {then.get(name)}, and is {now.get(name)}" for name in changed[:4])
        shots = counted(len([*folder.glob(_SHOTS)]), "shot")
        raise TricoreError(f"{folder} holds {shots} of a different job: {changes}. {remedy}")


def _empty(folder: Path, *patterns: str) -> None:
    try:
        for file in [file for pattern in patterns for file in folder.glob(pattern)]:
            file.unlink(missing_ok=True)
    except OSError as error:
        raise TricoreError(f"Cannot remove {error.filename}: {error.strerror}.") from None


def _remove(folder: Path) -> None:
    """Anything that someone else has put there stays, and the manifest with it."""
    with suppress(TricoreError, OSError):
        _empty(folder, *_OWN_FILES, _UNFINISHED)
        if [file.name for file in folder.iterdir()] == [_MANIFEST]:
            _empty(folder, _MANIFEST)
            folder.rmdir()
