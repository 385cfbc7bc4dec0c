"""A sandbox for runs of the user's program: each sees the user's files as they are, and writes only to copies."""

import errno
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.experiments import mounts
from tricore_instrumentation.experiments.command_line import SANDBOX

_GATE = '#!/bin/sh\ncommand -v "$1" >/dev/null || { echo "$1: not found" >&2; exit 127; }\nexec "$@"\n'
_HINT = "If the program writes no file that matters, or works on a copy, add --unprotected before the --."
#: The errors that the sandbox's limits cause, each with what the program must have tried to do.
_LIMITS = {
    errno.EROFS: "write to a place of which the sandbox can make no copy",
    errno.EXDEV: "rename a folder, or move a file between top-level folders, which the sandbox cannot do",
    errno.EOVERFLOW: (
        "write in a folder that has another owner or group, or lies below one that has. The sandbox can copy that if "
        "the command or any environment variable names it, and another group's files after `newgrp GROUP`"
    ),
    errno.ENOSPC: "fill the disk that holds the sandbox's copies, which is that of TMPDIR",
    errno.ELOOP: "reach a folder that is mounted on demand, which needs an `ls` of it beforehand",
}


def check_inside() -> None:
    """Stop a rank that belongs to a sandboxed run, but that its launcher has started outside the sandbox."""
    if (gate := os.environ.get(SANDBOX)) and not Path(gate).exists():
        raise TricoreError(f"This rank cannot see {gate}.")


def _caches(working: Path) -> list[Path]:
    """The folders in which tricore and common libraries keep what they compile."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    names = [usual / name for name in ("tricore", "numba", "matplotlib", "fontconfig")] + ["~/.cupy", "~/.nv"]
    variables = "TRICORE_CACHE", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "PYTHONPYCACHEPREFIX"
    names += [os.environ[name] for name in variables if os.environ.get(name)]
    folders = (Path(os.path.realpath(os.path.expanduser(name))) for name in names)  # noqa: PTH111
    return [folder for folder in folders if not working.is_relative_to(folder)]


def cached_files() -> set[Path]:
    """List the files in the compilers' real caches, outside any sandbox."""
    listings = (listing for cache in _caches(Path.cwd()) for listing in os.walk(cache))
    return {Path(folder, name) for folder, _, names in listings for name in names}


def _named_folders(words: Sequence[str], working: Path) -> set[Path]:
    """The writable folders that the command's words, the environment, and links in the working folder lead to."""
    names = [*(word.rpartition("=")[2] for word in words), *os.environ.values()]
    with suppress(OSError), os.scandir(working) as entries:
        names += [entry.path for entry in entries if entry.is_symlink()]
    folders = {_nearest_folder(Path(os.path.realpath(name))) for name in names}
    return {folder for folder in folders if os.access(folder, os.W_OK)}


def _nearest_folder(path: Path) -> Path:
    return next(filter(os.path.isdir, (path, *path.parents)))


