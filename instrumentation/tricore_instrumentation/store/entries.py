"""An entry, which describes one thing that a store holds, and the labels that users give it."""

import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Any

from tricore_instrumentation.errors import TricoreError

KINDS = ("run", "profile", "probe", "result")
#: The labels that are text, and how many characters each may have.
MAX_LENGTHS = {"name": 300, "app": 200, "version": 200, "experiment": 200, "host": 255, "notes": 10_000}
MAX_WORD_LENGTH, MAX_TAGS, MAX_METRICS = 200, 100, 1000
ID_DIGITS = 16
#: The tag of the entries that others are compared with.
BENCHMARK = "benchmark"
_NEW_IN_VERSION_2 = {"digest": "", "incomplete": "", "energy_source": "", "old_analysis": False}
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def check_text(subject: str, text: object, max_length: int, allowed: str = "") -> None:
    if not isinstance(text, str):
        raise TricoreError(f"{subject} is {text!r:.40}, but must be text.")
    if len(text) > max_length:
        raise TricoreError(f"{subject} has {len(text):,} characters, but may have {max_length:,} at most.")
    if forbidden := set(_NOT_TEXT.findall(text)) - set(allowed):
        raise TricoreError(f"{subject}, {text[:40]!r}, holds {min(forbidden)!r}, which is not a character of text.")


def check_words(subject: str, words: Collection[str], max_count: int) -> None:
    """Check a list of tags, of ids or of metric names. `subject` is the word for one of them in messages."""
    if isinstance(words, str):
        raise TricoreError(f"The {subject}s are {words[:40]!r}, but must be a list.")
    if len(words) > max_count:
        raise TricoreError(f"That makes {len(words):,} {subject}s, but an entry may have {max_count:,} at most.")
    for word in words:
        check_text(f"A {subject}", word, MAX_WORD_LENGTH)
        if not word.strip():
            raise TricoreError(f"A {subject} needs a name, and cannot be empty.")


def sanitized(text: object, max_length: int = MAX_WORD_LENGTH) -> str:
    """Make a valid label of text that was found in a file, so that odd text does not get the whole file refused."""
    return _NOT_TEXT.sub("\N{REPLACEMENT CHARACTER}", "" if text is None else str(text))[:max_length]


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


def utc_date(text: str | None = None) -> str:
    """An ISO date, by default now, in the stored form, which sorts as text. A date with no zone is taken as UTC."""
    try:
        given = datetime.now(UTC) if text is None else datetime.fromisoformat(text)
        return given.replace(tzinfo=given.tzinfo or UTC).astimezone(UTC).isoformat(timespec="seconds")
    except (ValueError, TypeError, OverflowError):
        raise TricoreError(f"{text!r:.40} is not a date. Write it as 2030-01-31 or 2030-01-31T14:00+01:00.") from None


def checked_id(text: str) -> str:
    if not re.fullmatch(rf"[0-9a-f]{{4,{ID_DIGITS}}}", text.lower()):
        raise TricoreError(
            f"{text[:40]!r} is not an id. Give one that `tricore store list` shows, or 4 of its first digits."
        )
    return text.lower()


def parse_metrics(assignments: Collection[str]) -> dict[str, float]:
    metrics = {}
    for assignment in assignments:
        name, _, value = assignment.rpartition("=")
        try:
            metrics[name.strip()] = float(value)
        except ValueError:
            raise TricoreError(f"The metric is {assignment[:60]!r}, but must be like gflops=41.5.") from None
    return metrics


