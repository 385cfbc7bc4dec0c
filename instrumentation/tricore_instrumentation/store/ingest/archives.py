"""A run as a few named files: from a folder or an archive, and back to either.

Only names that a record or a trace gives to its own files are ever kept, so no other name reaches the disk.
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
#: A name, a size, and how to read it.
Member = tuple[str, int, Callable[[], bytes]]

MOST_FILES = 100_000
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, gzip.BadGzipFile, EOFError, ValueError, RuntimeError)
_RANK = re.compile(r"rank-[0-9]{1,9}\.tcr")
_ANCHOR = re.compile(r"(?!\.)([^/\\\x00-\x1f\ud800-\udfff]{1,60})\.otf2")
_ZIP, _GZIP = (b"PK\3\4", b"PK\5\6"), b"\x1f\x8b"


def is_archive(content: bytes) -> bool:
    return content.startswith((*_ZIP, _GZIP)) or content[257:262] == b"ustar"


def _own(names: Collection[str], called: str) -> list[str]:
    """Of the names in one folder and below it, those of its trace or its record."""
    stems = [found[1] for name in names if (found := _ANCHOR.fullmatch(name))]
    if len(stems) > 1:
        raise TricoreError(f"{called} holds several traces. Add one at a time, such as {stems[0]}.otf2.")
    own = re.compile(rf"{re.escape(stems[0])}(\.(otf2|def|tricore\.json)|/\d{{1,20}}\.(evt|def))") if stems else _RANK
    return sorted(filter(own.fullmatch, names))


def _chosen(members: list[Member], called: str, most: int) -> Files:
    """The files of the one run, however deep it lies."""
    paths = [PurePosixPath(name) for name, _, _ in members]
    folders = {path.parent for path in paths if _RANK.fullmatch(path.name) or _ANCHOR.fullmatch(path.name)}
    if not folders:
        raise TricoreError(
            f"{called} is not a record: it has no rank-N.tcr, and no OTF2 trace. Make one with --record."
        )
    if len(folders) > 1:
        raise TricoreError(f"{called} holds {len(folders)} runs. Add one at a time.")
    [folder] = folders
    inside = {str(p.relative_to(folder)): m for p, m in zip(paths, members, strict=True) if p.is_relative_to(folder)}
    names = _own(inside, called)
    check_size(called, sum(inside[name][1] for name in names), most)
    files = {name: inside[name][2]() for name in names}
    if names[0].endswith(".tcr") and not any(MAGIC in content for content in files.values()):
        raise TricoreError(f"{called} is not a record: tricore did not write its {names[0]}.")
    return files


def from_folder(path: Path, most: int) -> Files:
    """`path` is a record's folder or one of its files, or an OTF2 anchor or its folder."""
    folder = path if path.is_dir() else path.parent
    anchors = [path] if path.suffix == ".otf2" else list(folder.glob("*.otf2"))
    found = [own for own in folder.iterdir() if own.suffix != ".otf2" and not (anchors and own.suffix == ".tcr")]
    found += [own for anchor in anchors for own in (anchor, *anchor.with_suffix("").glob("*"))]
    members = [(str(own.relative_to(folder)), own.stat().st_size, own.read_bytes) for own in found if own.is_file()]
    return _chosen(list(members), str(path), most)


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """No more than its stated size is unpacked, which other methods of compression cannot promise."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
        raise zipfile.BadZipFile(f"{member.filename!r} is encrypted, or compressed by another method than deflate")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _listed(content: bytes, called: str, most: int) -> Iterator[tuple[Member, bool]]:
    """Each member, and whether it is a plain file or a folder."""
    if content.startswith(_ZIP):
        if content.count(b"PK\1\2") > 2 * MOST_FILES:  # Before the whole index is parsed.
            raise TooLarge(f"{called} holds more than {MOST_FILES:,} files.")
        archive = zipfile.ZipFile(BytesIO(content))
        for own in archive.infolist():
            is_plain = stat.S_IFMT(own.external_attr >> 16) in (0, stat.S_IFREG, stat.S_IFDIR)
            yield (own.filename, own.file_size, partial(read_member, archive, own)), is_plain
        return
    if content.startswith(_GZIP):
        content = gzip.GzipFile(fileobj=BytesIO(content)).read(most + 1)
        check_size(f"Unpacked, {called}", len(content), most)
    with tarfile.open(fileobj=BytesIO(content), mode="r:") as tar:
        for member in tar:
            if member.size < 0 or member.offset_data + member.size > len(content):
                raise tarfile.ReadError(f"it ends within {member.name!r}")
            read = memoryview(content)[member.offset_data : member.offset_data + member.size].tobytes
            yield (member.name, member.size, read), member.isdir() or (member.isfile() and not member.issparse())


def from_archive(content: bytes, called: str, most: int) -> Files:
    """`content` is a zip, tar or gzipped tar file."""
    members: list[Member] = []
    try:
        for (name, count, read), is_plain in _listed(content, called, most):
            name = name.replace("\\", "/")
            if name.startswith("/") or ".." in name.split("/") or re.match(r"[A-Za-z]:/", name):
                raise TricoreError(f"{called} holds the path {name[:80]!r}, which leaves its folder.")
            if not is_plain:
                raise TricoreError(f"{called} holds {name[:80]!r}, a link or a device. It may hold only plain files.")
            if len(members) == MOST_FILES:
                raise TooLarge(f"{called} holds more than {MOST_FILES:,} files.")
            members.append((name, count, read))
        return _chosen(members, called, most)
    except DAMAGE as error:
        raise TricoreError(f"{called} is not a whole zip or tar archive ({error!s:.120}).") from None


def zipped(files: Files) -> bytes:
    """A record's files are compressed already."""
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