class Sandbox:
    """Each run starts from the real files. Only what earlier runs added to compilers' caches is carried over."""

    def __init__(self, scratch: Path) -> None:
        if sys.platform != "linux":
            raise TricoreError(f"Only on Linux can your files be protected from the repeated runs. {_HINT}")
        self._scratch, self._working = scratch, Path.cwd()
        self._caches = _caches(self._working)
        self._run: TemporaryDirectory[str] | None = None
        self._private, self._refusal = scratch / "inside", scratch / "refusal"
        #: Runs really write to this folder, and so can leave their records in it.
        self.shared = scratch / "shared"
        for folder in (self._private, self.shared):
            folder.mkdir()
        #: The gate is a script that only runs its arguments. It exists only inside the sandbox, so a rank that a
        #: launcher starts outside fails before it can write anything.
        self.gate = self._private / "sandbox-gate"

    @property
    def _changes(self) -> Path:
        assert self._run
        return Path(self._run.name, "changes")

    def _walk(self) -> Iterator[tuple[Path, Path, bool]]:
        """Yield (real path, copy, is_cache) for each cache folder and each other file that the latest run wrote."""
        for folder, folders, files in os.walk(self._changes) if self._run else ():
            real = "/" / Path(folder).relative_to(self._changes)
            for name in (*folders, *files):
                _make_readable(Path(folder, name))
            caches = [name for name in folders if real / name in self._caches or name == "__pycache__"]
            folders[:] = [name for name in folders if name not in caches]
            yield from ((real / name, Path(folder, name), name in caches) for name in (*caches, *files))

    def written(self) -> dict[Path, Path]:
        """Map each file that the latest run wrote to its copy."""
        return {real: copy for real, copy, is_cache in sorted(self._walk()) if not is_cache and _is_regular(copy)}

    def cached(self) -> set[Path]:
        """The files that the runs so far have added to the caches."""
        caches = ((real, copy) for real, copy, is_cache in self._walk() if is_cache)
        return {real / file.relative_to(copy) for real, copy in caches for file in copy.rglob("*") if file.is_file()}

    def renew(self, words: Sequence[str]) -> None:
        """Discard the latest run's changes, and get ready for a run of this command."""
        caches = [(real, copy) for real, copy, is_cache in self._walk() if is_cache]
        previous, self._run = self._run, TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True)
        for name in ("changes", "work"):
            Path(self._run.name, name).mkdir()
        # An unprivileged overlay cannot copy up a folder that belongs to somebody else, such as /home. So create the
        # path to each folder where the run is likely to write beforehand.
        usual = (self._working, self._scratch.parent, *(_nearest_folder(cache.parent) for cache in self._caches))
        for folder in (*usual, *_named_folders(words, self._working)):
            mounts.mirror(folder, self._changes)
        for real, copy in caches:
            if real in self._caches or real.parent.is_dir():
                with suppress(OSError):
                    copy.rename(mounts.mirror(real.parent, self._changes) / real.name)
        if previous:
            previous.cleanup()

    def enter(self) -> None:
        """Enter the sandbox. The child process calls this between fork and exec."""
        with self._refusal.open("w") as refusal:
            try:
                work = self._changes.with_name("work")
                mounts.enter(mounts.Folders(self._scratch, self._changes, work, self._private))
                self.gate.write_text(_GATE)
                self.gate.chmod(0o700)
            except OSError as error:
                refusal.write(": ".join(str(part) for part in (error.filename, error.strerror) if part))
                raise

    def refusal(self) -> TricoreError:
        """The error that explains why `enter` failed."""
        return TricoreError(
            f"Your files cannot be protected from the repeated runs here ({self._refusal.read_text()}). That takes "
            f"Linux 5.14, a TMPDIR on a local file system (yours is {self._scratch.parent}), and user namespaces, "
            "which most containers and Ubuntu 24.04's AppArmor forbid. "
            f"Nothing has been run. {_HINT}"
        )

    def has_stopped_a_rank(self, printed: bytes) -> bool:
        """Whether a launcher says that it could not find the gate."""
        return os.fsencode(self.gate) in printed and os.strerror(errno.ENOENT).encode() in printed

    def explain(self, errors: str) -> str:
        """Advice for a run that failed because of the sandbox, judged by its messages. Otherwise an empty string."""
        if str(self.gate) in errors:
            return (
                "Its launcher starts ranks on other nodes or through a service, where your files cannot be protected "
                f"from the repeated runs. They were stopped before they began. {_HINT}"
            )
        attempts = (attempt for code, attempt in _LIMITS.items() if os.strerror(code) in errors)
        return next((f"It seems to {attempt}. Your files are unchanged. {_HINT}" for attempt in attempts), "")

    def close(self) -> None:
        if self._run:
            self._run.cleanup()


def _make_readable(copy: Path) -> None:
    """Restore the owner's permission to read a file or enter a folder, which a run may have taken away."""
    is_folder = not copy.is_symlink() and copy.is_dir()
    if (is_folder or _is_regular(copy)) and not os.access(copy, os.R_OK | os.X_OK if is_folder else os.R_OK):
        copy.chmod(0o700)


def _is_regular(path: Path) -> bool:
    return not path.is_symlink() and path.is_file()
