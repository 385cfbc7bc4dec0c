"""Compare the profile of a proxy app with that of the full application, and say where they differ."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import joined_by_and
from tricore_instrumentation.profile.stored import CLASSES, MODELLED
from tricore_instrumentation.store.compare.legend import Named, named, number
from tricore_instrumentation.store.compare.proxy_criteria import CRITERIA, Criterion, Profile
from tricore_instrumentation.store.entries import Entry

#: A proxy is compared only with those regions of the application that take at least this share of its time.
_NOTABLE_SHARE = 0.05
_MAX_COUNTED_SHARE_GAP = 0.25


@dataclass(frozen=True)
class Dimension:
    area: str
    name: str
    proxy: float | None
    application: float | None
    words: tuple[str, str]
    """The two values, with their units."""
    difference: float | None
    """In multiples of the smallest that counts, and positive if the proxy has more. None if a value is missing."""
    differs: bool
    rule: str


@dataclass(frozen=True)
class Resemblance:
    sentences: list[str]
    cautions: list[str]
    """What limits the comparison, such as differences in how the two were run."""
    proxy: Named
    application: Named
    mix_distance: float
    dimensions: list[Dimension]


def _read(criterion: Criterion, profile: Profile) -> float | None:
    try:
        return float(criterion.read(profile))
    except (LookupError, TypeError, ZeroDivisionError):
        return None


def _difference(criterion: Criterion, proxy: float, full: float) -> float:
    """A value that is zero counts as a thousandth of the other."""
    less, more = sorted((proxy, full))
    by_gap = (more - less) / criterion.gap if criterion.gap else math.inf
    ratio = more / (less if less > 0 else more / 1000) if more > 0 else 1
    by_factor = math.log(ratio, criterion.factor) if criterion.factor > 1 else math.inf
    return math.copysign(min(by_gap, by_factor), proxy - full)


def _dimension(criterion: Criterion, proxy: Profile, application: Profile) -> Dimension:
    a, b = _read(criterion, proxy), _read(criterion, application)
    difference = None if a is None or b is None else _difference(criterion, a, b)
    first, second = ("unavailable" if value is None else criterion.words(value) for value in (a, b))
    gap = criterion.words(criterion.gap).replace(".0%", " points" if criterion.gap > 1 else " point")
    rule = ", and ".join([gap] * bool(criterion.gap) + [f"{criterion.factor:g} times"] * (criterion.factor > 1))
    return Dimension(criterion.area, criterion.name, a, b, (first, second), difference, abs(difference or 0) >= 1, rule)


def _distance(a: Profile, b: Profile) -> float:
    return math.dist(*([profile["mix"][kind] for kind in CLASSES] for profile in (a, b)))


def _verdict(names: list[Named], dimensions: list[Dimension]) -> Iterator[str]:
    areas = list(dict.fromkeys(row.area for row in dimensions))
    known = [area for area in areas if any(row.area == area and row.difference is not None for row in dimensions)]
    found = sorted((row for row in dimensions if row.differs), key=lambda row: -abs(row.difference or 0))
    unlike = [area for area in known if any(row.area == area for row in found)]
    proxy, application = names
    if not unlike:
        yield f"{proxy} resembles {application} in {joined_by_and(known)}."
    else:
        yield f"{proxy} differs from {application} in {joined_by_and(unlike)}."
    for area in unlike:
        parts = [f"{row.name} is {row.words[0]} against {row.words[1]}" for row in found if row.area == area]
        yield f"{area.capitalize()}: {'; '.join(parts[:3])}."
    if unlike and (alike := [area for area in known if area not in unlike]):
        yield f"They are alike in {joined_by_and(alike)}."
    if unknown := [area for area in areas if area not in known]:
        yield f"Not compared, for lack of figures: {joined_by_and(unknown)}."


def _remarks(proxy: Profile, application: Profile) -> Iterator[str]:
    regions = [r for r in application["regions"] if r.get("mix") and (r.get("share") or 0) >= _NOTABLE_SHARE]
    best, whole = min(regions, key=partial(_distance, proxy), default=None), _distance(proxy, application)
    if best and whole >= 5 and (apart := _distance(proxy, best)) < whole / 2:
        yield (
            f"The proxy's mix is much nearer to that of '{best['name']}', which takes {best['share']:.0%} of the "
            f"application's time: {number(apart)} percentage points from it, and {number(whole)} from the whole."
        )
    models = [set(profile["source"].get("parallel_models") or ()) for profile in (proxy, application)]
    if all(lines := [profile["source"].get("lines") for profile in (proxy, application)]):
        yield f"The proxy has {lines[0]:,} lines, and the application {lines[1]:,}."
        if missing := models[1] - models[0]:
            yield f"The proxy does not use {joined_by_and(sorted(missing))}."


def _communicate(*profiles: Profile) -> bool:
    return any(profile["layout"].get("ranks") != 1 for profile in profiles)


def _cautions(proxy: Profile, application: Profile) -> Iterator[str]:
    conditions = {"processors": ("system", "processor"), "numbers of ranks": ("layout", "ranks")}
    for words, (part, key) in (conditions | {"numbers of threads": ("layout", "threads")}).items():
        a, b = (profile[part].get(key) for profile in (proxy, application))
        if a and b and a != b:
            yield f"They ran on different {words}: {a} and {b}."
    a, b = (profile["instructions"].get("counted") or 0 for profile in (proxy, application))
    if abs(a - b) > _MAX_COUNTED_SHARE_GAP:
        yield f"Of their mixes, {a:.0%} and {b:.0%} were counted and the rest sampled, so their biases differ."
    if any(profile["memory"]["bandwidth"].get("status") == MODELLED for profile in (proxy, application)):
        yield "Bandwidth is modelled."
    if not _communicate(proxy, application):
        yield "Each ran on one rank, so communication is not compared."


def resemblance(entries: tuple[Entry, Entry], proxy: Profile, application: Profile) -> Resemblance:
    for entry in entries:
        if entry.kind != "profile":
            raise TricoreError(f"{entry.name!r} is a {entry.kind}, but this needs profiles, from `tricore profile`.")
    criteria = [each for each in CRITERIA if each.area != "communication" or _communicate(proxy, application)]
    names, dimensions = named(entries), [_dimension(criterion, proxy, application) for criterion in criteria]
    sentences = [*_verdict(names, dimensions), *_remarks(proxy, application)]
    cautions = list(_cautions(proxy, application))
    return Resemblance(sentences, cautions, names[0], names[1], _distance(proxy, application), dimensions)
