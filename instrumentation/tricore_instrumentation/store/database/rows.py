"""How both databases keep an entry: as a row of text, with its JSON and a few columns that queries search.

No tag or metric is ever a column or a key, so a new one changes no schema, and none can be taken for an operator.
Version 2 added the column `digest`. A store of version 1 is read as it is, and is upgraded before its first change.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from tricore_instrumentation.store.entries import MAX_LENGTHS, Entry
from tricore_instrumentation.store.errors import check_size
from tricore_instrumentation.store.ingest import sources
from tricore_instrumentation.store.queries import FILTERED_LABELS, Query

VERSION = 2
Row = dict[str, str]
Part = Literal["document", "content"]


class Condition(NamedTuple):
    column: str
    relation: Literal["is", "among", "holds", "from", "to"]
    """The relation "is" ignores spaces around the stored text, because version 1 kept them."""
    value: str | list[str]


def _lines(words: Iterable[str]) -> str:
    """Join words with a newline on both sides of each, so that a search for one cannot match part of another."""
    return "\n".join(["", *words, ""])


def count_lines(counts: Counter[str]) -> dict[str, int]:
    """Count single values, given the counts of cells that hold a value on each line."""
    found = Counter[str]()
    for lines, count in counts.items():
        found.update(dict.fromkeys(filter(None, (line.strip() for line in lines.split("\n"))), count))
    return dict(sorted(found.items()))


def row_of(entry: Entry) -> Row:
    """An entry's row. `shape` is a hash of its metrics' names, so that `facets` reads each list of names only once."""
    metrics = _lines(sorted(entry.metrics))
    words = [entry.id, entry.kind, *(getattr(entry, label) for label in MAX_LENGTHS), *entry.tags]
    return {column: getattr(entry, column) for column in ("id", "digest", *FILTERED_LABELS, "date", "added")} | {
        "tag": _lines(entry.tags),
        "words": _lines(words).casefold(),
        "shape": hashlib.sha256(metrics.encode()).hexdigest()[:16],
        "metric": metrics,
        "entry": json.dumps(entry.as_json(), separators=(",", ":")),
    }


def parts_of(package: sources.Package) -> dict[Part, bytes]:
    document = json.dumps(package.document, separators=(",", ":")).encode()
    check_size(f"The document of {package.entry.name}", len(document), sources.MAX_BYTES)
    return {"document": document, "content": package.content}


def conditions_of(query: Query) -> Iterator[Condition]:
    yield from (Condition(label, "is", value.strip()) for label in FILTERED_LABELS if (value := getattr(query, label)))
    yield from (Condition("tag", "holds", _lines([tag.strip()])) for tag in query.tags)
    yield from (Condition("words", "holds", word) for word in query.text.casefold().split())
    since, until = query.dates()
    if name := query.name.strip():  # The name has no column, but this text can match no other part of the JSON.
        yield Condition("entry", "holds", f',"name":{json.dumps(name)},"app":')
    if query.metric:
        yield Condition("metric", "holds", _lines([query.metric]))
    if query.ids:
        yield Condition("id", "among", list(query.ids))
    if since:
        yield Condition("date", "from", since)
    if until:
        yield Condition("date", "to", until)
