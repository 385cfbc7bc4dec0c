"""One metric over many entries: its spread in groups of them, and its course from version to version."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.compare.boxplot import Box, box
from tricore_instrumentation.store.compare.distances import metrics_under
from tricore_instrumentation.store.compare.legend import counted
from tricore_instrumentation.store.compare.units import percent, spelled, unlike_sources
from tricore_instrumentation.store.compare.versions import Order, explained, in_order
from tricore_instrumentation.store.entries import Entry
from tricore_instrumentation.store.ingest.migration import REDEFINED

GROUPINGS = ("app", "name", "version", "experiment", "host", "tag")
_MOST_GROUPS, _MOST_SERIES, _MOST_VERSIONS = 40, 8, 200


@dataclass(frozen=True)
class Group:
    name: str
    """Empty for the entries that lack the label."""
    box: Box
    ids: list[str]


@dataclass(frozen=True)
class Spread:
    sentences: list[str]
    metric: str
    by: str
    groups: list[Group]


@dataclass(frozen=True)
class Series:
    name: str
    points: list[Group]
    """One for each version that it has, oldest first."""


@dataclass(frozen=True)
class Trend:
    sentences: list[str]
    metric: str
    by: str
    versions: list[str]
    by_date: list[str]
    """The versions that are no release numbers, and so are placed by their dates."""
    series: list[Series]


def _having(entries: Sequence[Entry], metric: str) -> list[Entry]:
    if not metric:
        raise TricoreError("Name a metric, such as seconds.")
    if found := [entry for entry in entries if metric in entry.metrics]:
        return found
    first = metrics_under([metric], set().union(*(entry.metrics for entry in entries)))[0]
    raise TricoreError(f"{metric!r} stands for several metrics. Choose one, such as {first!r}.")


def _grouped(entries: Sequence[Entry], by: str) -> dict[str, list[Entry]]:
    """The largest groups come first."""
    if by not in GROUPINGS:
        raise TricoreError(f"Cannot group entries by {by!r}. Choose one of: {', '.join(GROUPINGS)}.")
    groups = defaultdict(list)
    for entry in entries:
        for name in (entry.tags or [""]) if by == "tag" else [getattr(entry, by)]:
            groups[name].append(entry)
    return dict(sorted(groups.items(), key=lambda pair: (-len(pair[1]), pair[0])))


def _group(name: str, entries: Sequence[Entry], metric: str) -> Group:
    return Group(name, box([entry.metrics[metric] for entry in entries]), [entry.id for entry in entries])


def _mixed_analyses(entries: Sequence[Entry], metric: str) -> Iterator[str]:
    old = sum(entry.old_analysis for entry in entries)
    if metric.partition(".")[0] in REDEFINED and 0 < old < len(entries):
        yield (
            f"Analysed by tricore 0.1, which also counted start-up: {counted(old, 'run', 'runs')}. "
            "That alone can make a difference, and `tricore store check` allows for it."
        )


def spread(entries: Sequence[Entry], metric: str, by: str = "app") -> Spread:
    measured = _having(entries, metric)
    members = _grouped(measured, by)
    groups = [_group(name, members[name], metric) for name in list(members)[:_MOST_GROUPS]]
    groups.sort(key=lambda group: group.box.median)
    whole = _group("", measured, metric).box
    sentences = [f"Over {counted(whole.count)}, the median of {metric} is {spelled(metric, whole.median)}."]
    if groups[0].box.median < groups[-1].box.median:
        lo, hi = (
            f"{own.name or f'those with no {by}'} ({spelled(metric, own.box.median)})"
            for own in (groups[0], groups[-1])
        )
        sentences.append(f"It is least for {lo}, and greatest for {hi}.")
    sentences += _mixed_analyses(measured, metric)
    if unlike := unlike_sources(measured, metric):
        sentences.insert(0, unlike)
    if len(members) > len(groups):
        sentences.append(f"These are the {len(groups)} largest of {len(members):,} groups.")
    if by == "version":
        order = in_order([entry for group in groups if group.name for entry in members[group.name]])
        groups.sort(key=lambda group: order.versions.index(group.name) if group.name else -1)
        sentences += explained(order)
    return Spread(sentences, metric, by, groups)


def _last_step(series: Series, metric: str) -> tuple[float, str]:
    """How much the newest version changed the median, and that in words."""
    old, new = series.points[-2:]
    before, after = old.box.median, new.box.median
    change = abs(after - before) / abs(before) if before else float(after != before)
    subject = f"{metric} of {series.name}" if series.name else metric
    if change < 0.005:
        return change, f"From {old.name} to {new.name}, {subject} stayed at {spelled(metric, after)}."
    way = ("rose" if after > before else "fell") + f" {percent(change)}" * bool(before)
    is_noise = max(old.box.low, new.box.low) <= min(old.box.high, new.box.high)
    doubt = " The two versions' values overlap." * is_noise
    values = f"{spelled(metric, before)} to {spelled(metric, after)}"
    return change, f"From {old.name} to {new.name}, {subject} {way}: {values}.{doubt}"


def _steps(series: Sequence[Series], metric: str) -> Iterator[str]:
    steps = sorted((_last_step(own, metric) for own in series if len(own.points) > 1), reverse=True)
    yield from [words for _, words in steps[:4]] or [f"There is only one version of each so far, with {metric}."]


def trend(entries: Sequence[Entry], metric: str, by: str = "app") -> Trend:
    measured = _having(entries, metric)
    if not (versioned := [entry for entry in measured if entry.version]):
        raise TricoreError(f"No entry that has {metric} has a version. Give one when you add it, with --app-version.")
    members = _grouped(versioned, by)
    chosen = dict(list(members.items())[:_MOST_SERIES])
    every, others = in_order([entry for own in chosen.values() for entry in own])
    versions, series = every[-_MOST_VERSIONS:], []
    by_date = [version for version in others if version in versions]
    for name in sorted(chosen):
        own = _grouped(chosen[name], "version")
        if points := [_group(version, own[version], metric) for version in versions if version in own]:
            series.append(Series(name, points))
    sentences = [*_steps(series, metric), *_mixed_analyses(versioned, metric), *explained(Order(versions, by_date))]
    if unlike := next(filter(None, (unlike_sources(own, metric) for own in chosen.values())), None):
        sentences.insert(0, unlike)
    for label in ("name", "host"):
        if any(len({getattr(entry, label) for entry in own}) > 1 for own in chosen.values()):
            sentences.append(f"A line joins entries with different {label}s. If they are unlike, group by {label}.")
    if any(len({entry.kind for entry in own}) > 1 for own in chosen.values()):
        sentences.append("A line joins entries of different kinds, such as runs and profiles. Filter by kind.")
    if len(members) > len(series):
        sentences.append(f"These are the {len(series)} largest of {len(members):,} groups.")
    if len(every) > len(versions):
        sentences.append(f"These are the last {len(versions)} of {len(every):,} versions.")
    if len(measured) > len(versioned):
        sentences.append(f"Left out, for lack of a version: {counted(len(measured) - len(versioned))}.")
    return Trend(sentences, metric, by, versions, by_date, series)
