"""Each rank's history of calls, and the messages that say how ranks differ when they should be at the same call."""

from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tricore.cluster import failure, world
from tricore.eviction import remember

SAME_CALLS = "Every rank must make the same calls of tricore, in the same order, with the same arguments."
PRIME, MULTIPLIER, REMEMBERED = 2**31 - 1, 48_271, 64
_MOST_DESCRIPTIONS = 1 << 14


class Label(int):
    """Which field or points a call is given. Ranks compare the number, and messages show the text."""

    text: str

    @classmethod
    def of(cls, grid: int, number: int, text: str) -> "Label":
        label = cls(grid << 32 | number)
        label.text = text
        return label

    def __str__(self) -> str:
        return self.text


class HistoryEntry(NamedTuple):
    checksum: int
    """The running checksum, of this entry and all before it."""
    name: str
    labels: tuple[Label, ...]


class Position(NamedTuple):
    """Where a rank is, at a collective or in a wait."""

    rank: int
    what: str
    place: str
    facts: Mapping[str, object]
    """What all ranks must have alike there."""
    checksum: int
    calls: int
    recent: Mapping[int, HistoryEntry]
    """The latest entries, by their index in the history."""


class HistoryRow:
    """RECENT is a ring of the latest entries, each a running checksum and the key of its description."""

    CHECKSUM, CALLS, LENGTH, RECENT = range(4)
    SIZE = RECENT + 2 * REMEMBERED


class History:
    """The calls that a rank has made. Their checksum travels with the next collective, which checks them all."""

    def __init__(self) -> None:
        #: A `HistoryRow`, which the executor extends too.
        self.words = array("q", [0] * HistoryRow.SIZE)
        self._first = 0
        self._descriptions: dict[int, tuple[str, tuple[Label, ...]]] = {}

    @property
    def checksum(self) -> int:
        return self.words[HistoryRow.CHECKSUM]

    @property
    def latest(self) -> str:
        """The name of the latest call, with which a rank can say whose messages it waits for."""
        length = self.words[HistoryRow.LENGTH]
        return self._recent(length - 1).name if length > self._first else ""

    def entry(self, checksum: int, calls: int, name: str, labels: tuple[Label, ...]) -> tuple[int, int, int]:
        """The words for some calls: what they add to the checksum, their number, and the key of their description."""
        if (key := hash((name, labels)) | 1) not in self._descriptions:
            remember(self._descriptions, key, (name, labels), _MOST_DESCRIPTIONS)
        return hash((checksum, labels)) % PRIME, calls, key

    def add(self, checksum: int, calls: int, name: str, labels: tuple[Label, ...]) -> None:
        words, (token, _, key) = self.words, self.entry(checksum, calls, name, labels)
        place = HistoryRow.RECENT + words[HistoryRow.LENGTH] % REMEMBERED * 2
        words[HistoryRow.CHECKSUM] = words[place] = (self.checksum * MULTIPLIER + token) % PRIME
        words[place + 1] = key
        words[HistoryRow.CALLS] += calls
        words[HistoryRow.LENGTH] += 1

    def restart(self) -> None:
        """Start again after a disagreement. Indices jump, so that no old note is compared with new entries."""
        self._first += 1 << 48
        self.words[: HistoryRow.RECENT] = array("q", (0, 0, self._first))

    def _recent(self, index: int) -> HistoryEntry:
        place = HistoryRow.RECENT + index % REMEMBERED * 2
        return HistoryEntry(self.words[place], *self._descriptions.get(self.words[place + 1], ("a call", ())))

    def position(self, what: str, facts: Mapping[str, object] | None = None) -> Position:
        checksum, calls, length = self.words[: HistoryRow.RECENT]
        recent = {index: self._recent(index) for index in range(max(self._first, length - REMEMBERED), length)}
        return Position(world.rank(), what, failure.place(), {**(facts or {})}, checksum, calls, recent)


def first_difference(a: Position, b: Position) -> str:
    """Describe where two ranks' histories diverge, or return "" if they do not remember that far back."""
    a, b = (a, b) if a.rank < b.rank else (b, a)
    pairs = [(entry, b.recent[place]) for place, entry in a.recent.items() if place in b.recent]
    for k, (ours, theirs) in enumerate(pairs):
        if ours.checksum == theirs.checksum:
            continue
        if ours.name != theirs.name:
            return f"rank {a.rank} has run {ours.name} where rank {b.rank} has run {theirs.name}"
        if ours.labels != theirs.labels:
            given = [", ".join(map(str, entry.labels)) for entry in (ours, theirs)]
            return f"{ours.name} was given {given[0]} on rank {a.rank}, but {given[1]} on rank {b.rank}"
        if k or len(pairs) < REMEMBERED // 2:
            return f"{ours.name} had other constants, points or over= on rank {b.rank} than on rank {a.rank}"
    return ""


def explained(positions: Sequence[Position]) -> str:
    a = positions[0]
    for b in positions:
        if b.what != a.what:
            where = f"rank {a.rank} is at {a.what}{a.place}, but rank {b.rank} at {b.what}{b.place}"
            return f"The ranks are out of step: {where}. {SAME_CALLS}"
    for b in positions:
        for name in (name for name in a.facts if repr(a.facts[name]) != repr(b.facts.get(name))):
            return (
                f"The ranks disagree at {a.what}: {name} is {a.facts[name]} on rank {a.rank}, but "
                f"{b.facts.get(name)} on rank {b.rank}. {SAME_CALLS}"
            )
    b = next((b for b in positions if b.checksum != a.checksum), positions[-1])
    how = first_difference(a, b) or f"{_progress(a)}, and {_progress(b)}"
    return f"Before {a.what}, the ranks have made different calls: {how}. {SAME_CALLS}"


def _progress(position: Position) -> str:
    last = [f", the last of {entry.name}" for entry in position.recent.values()][-1:]
    return f"rank {position.rank} has run {position.calls:,} call(s){''.join(last)}"
