"""Parse JSON, recognise profiles and probes, and extract labels and metrics."""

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
from tricore_instrumentation.store.entries import MAX_LENGTHS, Labels, is_number, sanitized, utc_date
from tricore_instrumentation.store.errors import check_version

Document = dict[str, Any]
MAX_JSON_BYTES = 64_000_000
#: Every listing of entries carries their metrics, so only this many are taken from a document, the shallowest first.
_MAX_FOUND_METRICS = 300
_MAX_DEPTH = 100
_PROBE_KEYS = {"version", "layout", "machine", "bandwidth", "random_access", "flops", "network", "gpu"}
_CACHES = {"32KiB": 2**15, "1MiB": 2**20, "32MiB": 2**25}


class Description(NamedTuple):
    kind: str
    labels: Labels
    document: Document


def _finite(text: str) -> float | None:
    return value if math.isfinite(value := float(text)) else None


def parse(content: bytes, subject: str, max_bytes: int = MAX_JSON_BYTES) -> Document | None:
    """Parse a JSON object or list. Returns None for any other content, or for more than `max_bytes`.

    NaN and infinity become null, and a list becomes {"rows": […]}.
    """
    try:
        found = json.loads(content, parse_float=_finite, parse_constant=_finite) if len(content) <= max_bytes else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(found, dict | list):
        return None
    level = [found]
    for _ in range(_MAX_DEPTH):
        parts = (part for parent in level for part in (parent.values() if isinstance(parent, dict) else parent))
        level = [part for part in parts if isinstance(part, dict | list)]
    if level:
        raise TricoreError(f"{subject} is nested more than {_MAX_DEPTH} deep.")
    return found if isinstance(found, dict) else {"rows": found}


def _numbers(document: Document) -> Iterator[tuple[str, float]]:
    """Yield each number with its dotted path, the shallowest first. Of a list, only rows with a "name" are entered."""
    waiting: deque[tuple[str, Any]] = deque(document.items())
    while waiting:
        name, value = waiting.popleft()
        if is_number(value) and name.strip():
            yield sanitized(name), float(value)
        elif isinstance(value, dict) and "value" in value and "unit" in value:
            waiting.append((name, value["value"]))
        elif isinstance(value, dict):
            waiting += ((f"{name:.200}.{key}", child) for key, child in value.items())
        elif isinstance(value, list):
            rows = (row for row in value if isinstance(row, dict) and isinstance(row.get("name"), str))
            waiting += ((f"{name:.200}.{row['name']}", row) for row in rows)


def labels_of(metrics: Document, date: object = None, **texts: object) -> Labels:
    """Make labels of `texts`, and metrics of the numbers in `metrics`. An unreadable date is left out."""
    given: dict[str, Any] = {label: sanitized(text, MAX_LENGTHS[label]) for label, text in texts.items()}
    with suppress(TricoreError):
        given["date"] = utc_date(str(date))
    return Labels(metrics=dict(islice(_numbers(metrics), _MAX_FOUND_METRICS)), **given)


def command_line(words: Sequence[str]) -> str:
    """Join a command's words, without --record and --json, which only say where its results went."""
    kept = (w for before, w in zip(["", *words], words, strict=False) if "--record" not in (before, w.split("=")[0]))
    return shlex.join(word for word in kept if word != "--json")


def app_of(program: str) -> str:
    """The app's name for a program's path. Records and profiles both use it, so that they get the same app."""
    return program.rpartition("/")[2].removesuffix(".py")


def _profile_labels(document: Document) -> Labels:
    metrics = {key: value for key, value in document.items() if key not in ("version", "regions")}
    curve = {point["bytes"]: point["rate"] for point in document["memory"]["reuse"]["miss_rate"]}
    rates = {name: curve[max(fit)] for name, size in _CACHES.items() if (fit := [n for n in curve if n <= size])}
    metrics["memory"] = document["memory"] | {"miss_rate": rates}
    name, host = command_line(document["command"]), document["system"].get("host")
    return labels_of(metrics, document.get("started"), name=name, app=app_of(document["name"]), host=host)


def _probe_labels(document: Document) -> Labels:
    metrics = {key: value for key, value in document.items() if key != "version"}
    contiguous = [row for row in document["bandwidth"] if row["stride"] == 1]
    streams = [(row["bytes"], row["threads"], row["gb_per_second"]) for row in contiguous]
    farthest = max(document["random_access"], key=lambda row: row["bytes"])
    metrics["memory"] = {"gb_per_second": max(streams)[2], "latency_ns": farthest["latency_ns"]}
    for rate in ("peak_gflops", "blas_gflops"):
        metrics[rate] = {row["dtype"]: row[rate] for row in sorted(document["flops"], key=lambda row: row["threads"])}
    host = document["machine"]["host"]
    return labels_of(metrics, document.get("date"), name=f"probe of {host}", host=host)


def describe(document: Document, subject: str) -> Description:
    kind, labelling = "profile", _profile_labels
    if document.get("format") == profiles.FORMAT:
        profiles.check(document, subject)
    elif document.keys() >= _PROBE_KEYS:
        check_version(subject, document["version"], 1, "probe")
        kind, labelling = "probe", _probe_labels
    else:
        return Description("result", labels_of(document, name=subject.rpartition("/")[2]), document)
    try:
        return Description(kind, labelling(document), document)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise TricoreError(f"{subject} is not a whole {kind} ({error!r:.80}).") from None
