"""How the run was laid out, what its machine can do, and what counters and other tools measured."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tricore_instrumentation.advice.expressions import Missing, Value
from tricore_instrumentation.advice.metrics.registry import metric
from tricore_instrumentation.advice.sources import key
from tricore_instrumentation.advice.subjects import Subject


def _dug(tree: Any, path: str) -> Value | None:
    """What a path of keys and list positions leads to."""
    for step in path.split("."):
        if isinstance(tree, list | tuple):
            tree = {str(k - shift): own for k, own in enumerate(tree) for shift in (0, len(tree))}
        tree = tree.get(step) if isinstance(tree, Mapping) else None
    return tree if isinstance(tree, int | float | str) else None


@metric(of_run=True)
def ranks(subject: Subject) -> int:
    """The run's ranks."""
    return subject.survey.record.ranks


@metric(of_run=True)
def nodes(subject: Subject) -> int:
    """Its nodes."""
    return len(subject.survey.nodes)


@metric(of_run=True)
def threads(subject: Subject) -> int:
    """The most threads of a rank: tricore's team, or those that were seen to be busy."""
    return max(subject.survey.threads.values())


def _fullest(subject: Subject) -> tuple[int, int]:
    survey = subject.survey
    cpus = [survey.record.facts[own[0]].get("machine", {}).get("cpus") for own in survey.nodes]
    if not all(cpus):
        raise Missing("the nodes' CPUs")
    counts = [sum(survey.threads[rank] for rank in own) for own in survey.nodes]
    return max(zip(counts, cpus, strict=True), key=lambda pair: pair[0] / pair[1])


@metric(of_run=True)
def node_threads(subject: Subject) -> int:
    """The threads of all ranks on the fullest node."""
    return _fullest(subject)[0]


@metric(of_run=True)
def node_cpus(subject: Subject) -> int:
    """That node's logical CPUs."""
    return _fullest(subject)[1]


@metric(of_run=True)
def threads_per_cpu(subject: Subject) -> float:
    """The most threads that the ranks' binding puts on one CPU."""
    survey, loads = subject.survey, defaultdict[tuple[int, int], float](float)
    for rank, facts in survey.record.facts.items():
        for cpu in (cpus := facts.get("affinity") or ()):
            loads[facts.get("leader", 0), cpu] += survey.threads[rank] / len(cpus)
    if not loads:
        raise Missing("the nodes' CPUs")
    return max(loads.values())


@metric(of_run=True)
def device(subject: Subject) -> str:
    """'cpu' or 'cuda'."""
    has_streams = any(track.kind == "stream" for track in subject.survey.record.tracks)
    return str(subject.survey.facts.get("layout", {}).get("device", "cuda" if has_streams else "cpu"))


@metric(of_run=True)
def strategy(subject: Subject) -> Value | None:
    """That of the first grid: 'plain', 'edges-first' or 'streams'."""
    return _dug(subject.survey.facts, "grids.0.strategy")


@metric(of_run=True)
def fact(subject: Subject, path: str) -> Value | None:
    """One of the first rank's facts, as in fact('machine.host') or fact('settings.OMP_NUM_THREADS')."""
    return _dug(subject.survey.facts, path)


@metric(of_run=True)
def probe(subject: Subject, path: str) -> Value | None:
    """A figure of `tricore probe --json`, as in probe('machine.cache_bytes.-1')."""
    return _dug(subject.survey.probe, path)


@metric(of_run=True)
def peak_gflops(subject: Subject) -> float | None:
    """The probed flop rate of the devices that the run used."""
    return subject.survey.analysis.roofline.peak_gflops


@metric(of_run=True)
def peak_gb_per_second(subject: Subject) -> float | None:
    """Their probed memory bandwidth."""
    return subject.survey.analysis.roofline.gb_per_second


@metric("percent", of_run=True)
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
