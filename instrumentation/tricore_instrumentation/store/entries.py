"""What a store knows of each thing that it holds, and the labels that people give it."""

import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from typing import Any

from tricore_instrumentation.errors import TricoreError

KINDS = ("run", "profile", "probe", "result")
#: The labels that are text, and how many characters each may have.
LONGEST = {"name": 300, "app": 200, "version": 200, "experiment": 200, "host": 255, "notes": 10_000}
LONGEST_WORD, MOST_TAGS, MOST_METRICS = 200, 100, 1000
ID_DIGITS = 16
#: The tag of the entries that others are compared with.
BENCHMARK = "benchmark"
_NEW_IN_VERSION_2 = {"digest": "", "incomplete": "", "energy_source": "", "old_analysis": False}
_UNFIT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def check_text(called: str, text: object, longest: int, allowed: str = "") -> None:
    if not isinstance(text, str):
        raise TricoreError(f"{called} is {text!r:.40}, but must be text.")
    if len(text) > longest:
        raise TricoreError(f"{called} has {len(text):,} characters, but may have {longest:,} at most.")
    if unfit := set(_UNFIT.findall(text)) - set(allowed):
        raise TricoreError(f"{called}, {text[:40]!r}, holds {min(unfit)!r}, which is not a character of text.")


def check_words(called: str, words: Collection[str], most: int) -> None:
    """Tags, or the names of metrics."""
    if isinstance(words, str):
        raise TricoreError(f"The {called}s are {words[:40]!r}, but must be a list.")
    if len(words) > most:
        raise TricoreError(f"That makes {len(words):,} {called}s, but an entry may have {most:,} at most.")
    for word in words:
        check_text(f"A {called}", word, LONGEST_WORD)
        if not word.strip():
            raise TricoreError(f"A {called} needs a name, and cannot be empty.")


def fitted(text: object, longest: int = LONGEST_WORD) -> str:
    """A label from a file's own words, which are no reason to refuse the file."""
    return _UNFIT.sub("\N{REPLACEMENT CHARACTER}", "" if text is None else str(text))[:longest]


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max


def moment(text: str | None = None) -> str:
    """A date in the one form that is stored, which sorts as text. One with no zone is in UTC. By default, now."""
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
    found = {}
    for assignment in assignments:
        name, _, value = assignment.rpartition("=")
        try:
            found[name.strip()] = float(value)
        except ValueError:
            raise TricoreError(f"The metric is {assignment[:60]!r}, but must be like gflops=41.5.") from None
    return found


@dataclass(frozen=True, kw_only=True)
class Labels:
    """What to say of an entry. None leaves a label as it is, and tags and metrics join those that it has.

    Spaces around a label are dropped. An entry always has a name, so an empty one leaves the name as it is.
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
                moment(text)
            else:
                check_text(f"The {label}", text, LONGEST[label], "\t\r\n" * (label == "notes"))
        check_words("tag", self.tags, MOST_TAGS)
        check_words("metric", self.metrics, MOST_METRICS)
        for name, value in self.metrics.items():
            if not is_number(value):
                raise TricoreError(f"The metric {name!r} is {value!r:.40}, but must be a finite number.")

    def texts(self) -> dict[str, Any]:
        return {label: text for label in (*LONGEST, "date") if (text := getattr(self, label)) is not None}


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A run, a profile, a probe or a result, without its document and its content."""

    id: str
    """It never changes, whatever becomes of the labels."""
    kind: str
    name: str = ""
    app: str = ""
    version: str = ""
    experiment: str = ""
    host: str = ""
    notes: str = ""
    date: str
    """When it was measured, if that is known, and else when it was added."""
    added: str
    tags: tuple[str, ...] = ()
    bytes: int
    file: str
    """A safe name for the content."""
    digest: str = ""
    """Of the content, and by default the id. Entries that share it differ in app or version."""
    incomplete: str = ""
    """Why a run's figures are not those of a whole run, or else empty. Comparisons leave such a run out."""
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
    def from_json(found: Mapping[str, Any]) -> "Entry":
        found = {**_NEW_IN_VERSION_2, **found}
        known: dict[str, Any] = {name: found[name] for name in _FIELDS} | {"tags": tuple(found["tags"])}
        return Entry(**known)

    def labelled(self, labels: Labels, untag: Collection[str] = ()) -> "Entry":
        check_words("tag", untag, MOST_TAGS)
        tags = {*self.tags, *(tag.strip() for tag in labels.tags)} - {tag.strip() for tag in untag}
        metrics = {**self.metrics, **{name: float(value) for name, value in labels.metrics.items()}}
        check_words("tag", tags, MOST_TAGS)
        check_words("metric", metrics, MOST_METRICS)
        texts = {label: text if label == "notes" else text.strip() for label, text in labels.texts().items()}
        texts |= {"name": texts.get("name") or self.name, "date": moment(labels.date or self.date)}
        return replace(self, **texts, tags=tuple(sorted(tags)), metrics=metrics)

    def check(self) -> None:
        """For one that comes from outside, as in a backup."""
        Labels(tags=self.tags, metrics=self.metrics, **{label: getattr(self, label) for label in LONGEST})
        check_text("The reason why it is incomplete", self.incomplete, LONGEST["notes"])
        check_text("The source of its energy", self.energy_source, LONGEST_WORD)
        is_whole = self.kind in KINDS and all(isinstance(getattr(self, label), str) for label in LONGEST)
        has_id = re.fullmatch(rf"[0-9a-f]{{{ID_DIGITS}}}", self.id)
        is_named = re.fullmatch(rf"{re.escape(f'{self.kind}-{self.id}')}(\.[a-z0-9]{{1,10}})?", self.file)
        is_dated = (moment(self.date), moment(self.added)) == (self.date, self.added)
        if not (is_whole and has_id and is_named and is_dated and isinstance(self.old_analysis, bool)):
            raise TricoreError("its labels are not those of an entry.")


_FIELDS = [own.name for own in fields(Entry)]
