"""Options that several `tricore store` commands share."""

import inspect
import re
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tricore.cli.console import warn

if TYPE_CHECKING:
    from tricore_instrumentation.store import Labels, Query, Store

Place = Annotated[
    str | None,
    Option(
        "--store", metavar="FILE|URL", help="A SQLite file, MongoDB or a portal. By default TRICORE_STORE, or your own."
    ),
]
_choice = partial(Option, rich_help_panel="Which entries", show_default=False)
_label = partial(Option, rich_help_panel="Labels")


def opened(place: str | None, create: bool = False) -> "Store":
    from tricore_instrumentation.store import open_store

    store = open_store(place, create=create)
    if place and re.search(r"://.*(:.*@|#token=)", place):
        warn("other users can see a command's words, and --store holds a secret. Give it in TRICORE_STORE instead.")
    return store


def _query(
    search: Annotated[str, _choice(metavar="WORDS", help="All are in its id, labels or tags.")] = "",
    name: Annotated[str, _choice()] = "",
    kind: Annotated[str, _choice(metavar="run|profile|probe|result")] = "",
    app: Annotated[str, _choice()] = "",
    app_version: Annotated[str, _choice()] = "",
    experiment: Annotated[str, _choice()] = "",
    host: Annotated[str, _choice()] = "",
    tag: Annotated[list[str] | None, _choice(help="It has this one. Repeatable.")] = None,
    since: Annotated[str, _choice(metavar="DATE")] = "",
    until: Annotated[str, _choice(metavar="DATE", help="That day is included.")] = "",
) -> "Query":
    from tricore_instrumentation.store import Query

    labels = {"kind": kind, "app": app, "version": app_version, "experiment": experiment, "host": host}
    return Query(text=search, name=name, tags=tag or (), since=since, until=until, limit=0, offset=0, **labels)


def _labels(
    name: Annotated[str | None, _label(help="At first the command, or the file's name.")] = None,
    app: Annotated[str | None, _label()] = None,
    app_version: Annotated[str | None, _label(help="Such as a release or a commit.")] = None,
    experiment: Annotated[str | None, _label()] = None,
    host: Annotated[str | None, _label(help="The machine that it ran on.")] = None,
    notes: Annotated[str | None, _label()] = None,
    date: Annotated[str | None, _label(help="At first when it ran, if that is known.")] = None,
    tag: Annotated[list[str] | None, _label(help="Repeatable.")] = None,
    metric: Annotated[list[str] | None, _label(metavar="NAME=VALUE", help="Repeatable.")] = None,
) -> "Labels":
    from tricore_instrumentation.store.entries import Labels, parse_metrics

    texts = {"name": name, "app": app, "version": app_version, "experiment": experiment, "host": host, "notes": notes}
    return Labels(date=date, tags=tag or (), metrics=parse_metrics(metric or ()), **texts)


def _gathering(name: str, gather: Callable[..., object], function: Callable[..., None]) -> Callable[..., None]:
    """In place of its parameter `name`, the function gets the options of `gather`, which makes one value of them."""
    shared = inspect.signature(gather).parameters

    @wraps(function)
    def command(**options: Any) -> None:
        gathered = gather(**{key: options.pop(key) for key in shared})
        function(**options, **{name: gathered})

    parameters = [
        *(own for own in inspect.signature(function).parameters.values() if own.name != name),
        *shared.values(),
    ]
    command.__annotations__ = {own.name: own.annotation for own in parameters}
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


#: Decorators, for a function with a parameter `query`, and for one with `labels`.
matching = partial(_gathering, "query", _query)
labelling = partial(_gathering, "labels", _labels)
