"""The parameters and responses of the routes. Filters and labels take their fields from `Query` and `Labels`."""

from collections.abc import Mapping
from dataclasses import dataclass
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
    tokens: bool = Field(description="Whether the server requires a token.")
    most_bytes: int = Field(description="The largest upload.")


class Added(BaseModel):
    entry: Entry
    new: bool


class Restored(BaseModel):
    entries: int
    new: int


@dataclass(frozen=True, kw_only=True)
class Change(Labels):
    """A label that is left out stays as it is. Tags and metrics are added to those that the entry has."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    tags: tuple[str, ...] = ()
    untag: tuple[str, ...] = ()


def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


def _date(date: str | None = None) -> str | None:
    return date or None


def _metrics(metric: Annotated[tuple[str, ...], fastapi.Query(description="NAME=VALUE")] = ()) -> dict[str, float]:
    return parse_metrics(metric)


@dataclass(frozen=True, kw_only=True)
class _LabelsInUrl(Labels):
    date: Annotated[str | None, Depends(_date)] = None
    tags: Annotated[tuple[str, ...], fastapi.Query(alias="tag")] = ()
    metrics: Annotated[Mapping[str, float], Depends(_metrics)]


@dataclass(frozen=True, kw_only=True)
class _QueryInUrl(Query):
    tags: Annotated[tuple[str, ...], fastapi.Query(alias="tag", description="Tags that must all be there.")] = ()
    ids: Annotated[tuple[str, ...], fastapi.Query(alias="id", description="Full ids, of which one must match.")] = ()


StoreParameter = Annotated[Store, Depends(_store)]
QueryParameters = Annotated[Query, Depends(_QueryInUrl)]
LabelParameters = Annotated[Labels, Depends(_LabelsInUrl)]
