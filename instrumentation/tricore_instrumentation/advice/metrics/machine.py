"""How the run was laid out, what its machine can do, and what counters and other tools measured."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tricore_instrumentation.advice.expressions import Missing, Value
from tricore_instrumentation.advice.metrics.registry import metric
from tricore_instrumentation.advice.sources import key
from tricore_instrumentation.advice.subjects import Subject

#: A thread that wants a core for less of the run than this is a helper, and no worker.
_BUSY = 0.25


def _dug(tree: Any, path: str) -> Value | None:
    """What a path of keys and list positions leads to."""
    for step in path.split("."):
        if isinstance(tree, list | tuple):
            tree = {str(k - shift): own for k, own in enumerate(tree) for shift in (0, len(tree))}
        tree = tree.get(step) if isinstance(tree, Mapping) else None
    return tree if isinstance(tree, int | float | str) else None


@metric()
def ranks(subject: Subject) -> int:
    """The run's ranks."""
    return subject.survey.record.ranks


@metric()
def nodes(subject: Subject) -> int:
    """Its nodes."""
    return len(subject.survey.nodes)


def _threads(subject: Subject, facts: dict[str, Any]) -> int:
    start, wanted = facts["start"], Counter[str]()
    for (rank, name), series in subject.survey.record.series.items():
        thread, _, what = name.rpartition("/")
        if rank == facts.get("rank") and what in ("CPU seconds", "seconds without a core"):
            wanted[thread] += series.values[-1]
    seconds = max(facts["end"] - start, 1) / 1e9
    if not wanted and "CPU seconds" in (process := facts.get("process", {})):
        busy = round((process["CPU seconds"] + process.get("seconds without a core", 0)) / seconds)
    else:
        busy = sum(own > _BUSY * seconds for own in wanted.values())
    return int(max(1, busy, facts.get("layout", {}).get("threads", 1)))


@metric()
def threads(subject: Subject) -> int:
    """The most threads of a rank: tricore's team, or those that were seen to be busy."""
    return max(_threads(subject, facts) for facts in subject.survey.record.facts.values())


def _fullest(subject: Subject) -> tuple[int, int]:
    if not all(own[0].get("machine", {}).get("cpus") for own in subject.survey.nodes):
        raise Missing("the nodes' CPUs")
    pairs = [(sum(_threads(subject, f) for f in own), own[0]["machine"]["cpus"]) for own in subject.survey.nodes]
    return max(pairs, key=lambda pair: pair[0] / pair[1])


@metric()
def node_threads(subject: Subject) -> int:
    """The threads of all ranks on the fullest node."""
    return _fullest(subject)[0]


@metric()
def node_cpus(subject: Subject) -> int:
    """That node's logical CPUs."""
    return _fullest(subject)[1]


@metric()
def threads_per_cpu(subject: Subject) -> float | None:
    """The most threads that the ranks' binding puts on one CPU."""
    loads = dict[tuple[int, int], float]()
    for node, own in enumerate(subject.survey.nodes):
        for facts in own:
            share = _threads(subject, facts) / len(facts.get("affinity") or [0])
            loads |= {(node, cpu): loads.get((node, cpu), 0) + share for cpu in facts.get("affinity") or ()}
    return max(loads.values(), default=None)


@metric()
def device(subject: Subject) -> str:
    """'cpu' or 'cuda'."""
    has_streams = any(track.kind == "stream" for track in subject.survey.record.tracks)
    return str(subject.survey.facts.get("layout", {}).get("device", "cuda" if has_streams else "cpu"))


@metric()
def strategy(subject: Subject) -> Value | None:
    """That of the first grid: 'plain', 'edges-first' or 'streams'."""
    return _dug(subject.survey.facts, "grids.0.strategy")


@metric()
def fact(subject: Subject, path: str) -> Value | None:
    """One of the first rank's facts, as in fact('machine.host') or fact('settings.OMP_NUM_THREADS')."""
    return _dug(subject.survey.facts, path)


@metric()
def probe(subject: Subject, path: str) -> Value | None:
    """A figure of `tricore probe --json`, as in probe('machine.cache_bytes.-1')."""
    return _dug(subject.survey.probe, path)


@metric()
def peak_gflops(subject: Subject) -> float | None:
    """The probed flop rate of the devices that the run used."""
    return subject.survey.analysis.roofline.peak_gflops


@metric()
def peak_gb_per_second(subject: Subject) -> float | None:
    """Their probed memory bandwidth."""
    return subject.survey.analysis.roofline.gb_per_second


@metric("percent")
def efficiency(subject: Subject, path: str) -> Value | None:
    """One of the run's efficiencies, as in efficiency('ranks.load_balance') or efficiency('threads.parallel')."""
    return _dug(asdict(subject.survey.analysis.efficiency), path)


@metric()
def lcpi(subject: Subject, cause: str) -> float | None:
    """Cycles per instruction: 'overall', or the bound for a cause such as 'data_access' or 'branches'."""
    found = next((own for own in subject.survey.analysis.lcpi if own.path == subject.site.path), None)
    return None if found is None else (found.bounds | {"overall": found.overall}).get(cause)


@metric()
def counter(subject: Subject, name: str) -> float | None:
    """A value from another tool or a source; else a recorded counter, summed; else the run's last tc.counter."""
    survey, own, is_run = subject.survey, key(name), subject.scope == "run"
    if (given := survey.outside.get((own, "" if is_run else subject.name))) is not None:
        return given
    if own in survey.counters:
        return subject.total(survey.counters[own])
    if not is_run:
        return None
    counts = [v for f in survey.record.facts.values() for k, v in f.get("process", {}).items() if key(k) == own]
    return sum(counts) if counts else {key(k): v for k, v in survey.record.summary.counters.items()}.get(own)
