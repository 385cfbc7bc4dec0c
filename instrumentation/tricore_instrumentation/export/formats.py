"""Choose an exporter, and see that its output appears whole or not at all."""

import os
from importlib import import_module
from pathlib import Path

from tricore_instrumentation.drafts import draft_folder, publish
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.reader.model import Record

#: For each format: its module, the ending of its output's default name, and whether it needs a timeline.
FORMATS = {
    "perfetto": ("perfetto", ".perfetto.json.gz", True),
    "otf2": ("otf", "-otf2", True),
    "csv": ("csv_tables", "-csv", False),
    "hatchet": ("hatchet", ".hatchet.json", False),
}


def export_record(record: Record, format: str, output: str | os.PathLike[str]) -> Path:
    """Write `record` to `output` as "perfetto", "otf2", "csv" or "hatchet", and return the file or folder to open.

    An existing file is replaced. It raises a `TricoreError` if `output` is a folder that is not empty or cannot be
    written, or if the format needs a timeline and the record has none.

    >>> export_record(read_record("run1"), "csv", "tables")  # doctest: +SKIP
    """
    if format not in FORMATS:
        raise TricoreError(f"The format is {format!r}, but must be one of: {', '.join(FORMATS)}.")
    module, _, needs_timeline = FORMATS[format]
    if needs_timeline and not any(facts.get("timeline") for facts in record.facts.values()):
        raise TricoreError(f"This record has only totals, and {format} needs a timeline. Export csv or hatchet.")
    target, write = Path(output), import_module(f"{__package__}.{module}").write
    if target.suffix == ".tcr":
        raise TricoreError(f"Cannot write {target}: that is a name for a record's own files.")
    with draft_folder(target) as folder:
        opened: str = write(record, folder, target.name)
        made = sorted(folder.iterdir(), key=Path.is_file)
        for draft in made:
            place = target.with_name(draft.name)
            if place.exists() and (draft.is_dir() != place.is_dir() or (place.is_dir() and any(place.iterdir()))):
                raise TricoreError(f"Cannot write {place}: it already exists. Remove it, or give another name.")
        for draft in made:
            publish(draft, target.with_name(draft.name))
    return target.parent / opened
