"""Set a proxy beside the application that it stands for, and say where they differ."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.profile.stored import CLASSES, MODELLED
from tricore_instrumentation.store.compare.legend import Named, joined, named, number
from tricore_instrumentation.store.compare.proxy_criteria import TRAITS, Profile, Trait
from tricore_instrumentation.store.entries import Entry

#: A region with less of the time is not what a proxy stands for.
_NOTABLE_SHARE = 0.05
_UNLIKE_COUNTING = 0.25


@dataclass(frozen=True)
class Dimension:
    area: str
    name: str
    proxy: float | None
    application: float | None
    words: tuple[str, str]
    """The two values, with their units."""
    difference: float | None
    """In multiples of the least that counts, and positive if the proxy has more. None if either value is."""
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


def _read(trait: Trait, profile: Profile) -> float | None:
    try:
        return float(trait.read(profile))
    except (LookupError, TypeError, ZeroDivisionError):
        return None


def _difference(trait: Trait, proxy: float, full: float) -> float:
    """A value that is zero counts as a thousandth of the other."""
    less, more = sorted((proxy, full))
    by_gap = (more - less) / trait.gap if trait.gap else math.inf
    ratio = more / (less if less > 0 else more / 1000) if more > 0 else 1
    return math.copysign(min(by_gap, math.log(ratio, trait.factor) if trait.factor > 1 else math.inf), proxy - full)


def _dimension(trait: Trait, proxy: Profile, application: Profile) -> Dimension:
    a, b = _read(trait, proxy), _read(trait, application)
    difference = None if a is None or b is None else _difference(trait, a, b)
    first, second = ("unavailable" if value is None else trait.words(value) for value in (a, b))
    gap = trait.words(trait.gap).replace(".0%", " points" if trait.gap > 1 else " point")
    rule = ", and ".join([gap] * bool(trait.gap) + [f"{trait.factor:g} times"] * (trait.factor > 1))
    return Dimension(trait.area, trait.name, a, b, (first, second), difference, abs(difference or 0) >= 1, rule)


def _distance(a: Profile, b: Profile) -> float:
    return math.dist(*([own["mix"][kind] for kind in CLASSES] for own in (a, b)))


def _verdict(names: list[Named], dimensions: list[Dimension]) -> Iterator[str]:
    areas = list(dict.fromkeys(own.area for own in dimensions))
    known = [area for area in areas if any(own.area == area and own.difference is not None for own in dimensions)]
    found = sorted((own for own in dimensions if own.differs), key=lambda own: -abs(own.difference or 0))
    unlike = [area for area in known if any(own.area == area for own in found)]
    proxy, application = names
    if not unlike:
        yield f"{proxy} resembles {application} in {joined(known)}."
    else:
        yield f"{proxy} differs from {application} in {joined(unlike)}."
    for area in unlike:
        parts = [f"{own.name} is {own.words[0]} against {own.words[1]}" for own in found if own.area == area]
        yield f"{area.capitalize()}: {'; '.join(parts[:3])}."
    if unlike and (alike := [area for area in known if area not in unlike]):
        yield f"They are alike in {joined(alike)}."
    if unknown := [area for area in areas if area not in known]:
        yield f"Not compared, for lack of figures: {joined(unknown)}."


def _asides(proxy: Profile, application: Profile) -> Iterator[str]:
    regions = [own for own in application["regions"] if own.get("mix") and (own.get("share") or 0) >= _NOTABLE_SHARE]
    best, whole = min(regions, key=lambda own: _distance(proxy, own), default=None), _distance(proxy, application)
    if best and whole >= 5 and (apart := _distance(proxy, best)) < whole / 2:
        yield (
            f"The proxy's mix is much nearer to that of '{best['name']}', which takes {best['share']:.0%} of the "
            f"application's time: {number(apart)} percentage points from it, and {number(whole)} from the whole."
        )
    models = [set(own["source"].get("parallel_models") or ()) for own in (proxy, application)]
    if all(lines := [own["source"].get("lines") for own in (proxy, application)]):
        yield f"The proxy has {lines[0]:,} lines, and the application {lines[1]:,}."
        if missing := models[1] - models[0]:
            yield f"The proxy does not use {joined(sorted(missing))}."


def _communicate(*profiles: Profile) -> bool:
    return any(own["layout"].get("ranks") != 1 for own in profiles)


def _cautions(proxy: Profile, application: Profile) -> Iterator[str]:
    conditions = {"processors": ("system", "processor"), "numbers of ranks": ("layout", "ranks")}
    for words, (part, key) in (conditions | {"numbers of threads": ("layout", "threads")}).items():
        a, b = (own[part].get(key) for own in (proxy, application))
        if a and b and a != b:
            yield f"They ran on different {words}: {a} and {b}."
    a, b = (own["instructions"].get("counted") or 0 for own in (proxy, application))
    if abs(a - b) > _UNLIKE_COUNTING:
        yield f"Of their mixes, {a:.0%} and {b:.0%} were counted and the rest sampled, so their biases differ."
    if any(own["memory"]["bandwidth"].get("status") == MODELLED for own in (proxy, application)):
        yield "Bandwidth is modelled."
    if not _communicate(proxy, application):
        yield "Each ran on one rank, so communication is not compared."


def resemblance(entries: tuple[Entry, Entry], proxy: Profile, application: Profile) -> Resemblance:
    for entry in entries:
        if entry.kind != "profile":
            raise TricoreError(f"{entry.name!r} is a {entry.kind}, but this needs profiles, from `tricore profile`.")
    traits = [trait for trait in TRAITS if trait.area != "communication" or _communicate(proxy, application)]
    names, dimensions = named(entries), [_dimension(trait, proxy, application) for trait in traits]
    sentences = [*_verdict(names, dimensions), *_asides(proxy, application)]
    cautions = list(_cautions(proxy, application))
    return Resemblance(sentences, cautions, names[0], names[1], _distance(proxy, application), dimensions)
