"""Entries for the terminal and for spreadsheets."""

from collections.abc import Sequence
from typing import TextIO

from tricore_instrumentation.formatting import aligned, shown, size
from tricore_instrumentation.spreadsheets import write_rows
from tricore_instrumentation.store.entries import Entry

_COLUMNS = ("id", "kind", "date", "name", "app", "version", "experiment", "host", "notes")
_WIDEST = 48


def _cut(text: str) -> str:
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST - 1]}…"


def _day(date: str) -> str:
    return date[:16].replace("T", " ")


def table(entries: Sequence[Entry], metrics: Sequence[str] = ()) -> str:
    """Without the labels that no entry has."""
    columns = {
        "id": [own.id for own in entries],
        "kind": [own.kind + " (incomplete)" * bool(own.incomplete) for own in entries],
        "date (UTC)": [_day(own.date) for own in entries],
        **{label: [_cut(getattr(own, label)) for own in entries] for label in _COLUMNS[3:8]},
        "tags": [_cut(", ".join(own.tags)) for own in entries],
    }
    words = [[heading, *cells] for heading, cells in columns.items() if any(cells)]
    figures = [[name, *(shown(own.metrics.get(name), ".4g") for own in entries)] for name in metrics]
    return aligned(list(zip(*words, *figures, strict=True)), left=len(words))


def details(entry: Entry) -> str:
    labels = {label: getattr(entry, label) for label in _COLUMNS[:-1]} | {"date": f"{_day(entry.date)} UTC"}
    labels |= {"added": f"{_day(entry.added)} UTC", "size": size(entry.bytes), "tags": ", ".join(entry.tags)}
    labels |= {"incomplete": entry.incomplete}
    rows = [[label, text] for label, text in labels.items() if text]
    rows += [["notes" * (number == 0), line] for number, line in enumerate(entry.notes.splitlines())]
    figures = [[name, format(value, ".6g")] for name, value in sorted(entry.metrics.items())]
    return f"{aligned(rows, left=2)}\n\n{aligned(figures)}".rstrip()


def write_csv(entries: Sequence[Entry], file: TextIO, metrics: Sequence[str] = ()) -> None:
    """A column for each of these metrics, or else for each that any entry has. One named like a label is marked."""
    names = metrics or sorted({name for own in entries for name in own.metrics})
    columns = [*_COLUMNS, *["incomplete"] * any(own.incomplete for own in entries)]
    labels = (*columns, "tags")
    rows = (
        [*(getattr(own, label) for label in columns), ", ".join(own.tags), *map(own.metrics.get, names)]
        for own in entries
    )
    write_rows(file, [*labels, *(f"{name} (metric)" if name in labels else name for name in names)], rows)
