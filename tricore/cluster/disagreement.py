"""Each rank's history of calls, and the messages that say how ranks differ when they should be at the same call."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tricore.cluster import failure, world

SAME_CALLS = "Every rank must make the same calls of tricore, in the same order, with the same arguments."
_PRIME, _REMEMBERED = 2**31 - 1, 64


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


class History:
    """The calls that a rank has made. Their checksum travels with the next collective, which checks them all."""

    def __init__(self) -> None:
        self.checksum = self._calls = self._length = 0
        #: The name of the latest call, with which a rank can say whose messages it waits for.
        self.latest = ""
        self._recent: deque[tuple[int, str, tuple[Label, ...]]] = deque(maxlen=_REMEMBERED)

    def add(self, checksum: int, calls: int, name: str, labels: tuple[Label, ...]) -> None:
        self.checksum, self.latest = hash((self.checksum, checksum, labels)) % _PRIME, name
        self._recent.append((self.checksum, name, labels))
        self._calls += calls
        self._length += 1

    def restart(self) -> None:
        """Start again after a disagreement. Indices jump, so that no old note is compared with new entries."""
        self.checksum, self._calls, self._length = 0, 0, ((self._length >> 48) + 1) << 48
        self._recent.clear()

    def position(self, what: str, facts: Mapping[str, object] | None = None) -> Position:
        entries = [HistoryEntry(*entry) for entry in self._recent.copy()]
        recent = dict(enumerate(entries, self._length - len(entries)))
        return Position(world.rank(), what, failure.place(), {**(facts or {})}, self.checksum, self._calls, recent)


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
        if k or len(pairs) < _REMEMBERED // 2:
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
