"""The `tricore store` commands that compare entries."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from tricore.cli.console import print_result, warn
from tricore.cli.decorators import AsJson, tool
from tricore.commands.store_options import Place, matching, opened

if TYPE_CHECKING:
    from tricore_instrumentation.store import Query
    from tricore_instrumentation.store.compare.tables import Comparison

Entries = Annotated[list[str] | None, Argument(metavar="[ENTRY…]", help="Ids or names. By default, all that match.")]
Metric = Annotated[str, Argument(metavar="METRIC", help="Such as seconds. `store show` lists an entry's.")]
By = Annotated[str, Option(metavar="LABEL", help="What makes a group: app, name, version, experiment, host or tag.")]


def _show(found: "Comparison", as_json: bool) -> None:
    from tricore_instrumentation.store.compare.tables import text

    print_result(asdict(found) if as_json else text(found))


@tool
@matching
def cluster(
    query: "Query",
    entries: Entries = None,
    like: Annotated[str, Option(metavar="ENTRY", help="Say which benchmark is most like this one.")] = "",
    over: Annotated[
        list[str] | None,
        Option(metavar="METRIC", help="A metric, or the beginning of several. Repeatable. By default, mix."),
    ] = None,
    cut: Annotated[float | None, Option(metavar="DISTANCE", help="By default, in the tree's widest gap.")] = None,
    most: Annotated[int, Option(help="The most entries in the tree.")] = 40,
    place: Place = None,
    as_json: AsJson = False,
) -> None:
    """Draw a dendrogram of which entries are alike, and find the benchmark most like yours."""
    from tricore_instrumentation.store.compare import from_store

    with opened(place) as store:
        query = from_store.restricted(store, query, entries)
        _show(from_store.cluster(store, query, over or (), cut, like, most), as_json)


@tool
def proxy(
    proxy: Annotated[str, Argument(metavar="PROXY", help="A profile's id or name.")],
    application: Annotated[str, Argument(metavar="APPLICATION", help="A profile's id or name.")],
    place: Place = None,
    as_json: AsJson = False,
) -> None:
    """Say along which dimensions a proxy differs from its full application."""
    from tricore_instrumentation.store.compare import from_store

    with opened(place) as store:
        _show(from_store.resemblance(store, proxy, application), as_json)


@tool
@matching
def mix(query: "Query", entries: Entries = None, place: Place = None, as_json: AsJson = False) -> None:
    """Set instruction mixes side by side."""
    from tricore_instrumentation.store.compare import from_store

    with opened(place) as store:
        _show(from_store.mix(store, from_store.restricted(store, query, entries)), as_json)


@tool
@matching
def traffic(query: "Query", entries: Entries = None, place: Place = None, as_json: AsJson = False) -> None:
    """Compare what ranks send, and the sizes of their messages. --json adds the matrices."""
    from tricore_instrumentation.store.compare import from_store

    with opened(place) as store:
        _show(from_store.communication(store, from_store.restricted(store, query, entries)), as_json)


@tool
@matching
def trend(query: "Query", metric: Metric, by: By = "app", place: Place = None, as_json: AsJson = False) -> None:
    """Follow a metric from version to version."""
    from tricore_instrumentation.store.compare import from_store

    with opened(place) as store:
        _show(from_store.trend(store, query, metric, by), as_json)


@tool
@matching
def spread(query: "Query", metric: Metric, by: By = "app", place: Place = None, as_json: AsJson = False) -> None:
    """Give a metric's quartiles in each group of entries, as for a box plot."""
    from tricore_instrumentation.store.compare import from_store

    with opened(place) as store:
        _show(from_store.spread(store, query, metric, by), as_json)


@tool
def check(
    entry: Annotated[str, Argument(metavar="ENTRY", help="An id or a name. Its repeats count too.")],
    baseline: Annotated[str, Option(metavar="VERSION|TAG|ENTRY", help="By default, the app's version before.")] = "",
    metric: Annotated[str, Option(metavar="NAME")] = "seconds",
    fail_above: Annotated[str, Option(metavar="PERCENT", help="How much worse the metric may get.")] = "10%",
    better: Annotated[Literal["lower", "higher"] | None, Option(help="By default, as the metric's name says.")] = None,
    place: Place = None,
    as_json: AsJson = False,
) -> None:
    """Exit with 1 if an entry is worse than its baseline, by more than a limit and by more than the noise."""
    from tricore_instrumentation.store.compare import from_store, gate

    limit = gate.parse_limit(fail_above)
    with opened(place) as store:
        found = from_store.check(store, entry, baseline, metric, limit, better)
    if found.verdict == "inconclusive":
        warn("these entries are too noisy to confirm or rule out a regression.")
    _show(found, as_json)
    if found.verdict == "regression":
        sys.exit(1)


COMMANDS = (cluster, proxy, mix, traffic, trend, spread, check)
