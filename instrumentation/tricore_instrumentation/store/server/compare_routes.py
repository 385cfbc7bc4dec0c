"""The comparisons, as routes of the REST API. They take the filters of /entries, and ignore its limit and offset."""

import json
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Query, Response

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.compare import clusters, from_store, gate, mixes, proxy, series, tables, traffic
from tricore_instrumentation.store.server.schemas import QueryParameters, StoreParameter

router = APIRouter(prefix="/compare", tags=["comparisons"])

By = Annotated[str, Query(description=f"The label that makes the groups: {', '.join(series.GROUPINGS)}.")]
Baseline = Annotated[str, Query(description="A version, a tag, an id or a name. By default, the version before.")]
IdOrName = Annotated[str, Query(description="An id, or a name.")]


def _response(found: tables.Comparison) -> Response:
    try:
        return Response(json.dumps(asdict(found), allow_nan=False), media_type="application/json")
    except ValueError:
        raise TricoreError("These values are too large to compare.") from None


@router.get("/cluster", response_model=clusters.Clustering)
def cluster(
    store: StoreParameter,
    query: QueryParameters,
    over: Annotated[tuple[str, ...], Query(description="Metrics, or their beginnings. By default, the mix.")] = (),
    cut: Annotated[float | None, Query(description="A distance. By default, in the widest gap.")] = None,
    like: IdOrName = "",
    most: Annotated[int, Query(description="The most entries in the tree.")] = 100,
) -> Response:
    """A dendrogram; and with `like`, the benchmarks that are nearest to that entry."""
    return _response(from_store.cluster(store, query, over, cut, like, most))


@router.get("/proxy", response_model=proxy.Resemblance)
def resemblance(store: StoreParameter, proxy: IdOrName, application: IdOrName) -> Response:
    """Along which dimensions two profiles differ."""
    return _response(from_store.resemblance(store, proxy, application))


@router.get("/mix", response_model=mixes.Mixes)
def mix(store: StoreParameter, query: QueryParameters) -> Response:
    """Instruction mixes, in percent."""
    return _response(from_store.mix(store, query))


@router.get("/trend", response_model=series.Trend)
def trend(store: StoreParameter, query: QueryParameters, by: By = "app") -> Response:
    """The `metric`, from version to version."""
    return _response(from_store.trend(store, query, query.metric, by))


@router.get("/spread", response_model=series.Spread)
def spread(store: StoreParameter, query: QueryParameters, by: By = "app") -> Response:
    """Box-plot statistics of the `metric`."""
    return _response(from_store.spread(store, query, query.metric, by))


@router.get("/check", response_model=gate.Check)
def check(
    store: StoreParameter,
    entry: IdOrName,
    baseline: Baseline = "",
    metric: str = "seconds",
    fail_above: str = "10%",
    better: gate.Better | None = None,
) -> Response:
    """Whether the entry is a regression. The status is 200 for every `verdict`."""
    return _response(from_store.check(store, entry, baseline, metric, gate.parse_limit(fail_above), better))


@router.get("/traffic", response_model=traffic.Traffics)
def communication(store: StoreParameter, query: QueryParameters) -> Response:
    """The matrices of runs and profiles, with statistics of what ranks send and of message sizes."""
    return _response(from_store.communication(store, query))
