"""Read a record's folder, or an OTF2 trace."""

import os
import re
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import plain
from tricore_instrumentation.reader.builder import build
from tricore_instrumentation.reader.json_schema import SchemaError
from tricore_instrumentation.reader.model import Record
from tricore_instrumentation.reader.rank_file import RankFile, read_file


def _files(folder: Path) -> dict[int, RankFile]:
    """The ranks' files that can be read. If they come from several runs, only the run with the most files is kept."""
    try:
        paths = {int(m[1]): path for path in folder.iterdir() if (m := re.fullmatch(r"rank-(\d+)\.tcr", path.name))}
        paths = {rank: path for rank, path in paths.items() if path.is_file()}  # A pipe or a device has no end.
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            files = dict(zip(sorted(paths), pool.map(read_file, map(paths.__getitem__, sorted(paths))), strict=True))
    except OSError as error:
        raise TricoreError(f"Cannot read the record {error.filename or folder}: {error.strerror}.") from None
    runs = Counter(file.facts["run"] for file in files.values() if "run" in file.facts)
    if not runs:
        what = "is too damaged to read" if paths else "is not a record: it has no rank-N.tcr. Make one with --record"
        raise TricoreError(f"{folder} {what}.")
    [(run, _)] = runs.most_common(1)
    files = {rank: f for rank, f in files.items() if (f.facts.get("run"), f.facts.get("rank")) == (run, rank)}
    for file in files.values():
        file.check()
    if len({file.facts["ranks"] for file in files.values()}) != 1:
        raise SchemaError("the files' ranks do not make one job")
    return files


def read_record(path: str | os.PathLike[str]) -> Record:
    """Read the `Record` at `path`: a folder that `--record` made, or an OTF2 trace.

    A damaged record is read as far as it can be, and its `problems` say what is missing. It raises a `TricoreError`
    if nothing can be read.

    >>> read_record("run1").messages["bytes"].sum()  # doctest: +SKIP
    """
    place = Path(path)
    if not (anchors := [place] if place.suffix == ".otf2" else sorted(place.glob("*.otf2"))):
        folder = place.parent if place.suffix == ".tcr" else place
        try:
            return build(_files(folder))
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError, zlib.error) as error:
            cause = error if isinstance(error, ValueError) else repr(error)
            raise TricoreError(f"{folder} holds a file that tricore did not write: {plain(cause):.300}.") from None
    if len(anchors) > 1:
        raise TricoreError(f"{place} holds several traces. Name one, such as {anchors[0]}.")
    from tricore_instrumentation.reader.otf import read_trace

    files, problems = read_trace(anchors[0])
    record = build(files)
    record.problems = problems or record.problems
    return record