@dataclass(frozen=True, kw_only=True)
class Labels:
    """The labels to give an entry, as in `Labels(app="hpl", version="2.3", tags=["nightly"])`.

    A label that is None, or an empty name, leaves the entry's as it is. Tags and metrics are added to those that the
    entry has. Spaces around a label are dropped. An invalid label raises a `TricoreError`.
    """

    name: str | None = None
    app: str | None = None
    version: str | None = None
    experiment: str | None = None
    host: str | None = None
    notes: str | None = None
    date: str | None = None
    tags: Collection[str] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for label, text in self.texts().items():
            if label == "date":
                utc_date(text)
            else:
                check_text(f"The {label}", text, MAX_LENGTHS[label], "\t\r\n" * (label == "notes"))
        check_words("tag", self.tags, MAX_TAGS)
        check_words("metric", self.metrics, MAX_METRICS)
        for name, value in self.metrics.items():
            if not is_number(value):
                raise TricoreError(f"The metric {name!r} is {value!r:.40}, but must be a finite number.")

    def texts(self) -> dict[str, Any]:
        return {label: text for label in (*MAX_LENGTHS, "date") if (text := getattr(self, label)) is not None}


@dataclass(frozen=True, kw_only=True)
class Entry:
    """The labels and metrics of a run, a profile, a probe or a result. Its content is fetched from the `Store`."""

    id: str
    """The id never changes, even when the labels do."""
    kind: str
    name: str = ""
    app: str = ""
    version: str = ""
    experiment: str = ""
    host: str = ""
    notes: str = ""
    date: str
    """When the measurement was made or, if that is unknown, when the entry was added."""
    added: str
    tags: tuple[str, ...] = ()
    bytes: int
    file: str
    """A file name under which the content can safely be saved."""
    digest: str = ""
    """A hash of the content, which is by default the id. Entries with the same digest differ in app or version."""
    incomplete: str = ""
    """Why the record does not cover the whole run, or "" if it does. Comparisons leave incomplete runs out."""
    energy_source: str = ""
    """The sensors or the model that a run's joules come from. Joules from different sources cannot be compared."""
    old_analysis: bool = False
    """Whether a run's figures are those of tricore 0.1, which counted the start-up of MPI and of the recorder."""
    metrics: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.digest:
            object.__setattr__(self, "digest", self.id)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"tags": list(self.tags)}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Entry":
        stored = {**_NEW_IN_VERSION_2, **stored}
        known: dict[str, Any] = {name: stored[name] for name in _FIELDS} | {"tags": tuple(stored["tags"])}
        return Entry(**known)

    def labelled(self, labels: Labels, untag: Collection[str] = ()) -> "Entry":
        check_words("tag", untag, MAX_TAGS)
        tags = {*self.tags, *(tag.strip() for tag in labels.tags)} - {tag.strip() for tag in untag}
        metrics = {**self.metrics, **{name: float(value) for name, value in labels.metrics.items()}}
        check_words("tag", tags, MAX_TAGS)
        check_words("metric", metrics, MAX_METRICS)
        texts = {label: text if label == "notes" else text.strip() for label, text in labels.texts().items()}
        texts |= {"name": texts.get("name") or self.name, "date": utc_date(labels.date or self.date)}
        return replace(self, **texts, tags=tuple(sorted(tags)), metrics=metrics)

    def check(self) -> None:
        """Validate an entry that comes from outside the store, as from a backup."""
        Labels(tags=self.tags, metrics=self.metrics, **{label: getattr(self, label) for label in MAX_LENGTHS})
        check_text("The reason why it is incomplete", self.incomplete, MAX_LENGTHS["notes"])
        check_text("The source of its energy", self.energy_source, MAX_WORD_LENGTH)
        has_labels = self.kind in KINDS and all(isinstance(getattr(self, label), str) for label in MAX_LENGTHS)
        has_id = re.fullmatch(rf"[0-9a-f]{{{ID_DIGITS}}}", self.id)
        has_file_name = re.fullmatch(rf"{re.escape(f'{self.kind}-{self.id}')}(\.[a-z0-9]{{1,10}})?", self.file)
        has_dates = (utc_date(self.date), utc_date(self.added)) == (self.date, self.added)
        if not (has_labels and has_id and has_file_name and has_dates and isinstance(self.old_analysis, bool)):
            raise TricoreError("its labels are not those of an entry.")


_FIELDS = [attribute.name for attribute in fields(Entry)]
