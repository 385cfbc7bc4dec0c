"""Undo what a trial does to files. Each is noted, and copied, before it is first changed.

The journal is a folder with a subfolder for each path. It holds `path`, and the `original` if there was one.
"""

import fcntl
import filecmp
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from hashlib import sha256
from pathlib import Path
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
#: For each of Python's audit events, where its arguments have a path that it changes, and that path's folder.
_CHANGED = {
    "os.remove": (0, 1),
    "os.rmdir": (0, 1),
    "os.mkdir": (0, 2),
    "os.link": (1, 3),
    "os.symlink": (1, 2),
}


def _place(name: Any, folder: int | None = -1) -> Path:
    """A last symbolic link is not followed."""
    path = Path(f"/proc/self/fd/{folder}" if folder not in (None, -1) else "", os.fsdecode(name)).absolute()
    return Path(os.path.realpath(path.parent), path.name)


class Journal:
    def __init__(self, folder: Path, exempt: Iterable[Path] = ()) -> None:
        """What lies in the `exempt` folders, such as caches, is left as the trial leaves it."""
        self._folder, self._seen, self._busy = folder, set[Path](), threading.local()
        self._exempt = [Path(os.path.realpath(own)) for own in (folder, Path("/proc"), Path("/sys"), *exempt)]

    def keep(self, path: Path) -> None:
        """Ranks may race to write one file, so the others wait until the first has copied it."""
        if path in self._seen or "__pycache__" in path.parts or any(map(path.is_relative_to, self._exempt)):
            return
        entry = self._folder / sha256(bytes(path)).hexdigest()[:20]
        entry.mkdir(parents=True, exist_ok=True)
        with (entry / "lock").open("a") as lock:
            with suppress(OSError):  # Some parallel file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
            is_special = path.exists() and not (path.is_symlink() or path.is_file() or path.is_dir())
            if not (entry / "path").exists() and not is_special:
                if path.is_symlink() or path.is_file():
                    shutil.copy2(path, entry / "original", follow_symlinks=False)
                elif path.is_dir():
                    (entry / "original").mkdir(exist_ok=True)
                (entry / "path").write_bytes(bytes(path))
        self._seen.add(path)

    def keep_target(self, name: Any) -> None:
        """For a file that is about to be opened for writing. A descriptor or a file object has been seen already."""
        if isinstance(name, str | bytes | os.PathLike):
            self.keep(Path(os.path.realpath(os.fsdecode(name))))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (event == "open" and arguments[2] & _WRITING) or event in ("os.truncate", "sqlite3.connect"):
            self.keep_target(arguments[0])
        elif event in _CHANGED:
            self.keep(_place(*(arguments[k] for k in _CHANGED[event])))
        elif event == "os.rename":
            source, target = _place(*arguments[0::2]), _place(*arguments[1::2])
            for path in (source, *([] if source.is_symlink() else source.rglob("*"))):
                self.keep(path)
                self.keep(target / path.relative_to(source))

    def watch(self) -> None:
        """From now on, follow this process's writes through Python's own functions, h5py and MPI-IO."""
        from wrapt import register_post_import_hook

        events = {"open", "os.truncate", "sqlite3.connect", "os.rename", *_CHANGED}

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in events and not getattr(self._busy, "is_set", False):
                self._busy.is_set = True
                try:
                    self._audit(event, arguments)
                finally:
                    self._busy.is_set = False

        sys.addaudithook(audit)
        register_post_import_hook(self._watch_hdf5, "h5py")
        register_post_import_hook(self._watch_mpi, "mpi4py.MPI")

    def _before(self, function: Callable[..., Any], writes: Callable[..., Any]) -> Callable[..., Any]:
        """`writes` takes the same arguments, and gives the name that the call will change, if any."""

        @wraps(function)
        def watched(*arguments: Any, **named: Any) -> Any:
            self.keep_target(writes(*arguments, **named))
            return function(*arguments, **named)

        return watched

    def _watch_hdf5(self, h5py: Any) -> None:
        def writes(_: object, name: object, mode: str = "r", *others: object, **named: object) -> object:
            return None if mode in ("r", None) else name

        h5py.File.__init__ = self._before(h5py.File.__init__, writes)

    def _watch_mpi(self, mpi: Any) -> None:
        from tricore_instrumentation.intercept.patches import overwrite

        def writes(_: object, comm: object, filename: object, amode: int = mpi.MODE_RDONLY, info: object = 0) -> object:
            return None if amode == mpi.MODE_RDONLY else filename

        for name, changed in (("Open", writes), ("Delete", lambda _, filename, info=0: filename)):
            overwrite(mpi.File, name, classmethod(self._before(vars(mpi.File)[name].__func__, changed)))

    def _entries(self) -> list[tuple[Path, Path]]:
        """Each path, and where its original would be. A folder comes before what is in it."""
        notes = self._folder.glob("*/path")
        return sorted((Path(os.fsdecode(own.read_bytes())), own.with_name("original")) for own in notes)

    def written(self) -> list[Path]:
        return [path for path, _ in self._entries() if path.is_file()]

    def undo(self) -> None:
        entries = self._entries()
        for path, original in reversed(entries):
            if path.is_symlink() or (path.is_file() and (original.is_symlink() or not original.is_file())):
                path.unlink()
            elif path.is_dir() and (original.is_symlink() or not original.is_dir()):
                with suppress(OSError):  # Somebody else has put something in it.
                    path.rmdir()
        for path, original in entries:
            if original.is_dir() and not original.is_symlink():
                path.mkdir(exist_ok=True)
            elif os.path.lexists(original) and not _is_untouched(path, original):
                if not os.access(path, os.W_OK):
                    path.unlink(missing_ok=True)
                shutil.copy2(original, path, follow_symlinks=False)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._seen.clear()


def _is_untouched(path: Path, original: Path) -> bool:
    """As after an attempt on a file that may not be written."""
    filecmp.clear_cache()
    is_there = path.is_file() and path.stat().st_mtime_ns == original.lstat().st_mtime_ns
    return is_there and filecmp.cmp(path, original, shallow=False)
