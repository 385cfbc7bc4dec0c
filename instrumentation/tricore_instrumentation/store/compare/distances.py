"""Turn entries into points, with a coordinate for each metric, so that distance measures how much they differ."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import joined_by_and
from tricore_instrumentation.profile.stored import CLASSES
from tricore_instrumentation.store.entries import Entry

MIX = tuple(f"mix.{name}" for name in CLASSES)
#: A metric whose values span more than this factor is compared by its logarithm.
_LOGARITHMIC_SPAN = 100


def hint_for(name: str, known: Collection[str]) -> str:
    """A sentence that suggests metrics, for a `name` that is not `known`."""
    close = get_close_matches(name, known, 3) or sorted(metric for metric in known if name in metric)[:3]
    return f"Did you mean {' or '.join(map(repr, close))}?" if close else "`tricore store show` lists an entry's."


def metrics_under(names: Sequence[str], known: Collection[str]) -> list[str]:
    """Expand names into known metrics. A name that is no metric is a prefix, as `mix` is of `mix.FpSIMD`."""
    found = []
    for name in names:
        matches = [name] if name in known else sorted(metric for metric in known if metric.startswith(f"{name}."))
        if not matches:
            raise TricoreError(f"None of these entries has the metric {name!r}. {hint_for(name, known)}")
        found += matches
    return list(dict.fromkeys(found))


def unit(metrics: Sequence[str]) -> str:
    return "percentage points" if set(metrics) <= set(MIX) else "standard deviations"


def in_words(metrics: Sequence[str]) -> str:
    has_mix = set(MIX) <= set(metrics)
    names = ["the instruction mix"] * has_mix + [name for name in metrics if not (has_mix and name in MIX)]
    return joined_by_and(names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more metrics"])


def points(entries: Sequence[Entry], metrics: Sequence[str]) -> NDArray[np.float64]:
    """A row of coordinates for each entry. If the metrics are only the instruction mix, they stay in percent.

    Otherwise the units differ, so each metric is divided by its standard deviation. The classes of the mix share one
    divisor, so that together they weigh as one metric, and noise in a rare class is not magnified.
    """
    values = np.array([[entry.metrics[name] for name in metrics] for entry in entries], float)
    in_mix = np.isin(metrics, MIX)
    if in_mix.all():
        return values
    least, most = values.min(axis=0), np.abs(values).max(axis=0)
    by_ratio = ~in_mix & (least > 0) & (most / _LOGARITHMIC_SPAN > least)
    values[:, by_ratio] = np.log(values[:, by_ratio])
    values[:, ~in_mix] /= np.where(most > 0, np.where(by_ratio, 1, most), 1)[~in_mix]  # Squares must not overflow.
    values -= values[0]
    spread = values.std(axis=0)
    spread[in_mix] = np.linalg.norm(spread[in_mix])
    scaled: NDArray[np.float64] = values / np.where(spread > 0, spread, 1)
    return scaled
