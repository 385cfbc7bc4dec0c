"""One metric over many entries: its spread in groups of them, and its course from version to version."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.compare.boxes import Box, box
from tricore_instrumentation.store.compare.naming import counted, number
from tricore_instrumentation.store.compare.space import metrics_under
from tricore_instrumentation.store.entries import Entry

GROUPINGS = ("app", "name", "version", "experiment", "host", "tag")
_MOST_GROUPS, _MOST_SERIES, _MOST_VERSIONS = 40, 8, 200
_RELEASE = re.compile(r"v?(\d{1,9}(?:\.\d{1,9})*)(?:[-.]?(dev|a|alpha|b|beta|rc|post)\.?(\d{0,9}))?")
_STAGES = {"dev": 0, "a": 1, "alpha": 1, "b": 2, "beta": 2, "rc": 3, None: 4, "post": 5}


@dataclass(frozen=True)
class Group:
    name: str
    """Empty for the entries that lack the label."""
    box: Box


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
    return Group(name, box([entry.metrics[metric] for entry in entries]))


def in_order(versions: dict[str, list[Entry]]) -> list[str]:
    """Release numbers go by their value, so 1.9, 1.10rc1, 1.10. Others, such as commits, go by their first date."""
    releases = {name: match for name in versions if (match := _RELEASE.fullmatch(name.lower()))}
    if len(releases) < len(versions):
        return sorted(versions, key=lambda name: min((entry.date, entry.added) for entry in versions[name]))

    def value(name: str) -> tuple[list[int], int, int]:
        numbers, stage, count = releases[name].groups()
        return [int(part) for part in numbers.split(".")], _STAGES[stage], int(count or 0)

    return sorted(versions, key=value)


def spread(entries: Sequence[Entry], metric: str, by: str = "app") -> Spread:
    having = _having(entries, metric)
    members = _grouped(having, by)
    groups = [_group(name, members[name], metric) for name in list(members)[:_MOST_GROUPS]]
    groups.sort(key=lambda group: group.box.median)
    whole = _group("", having, metric).box
    sentences = [f"Over {counted(whole.count)}, the median of {metric} is {number(whole.median)}."]
    if groups[0].box.median < groups[-1].box.median:
        lo, hi = (f"{own.name or f'those with no {by}'} ({number(own.box.median)})" for own in (groups[0], groups[-1]))
        sentences.append(f"It is least for {lo}, and greatest for {hi}.")
    if len(members) > len(groups):
        sentences.append(f"These are the {len(groups)} largest of {len(members):,} groups.")
    if by == "version":
        order = in_order({group.name: members[group.name] for group in groups if group.name})
        groups.sort(key=lambda group: order.index(group.name) if group.name else -1)
    return Spread(sentences, metric, by, groups)


def _last_step(series: Series, metric: str) -> tuple[float, str]:
    """How much the newest version changed the median, and that in words."""
    old, new = series.points[-2:]
    before, after = old.box.median, new.box.median
    change = abs(after - before) / abs(before) if before else float(after != before)
    subject = f"{metric} of {series.name}" if series.name else metric
    if change < 0.005:
        return change, f"From {old.name} to {new.name}, {subject} stayed at {number(after)}."
    way = ("rose" if after > before else "fell") + f" {change:,.0%}" * bool(before)
    is_noise = max(old.box.low, new.box.low) <= min(old.box.high, new.box.high)
    doubt = " The two versions' values overlap." * is_noise
    return change, f"From {old.name} to {new.name}, {subject} {way}: {number(before)} to {number(after)}.{doubt}"


def _steps(series: Sequence[Series], metric: str) -> Iterator[str]:
    steps = sorted((_last_step(own, metric) for own in series if len(own.points) > 1), reverse=True)
    yield from [words for _, words in steps[:4]] or [f"There is only one version of each so far, with {metric}."]


def trend(entries: Sequence[Entry], metric: str, by: str = "app") -> Trend:
    having = _having(entries, metric)
    if not (versioned := [entry for entry in having if entry.version]):
        raise TricoreError(f"No entry that has {metric} has a version. Give one when you add it, with --app-version.")
    members = _grouped(versioned, by)
    chosen = dict(list(members.items())[:_MOST_SERIES])
    every = in_order(_grouped([entry for own in chosen.values() for entry in own], "version"))
    versions, series = every[-_MOST_VERSIONS:], []
    for name in sorted(chosen):
        own = _grouped(chosen[name], "version")
        if points := [_group(version, own[version], metric) for version in versions if version in own]:
            series.append(Series(name, points))
    sentences = list(_steps(series, metric))
    for label in ("name", "host"):
        if any(len({getattr(entry, label) for entry in own}) > 1 for own in chosen.values()):
            sentences.append(f"A line joins entries with different {label}s. If they are unlike, group by {label}.")
    if len(members) > len(series):
        sentences.append(f"These are the {len(series)} largest of {len(members):,} groups.")
    if len(every) > len(versions):
        sentences.append(f"These are the last {len(versions)} of {len(every):,} versions.")
    if len(having) > len(versioned):
        sentences.append(f"Left out, for lack of a version: {counted(len(having) - len(versioned))}.")
    return Trend(sentences, metric, by, versions, series)
