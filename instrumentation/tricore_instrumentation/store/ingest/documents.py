"""Read JSON, tell what it is, and find its labels and its metrics."""

import json
import math
import shlex
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.profile import stored as profiles
from tricore_instrumentation.store.entries import LONGEST, Labels, fitted, is_number, moment
from tricore_instrumentation.store.errors import check_version

Document = dict[str, Any]
MOST_JSON_BYTES = 64_000_000
#: Lists carry the metrics, so a document with very many gives only those that lie least deep.
MOST_FOUND = 300
_DEEPEST = 100
_PROBE_KEYS = {"version", "layout", "machine", "bandwidth", "random_access", "flops", "network", "gpu"}
_CACHES = {"32KiB": 2**15, "1MiB": 2**20, "32MiB": 2**25}


class Description(NamedTuple):
    kind: str
    labels: Labels
    document: Document


def _finite(text: str) -> float | None:
    return value if math.isfinite(value := float(text)) else None


def parse(content: bytes, called: str, most: int = MOST_JSON_BYTES) -> Document | None:
    """None if it is no JSON object or list of `most` bytes at most.

    NaN and infinity become null, and a list becomes {"rows": […]}.
    """
    try:
        found = json.loads(content, parse_float=_finite, parse_constant=_finite) if len(content) <= most else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(found, dict | list):
        return None
    level = [found]
    for _ in range(_DEEPEST):
        parts = (part for own in level for part in (own.values() if isinstance(own, dict) else own))
        level = [part for part in parts if isinstance(part, dict | list)]
    if level:
        raise TricoreError(f"{called} is nested more than {_DEEPEST} deep.")
    return found if isinstance(found, dict) else {"rows": found}


def _numbers(document: Document) -> Iterator[tuple[str, float]]:
    """Each under its dotted path, the shallowest first. In lists, only rows that have a name have a path."""
    waiting: deque[tuple[str, Any]] = deque(document.items())
    while waiting:
        name, value = waiting.popleft()
        if is_number(value) and name.strip():
            yield fitted(name), float(value)
        elif isinstance(value, dict) and "value" in value and "unit" in value:
            waiting.append((name, value["value"]))
        elif isinstance(value, dict):
            waiting += ((f"{name:.200}.{key}", own) for key, own in value.items())
        elif isinstance(value, list):
            rows = (row for row in value if isinstance(row, dict) and isinstance(row.get("name"), str))
            waiting += ((f"{name:.200}.{row['name']}", row) for row in rows)


def labels_of(figures: Document, date: object = None, **texts: object) -> Labels:
    """A date that cannot be read is left out."""
    given: dict[str, Any] = {label: fitted(text, LONGEST[label]) for label, text in texts.items()}
    with suppress(TricoreError):
        given["date"] = moment(str(date))
    return Labels(metrics=dict(islice(_numbers(figures), MOST_FOUND)), **given)


def command_line(words: Sequence[str]) -> str:
    """Without the words that only say where its results went."""
    kept = (w for before, w in zip(["", *words], words, strict=False) if "--record" not in (before, w.split("=")[0]))
    return shlex.join(word for word in kept if word != "--json")


def app_of(program: str) -> str:
    """A program's file gives the same name to its records and to its profiles."""
    return program.rpartition("/")[2].removesuffix(".py")


def _profile(found: Document) -> Labels:
    figures = {key: own for key, own in found.items() if key not in ("version", "regions")}
    curve = {point["bytes"]: point["rate"] for point in found["memory"]["reuse"]["miss_rate"]}
    rates = {name: curve[max(fit)] for name, most in _CACHES.items() if (fit := [n for n in curve if n <= most])}
    figures["memory"] = found["memory"] | {"miss_rate": rates}
    name, host = command_line(found["command"]), found["system"].get("host")
    return labels_of(figures, found.get("started"), name=name, app=app_of(found["name"]), host=host)


def _probe(found: Document) -> Labels:
    figures = {key: own for key, own in found.items() if key != "version"}
    streams = [(row["bytes"], row["threads"], row["gb_per_second"]) for row in found["bandwidth"] if row["stride"] == 1]
    farthest = max(found["random_access"], key=lambda row: row["bytes"])
    figures["memory"] = {"gb_per_second": max(streams)[2], "latency_ns": farthest["latency_ns"]}
    for rate in ("peak_gflops", "blas_gflops"):
        figures[rate] = {row["dtype"]: row[rate] for row in sorted(found["flops"], key=lambda row: row["threads"])}
    host = found["machine"]["host"]
    return labels_of(figures, found.get("date"), name=f"probe of {host}", host=host)


def describe(document: Document, called: str) -> Description:
    kind, labelling = "profile", _profile
    if document.get("format") == profiles.FORMAT:
        profiles.check(document, called)
    elif document.keys() >= _PROBE_KEYS:
        check_version(called, document["version"], 1, "probe")
        kind, labelling = "probe", _probe
    else:
        return Description("result", labels_of(document, name=called.rpartition("/")[2]), document)
    try:
        return Description(kind, labelling(document), document)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise TricoreError(f"{called} is not a whole {kind} ({error!r:.80}).") from None
