"""How a comparison speaks of its entries."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tricore_instrumentation.store.entries import BENCHMARK, Entry


@dataclass(frozen=True)
class Named:
    id: str
    label: str
    """No two entries of one comparison have the same."""
    app: str
    is_benchmark: bool

    def __str__(self) -> str:
        """A name is often a command line, which a sentence must set apart."""
        return f"'{self.label}'"


def _apart(namesakes: Sequence[Entry]) -> dict[str, str]:
    """For each id, the labels in which the entries differ, and the id itself where those do not suffice."""
    telling = [key for key in ("version", "experiment", "host") if len({getattr(own, key) for own in namesakes}) > 1]
    words = {own.id: [getattr(own, key) for key in telling] for own in namesakes}
    uses = Counter(map(tuple, words.values()))
    return {id: ", ".join(filter(None, [*own, id[:6] * (uses[tuple(own)] > 1)])) for id, own in words.items()}


def named(entries: Sequence[Entry]) -> list[Named]:
    by_name = defaultdict(list)
    for entry in entries:
        by_name[entry.name].append(entry)
    more = {id: f" ({words})" * bool(words) for own in by_name.values() for id, words in _apart(own).items()}
    return [Named(entry.id, entry.name + more[entry.id], entry.app, BENCHMARK in entry.tags) for entry in entries]


def joined(words: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: int, one: str = "entry", many: str = "entries") -> str:
    return f"{count:,} {one if count == 1 else many}"


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
