"""What changed from one run to another."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from tricore_instrumentation.analysis.analysis import Analysis
from tricore_instrumentation.analysis.causes import OUTSIDE
from tricore_instrumentation.text import duration

#: A smaller share of the run's time is not worth a sentence.
_NOTABLE = 0.02
_MOST_NAMED, _MOST_ROWS = 3, 15


class Change(NamedTuple):
    """The mean rank's own seconds in a region, a kernel or a call. None if the run does not have it."""

    name: str
    kind: str
    before: float | None
    after: float | None

    @property
    def growth(self) -> float:
        return (self.after or 0) - (self.before or 0)

    def __str__(self) -> str:
        place = "outside any region" if self.name == OUTSIDE else f"in '{self.name}'"
        return f"{duration(abs(self.growth))} {'more' if self.growth > 0 else 'less'} {place}"


def _changes(before: Analysis, after: Analysis) -> list[Change]:
    """Matched by name, since lines move between runs. The largest come first."""
    seconds: dict[tuple[str, str], list[float | None]] = defaultdict(lambda: [None, None])
    for side, run in enumerate((before, after)):
        for entry in run.profile:
            seconds[entry.name, entry.kind][side] = entry.seconds + entry.aside_seconds
    return sorted((Change(*key, *pair) for key, pair in seconds.items()), key=lambda change: -abs(change.growth))


def _sentences(names: tuple[str, str], before: Analysis, after: Analysis, changes: list[Change]) -> Iterator[str]:
    least = _NOTABLE * max(before.seconds, after.seconds)
    times = f"{duration(after.seconds)} against {duration(before.seconds)}"
    if abs(after.seconds - before.seconds) <= least or not min(before.seconds, after.seconds):
        yield f"{names[1]} took about as long as {names[0]}: {times}."
    elif after.seconds < before.seconds:
        yield f"{names[1]} ran {before.seconds / after.seconds:.2f} times as fast as {names[0]}: {times}."
    else:
        yield f"{names[1]} took {after.seconds / before.seconds:.2f} times as long as {names[0]}: {times}."
    if before.ranks != after.ranks:
        yield f"It had {after.ranks:,} rank{'s' * (after.ranks > 1)}, and the other {before.ranks:,}."
    if notable := [change for change in changes[:_MOST_NAMED] if abs(change.growth) > least]:
        parts = list(map(str, notable))
        yield f"The mean rank spent {' and '.join(filter(None, [', '.join(parts[:-1]), parts[-1]]))}."
    if before.waits is not None and after.waits is not None:
        old, new = (sum((run.waits or {}).values()) / run.ranks for run in (before, after))
        if abs(new - old) > least:
            way = "rose" if new > old else "fell"
            yield f"A rank's waiting for others {way} from {duration(old)} to {duration(new)}."
    if before.energy.joules and after.energy.joules and before.energy.source == after.energy.source:
        how = "Modelled energy" if after.energy.modelled else "Energy"
        yield f"{how} went from {before.energy.joules:,.4g} J to {after.energy.joules:,.4g} J."
    for name, run in zip(names, (before, after), strict=True):
        if run.problems:
            yield f"The record of {name} is incomplete, so the comparison is too."


def compare(names: tuple[str, str], before: Analysis, after: Analysis) -> dict[str, Any]:
    changes = _changes(before, after)
    return {
        "sentences": list(_sentences(names, before, after, changes)),
        "rows": [change._asdict() for change in changes[:_MOST_ROWS]],
    }
