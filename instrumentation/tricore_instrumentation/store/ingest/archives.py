"""Read a run's files from a folder or an archive, and write them to either.

Only files with the names that a record or a trace uses are kept, so an archive cannot put any other name on the disk.
"""

import gzip
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.record.chunks import MAGIC
from tricore_instrumentation.store.errors import TooLarge, check_size

Files = dict[str, bytes]
#: A file in a folder or an archive: its name, its size, and a function that reads it.
Member = tuple[str, int, Callable[[], bytes]]

MAX_FILES = 100_000
ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    gzip.BadGzipFile,
    EOFError,
    ValueError,
    RuntimeError,
)
_RANK = re.compile(r"rank-[0-9]{1,9}\.tcr")
_ANCHOR = re.compile(r"(?!\.)([^/\\\x00-\x1f\ud800-\udfff]{1,60})\.otf2")
_ZIP, _GZIP = (b"PK\3\4", b"PK\5\6"), b"\x1f\x8b"


def is_archive(content: bytes) -> bool:
    return content.startswith((*_ZIP, _GZIP)) or content[257:262] == b"ustar"


def _run_file_names(names: Collection[str], subject: str) -> list[str]:
    """Select the names that belong to the trace, or else the record, among those under one folder."""
    stems = [found[1] for name in names if (found := _ANCHOR.fullmatch(name))]
    if len(stems) > 1:
        raise TricoreError(f"{subject} holds several traces. Add one at a time, such as {stems[0]}.otf2.")
    pattern = (
        re.compile(rf"{re.escape(stems[0])}(\.(otf2|def|tricore\.json)|/\d{{1,20}}\.(evt|def))") if stems else _RANK
    )
    return sorted(filter(pattern.fullmatch, names))


def _read_run(members: list[Member], subject: str, max_bytes: int) -> Files:
    """Find the one run among the members, in whichever folder it is, and read its files."""
    paths = [PurePosixPath(name) for name, _, _ in members]
    folders = {path.parent for path in paths if _RANK.fullmatch(path.name) or _ANCHOR.fullmatch(path.name)}
    if not folders:
        raise TricoreError(
            f"{subject} is not a record: it has no rank-N.tcr, and no OTF2 trace. Make one with --record."
        )
    if len(folders) > 1:
        raise TricoreError(f"{subject} holds {len(folders)} runs. Add one at a time.")
    [folder] = folders
    inside = {str(p.relative_to(folder)): m for p, m in zip(paths, members, strict=True) if p.is_relative_to(folder)}
    names = _run_file_names(inside, subject)
    check_size(subject, sum(inside[name][1] for name in names), max_bytes)
    files = {name: inside[name][2]() for name in names}
    if names[0].endswith(".tcr") and not any(MAGIC in content for content in files.values()):
        raise TricoreError(f"{subject} is not a record: tricore did not write its {names[0]}.")
    return files


def from_folder(path: Path, max_bytes: int) -> Files:
    """`path` is a record's folder or one of its files, or an OTF2 anchor or its folder."""
    folder = path if path.is_dir() else path.parent
    anchors = [path] if path.suffix == ".otf2" else list(folder.glob("*.otf2"))
    found = [file for file in folder.iterdir() if file.suffix != ".otf2" and not (anchors and file.suffix == ".tcr")]
    found += [file for anchor in anchors for file in (anchor, *anchor.with_suffix("").glob("*"))]
    files = filter(Path.is_file, found)
    members: list[Member] = [(str(file.relative_to(folder)), file.stat().st_size, file.read_bytes) for file in files]
    return _read_run(members, str(path), max_bytes)


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Unpack no more than the member's stated size. Only stored and deflated members can be limited in that way."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
        raise zipfile.BadZipFile(f"{member.filename!r} is encrypted, or compressed by another method than deflate")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _list_members(content: bytes, subject: str, max_bytes: int) -> Iterator[tuple[Member, bool]]:
    """Yield each member of an archive, and whether it is a plain file or a folder, as opposed to a link or device."""
    if content.startswith(_ZIP):
        if content.count(b"PK\1\2") > 2 * MAX_FILES:  # Count the index's entries before zipfile parses them all.
            raise TooLarge(f"{subject} holds more than {MAX_FILES:,} files.")
        archive = zipfile.ZipFile(BytesIO(content))
        for info in archive.infolist():
            is_plain = stat.S_IFMT(info.external_attr >> 16) in (0, stat.S_IFREG, stat.S_IFDIR)
            yield (info.filename, info.file_size, partial(read_member, archive, info)), is_plain
        return
    if content.startswith(_GZIP):
        content = gzip.GzipFile(fileobj=BytesIO(content)).read(max_bytes + 1)
        check_size(f"Unpacked, {subject}", len(content), max_bytes)
    with tarfile.open(fileobj=BytesIO(content), mode="r:") as tar:
        for member in tar:
            if member.size < 0 or member.offset_data + member.size > len(content):
                raise tarfile.ReadError(f"it ends within {member.name!r}")
            read = memoryview(content)[member.offset_data : member.offset_data + member.size].tobytes
            yield (member.name, member.size, read), member.isdir() or (member.isfile() and not member.issparse())


def from_archive(content: bytes, subject: str, max_bytes: int) -> Files:
    """`content` is a zip, tar or gzipped tar file."""
    members: list[Member] = []
    try:
        for (name, count, read), is_plain in _list_members(content, subject, max_bytes):
            name = name.replace("\\", "/")
            if name.startswith("/") or ".." in name.split("/") or re.match(r"[A-Za-z]:/", name):
                raise TricoreError(f"{subject} holds the path {name[:80]!r}, which leaves its folder.")
            if not is_plain:
                raise TricoreError(f"{subject} holds {name[:80]!r}, a link or a device. It may hold only plain files.")
            if len(members) == MAX_FILES:
                raise TooLarge(f"{subject} holds more than {MAX_FILES:,} files.")
            members.append((name, count, read))
        return _read_run(members, subject, max_bytes)
    except ARCHIVE_ERRORS as error:
        raise TricoreError(f"{subject} is not a whole zip or tar archive ({error!s:.120}).") from None


def zipped(files: Files) -> bytes:
    """Pack files as a zip archive. A record's files are stored as they are, since they are compressed already."""
    with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(member, content, zipfile.ZIP_STORED if name.endswith(".tcr") else zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
