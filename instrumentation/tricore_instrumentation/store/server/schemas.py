"""What the routes take and give, as the OpenAPI page shows it."""

from typing import Annotated, Literal

import fastapi
from fastapi import Depends, Request
from pydantic import BaseModel, ConfigDict, Field

from tricore_instrumentation.store.entries import Entry, Labels, parse_metrics
from tricore_instrumentation.store.interface import Store
from tricore_instrumentation.store.queries import Query


class Health(BaseModel):
    status: Literal["ok"]
    version: str


class Access(BaseModel):
    may: Literal["read", "write"]
    tokens: bool = Field(description="Whether the server asks for them.")
    most_bytes: int = Field(description="The largest upload.")


class Added(BaseModel):
    entry: Entry
    new: bool


class Restored(BaseModel):
    entries: int
    new: int


class Change(BaseModel):
    """A label that is left out stays as it is. Tags and metrics join those that the entry has."""

    model_config = ConfigDict(extra="forbid")

    name: str | None = None
    app: str | None = None
    version: str | None = None
    experiment: str | None = None
    host: str | None = None
    notes: str | None = None
    date: str | None = None
    tags: list[str] = []
    untag: list[str] = []
    metrics: dict[str, float] = {}


def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


def _matching(
    text: Annotated[str, fastapi.Query(description="Words that are all in its id, labels or tags.")] = "",
    kind: Annotated[str, fastapi.Query(description="run, profile, probe or result.")] = "",
    name: str = "",
    app: str = "",
    version: str = "",
    experiment: str = "",
    host: str = "",
    tag: Annotated[tuple[str, ...], fastapi.Query(description="It has all of these.")] = (),
    metric: Annotated[str, fastapi.Query(description="It has a metric of this name.")] = "",
    id: Annotated[tuple[str, ...], fastapi.Query(description="It has one of these whole ids.")] = (),
    since: Annotated[str, fastapi.Query(description="An ISO date.")] = "",
    until: Annotated[str, fastapi.Query(description="An ISO date, which is included.")] = "",
    limit: Annotated[int, fastapi.Query(description="0 is no limit.")] = 100,
    offset: int = 0,
) -> Query:
    labels = {"name": name, "kind": kind, "app": app, "version": version, "experiment": experiment, "host": host}
    return Query(
        text=text, tags=tag, metric=metric, ids=id, since=since, until=until, limit=limit, offset=offset, **labels
    )


def _labelling(
    name: str | None = None,
    app: str | None = None,
    version: str | None = None,
    experiment: str | None = None,
    host: str | None = None,
    notes: str | None = None,
    date: str | None = None,
    tag: Annotated[tuple[str, ...], fastapi.Query()] = (),
    metric: Annotated[tuple[str, ...], fastapi.Query(description="NAME=VALUE")] = (),
) -> Labels:
    texts = {"name": name, "app": app, "version": version, "experiment": experiment, "host": host, "notes": notes}
    return Labels(date=date or None, tags=tag, metrics=parse_metrics(metric), **texts)


Served = Annotated[Store, Depends(_store)]
Matching = Annotated[Query, Depends(_matching)]
Labelling = Annotated[Labels, Depends(_labelling)]
