"""Give a process its own view of the file system, in which no write reaches a real file.

Every mount is first made read-only, which is what keeps the files safe. Copy-on-write overlays are then laid over the
folders, so that writes succeed all the same. It needs Linux 5.14, and either root or user namespaces.
"""

import ctypes
import os
import re
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
#: These hold devices and the kernel's interfaces, and stay as they are.
_KERNEL = Path("/dev"), Path("/proc"), Path("/sys")
_SHARED_MEMORY = Path("/dev/shm")
#: These stay read-only. They hold the sockets of system services, which cannot be reached through an overlay.
_SERVICES = Path("/run"), Path("/var/lib")
_MOST_OVERLAYS = 200
_LIBC = ctypes.CDLL(None, use_errno=True)


class Mount(NamedTuple):
    path: Path
    kind: str
    is_writable: bool


class Folders(NamedTuple):
    """The folders in which the private view keeps what is written."""

    scratch: Path
    """The one folder that is really written. It contains the others."""
    changes: Path
    """A write to /a/b goes to a/b in this folder."""
    work: Path
    """The work directories that overlayfs requires."""
    private: Path
    """A tmpfs, whose files are visible only inside the view."""


def _call(function: str, *arguments: object) -> None:
    given = (os.fsencode(each) if isinstance(each, str | Path) else each for each in arguments)
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in given)
    if getattr(_LIBC, function)(*words):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), function)


def _mounts() -> list[Mount]:
    """List the visible mounts. Where several share a path, the last one hides the others."""
    found = {}
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, name, kind, options, *_ = line.split(b" ")
        path = Path(os.fsdecode(re.sub(rb"\\(\d{3})", lambda escape: bytes([int(escape[1], 8)]), name)))
        found[path] = Mount(path, os.fsdecode(kind), options.startswith(b"rw"))
    return list(found.values())


def _is_within(path: Path, folders: Collection[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _whole_folders(folder: Path, barriers: Collection[Path]) -> Iterator[Path]:
    """The largest folders that contain no barrier. Only root may lay an overlay over a folder with a mount in it."""
    if not (inside := [path for path in barriers if path != folder and path.is_relative_to(folder)]):
        yield folder
        return
    with suppress(OSError), os.scandir(folder) as entries:
        for child in [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]:
            if child not in inside:
                yield from _whole_folders(child, inside)


def _to_overlay(mounts: list[Mount], working: Path) -> list[Path]:
    """Choose the folders that get an overlay: first the working folder, and then those that the user may write to."""
    barriers = [*(mount.path for mount in mounts), *_KERNEL, *_SERVICES]
    usual = (m.path for m in mounts if m.is_writable and m.kind != "autofs")
    roots = (path for path in usual if not _is_within(path, (*_KERNEL, *_SERVICES)))
    folders = [folder for root in roots for folder in _whole_folders(root, barriers)]
    if not _is_within(working, folders):
        folders += [folder for folder in _whole_folders(working, barriers) if folder not in folders]
    folders.sort(key=lambda folder: (not working.is_relative_to(folder), not os.access(folder, os.W_OK)))
    return folders[:_MOST_OVERLAYS]


def _unshare() -> bool:
    """Enter a new mount namespace. Returns whether that needed a user namespace, in which the user keeps their ids."""
    with suppress(PermissionError):
        _call("unshare", _CLONE_NEWNS)
        return False
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)
    return True


def _set_read_only(path: Path, is_read_only: bool, flags: int = 0) -> None:
    to_set, to_clear = (_MOUNT_ATTR_RDONLY, 0) if is_read_only else (0, _MOUNT_ATTR_RDONLY)
    attributes = struct.pack("4Q", to_set, to_clear, 0, 0)
    _call("syscall", _MOUNT_SETATTR, _AT_FDCWD, path, flags, attributes, len(attributes))


def _pinned(folder: Path) -> Path:
    """A path that still leads to this folder after something is mounted over it, and that needs no quoting."""
    return Path(f"/proc/self/fd/{os.open(folder, os.O_PATH | os.O_DIRECTORY)}")


def mirror(folder: Path, changes: Path) -> Path:
    """Create a folder's counterpart under `changes`, with the permissions of the real folder and its parents."""
    for real in [*reversed(folder.parents), folder]:
        if not (copy := changes / real.relative_to("/")).exists():
            copy.mkdir()
            with suppress(OSError):
                copy.chmod(real.stat().st_mode | 0o700)
    return copy


def _overlay(folder: Path, lower: Path, upper: Path, work: Path, options: str) -> None:
    work.mkdir()
    layers = f"lowerdir={lower},upperdir={_pinned(upper)},workdir={_pinned(work)}"
    # Without `volatile`, the end of each run would wait until the whole disk had been flushed.
    _call("mount", "overlay", folder, "overlay", 0, f"{layers},volatile,{options}")


def enter(places: Folders) -> None:
    """Put this process, which must have one thread, into the view. Raises OSError if the system does not allow it."""
    working = Path.cwd()
    # Only root's overlays can rename a folder that was there before.
    options = "userxattr" if _unshare() else "redirect_dir=on"
    _call("mount", None, "/", None, _MS_REC | _MS_PRIVATE, None)
    mounts = _mounts()
    _call("mount", places.scratch, places.scratch, None, _MS_BIND, None)
    _set_read_only(Path("/"), True, _AT_RECURSIVE)
    _set_read_only(places.scratch, False)
    for mount in mounts:
        if mount.is_writable and _is_within(mount.path, _KERNEL) and not mount.path.is_relative_to(_SHARED_MEMORY):
            with suppress(OSError):
                _set_read_only(mount.path, False)
    _call("mount", "tmpfs", places.private, "tmpfs", 0, None)

    scratch, changes, work, private = map(_pinned, places)
    lowers = {}
    for folder in _to_overlay(mounts, working):
        with suppress(OSError):
            lowers[folder] = _pinned(folder)
    # MPI's shared memory must stay in memory, so its changes do not go to the disk with the others.
    _overlay(_SHARED_MEMORY, _pinned(_SHARED_MEMORY), mirror(_SHARED_MEMORY, private), private / "work", options)
    for number, (folder, lower) in enumerate(lowers.items()):
        try:
            _overlay(folder, lower, mirror(folder, changes), work / str(number), options)
        except OSError:
            if working.is_relative_to(folder):  # Any other folder just stays read-only.
                raise
    _call("mount", scratch, places.scratch, None, _MS_BIND | _MS_REC, None)
    os.chdir(working)
