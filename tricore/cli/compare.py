"""The `tricore store` commands that compare entries."""

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tricore.cli.commands import AsJson, tool
from tricore.cli.console import print_json
from tricore.cli.store_options import Place, matching, opened

if TYPE_CHECKING:
    from tricore_instrumentation.store import Query, Store
    from tricore_instrumentation.store.compare.tables import Comparison

Entries = Annotated[
    list[str] | None, Argument(metavar="[ENTRY…]", help="Ids or names. By default, all that match.", show_default=False)
]
Metric = Annotated[str, Argument(metavar="METRIC", help="Such as seconds. `store show` lists an entry's.")]
By = Annotated[str, Option(metavar="LABEL", help="What makes a group: app, name, version, experiment, host or tag.")]


def _say(place: str | None, as_json: bool, question: Callable[["Store"], "Comparison"]) -> None:
    from tricore_instrumentation.store.compare.tables import text

    with opened(place) as store:
        found = question(store)
    if as_json:
        print_json(asdict(found))
    else:
        print(text(found))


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
    from tricore_instrumentation.store.compare import questions as ask

    _say(place, as_json, lambda own: ask.cluster(own, ask.chosen(own, query, entries), over or (), cut, like, most))


@tool
def proxy(
    proxy: Annotated[str, Argument(metavar="PROXY", help="A profile's id or name.")],
    application: Annotated[str, Argument(metavar="APPLICATION", help="Likewise.")],
    place: Place = None,
    as_json: AsJson = False,
) -> None:
    """Say along which dimensions a proxy differs from its full application."""
    from tricore_instrumentation.store.compare import questions as ask

    _say(place, as_json, lambda own: ask.resemblance(own, proxy, application))


@tool
@matching
def mix(query: "Query", entries: Entries = None, place: Place = None, as_json: AsJson = False) -> None:
    """Set instruction mixes side by side."""
    from tricore_instrumentation.store.compare import questions as ask

    _say(place, as_json, lambda own: ask.mix(own, ask.chosen(own, query, entries)))


@tool
@matching
def traffic(query: "Query", entries: Entries = None, place: Place = None, as_json: AsJson = False) -> None:
    """Compare what ranks send, and the sizes of their messages. --json adds the matrices."""
    from tricore_instrumentation.store.compare import questions as ask

    _say(place, as_json, lambda own: ask.communication(own, ask.chosen(own, query, entries)))


@tool
@matching
def trend(query: "Query", metric: Metric, by: By = "app", place: Place = None, as_json: AsJson = False) -> None:
    """Follow a metric from version to version."""
    from tricore_instrumentation.store.compare import questions as ask

    _say(place, as_json, lambda own: ask.trend(own, query, metric, by))


@tool
@matching
def spread(query: "Query", metric: Metric, by: By = "app", place: Place = None, as_json: AsJson = False) -> None:
    """Give a metric's quartiles in each group of entries, as for a box plot."""
    from tricore_instrumentation.store.compare import questions as ask

    _say(place, as_json, lambda own: ask.spread(own, query, metric, by))


COMMANDS = (cluster, proxy, mix, traffic, trend, spread)
