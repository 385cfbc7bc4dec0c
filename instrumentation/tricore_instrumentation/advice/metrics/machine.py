"""How the run was laid out, what its machine can do, and what counters and other tools measured."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tricore_instrumentation.advice.expressions import Missing, Value
from tricore_instrumentation.advice.external_values import normalised
from tricore_instrumentation.advice.metrics.registry import metric
from tricore_instrumentation.advice.subjects import Subject


def _at_path(tree: Any, path: str) -> Value | None:
    """Follow a dotted path of keys and list indices, such as "machine.cache_bytes.-1"."""
    for part in path.split("."):
        if isinstance(tree, list | tuple):
            tree = {str(k - shift): item for k, item in enumerate(tree) for shift in (0, len(tree))}
        tree = tree.get(part) if isinstance(tree, Mapping) else None
    return tree if isinstance(tree, int | float | str) else None


@metric(of_run=True)
def ranks(subject: Subject) -> int:
    """The number of ranks in the run."""
    return subject.stats.record.ranks


@metric(of_run=True)
def nodes(subject: Subject) -> int:
    """The number of nodes that the run used."""
    return len(subject.stats.nodes)


@metric(of_run=True)
def threads(subject: Subject) -> int:
    """The most threads of a rank: tricore's team, or those that were seen to be busy."""
    return max(subject.stats.threads.values())


def _fullest(subject: Subject) -> tuple[int, int]:
    stats = subject.stats
    cpus = [stats.record.facts[node[0]].get("machine", {}).get("cpus") for node in stats.nodes]
    if not all(cpus):
        raise Missing("the nodes' CPUs")
    counts = [sum(stats.threads[rank] for rank in node) for node in stats.nodes]
    return max(zip(counts, cpus, strict=True), key=lambda pair: pair[0] / pair[1])


@metric(of_run=True)
def node_threads(subject: Subject) -> int:
    """The threads of all ranks on the fullest node."""
    return _fullest(subject)[0]


@metric(of_run=True)
def node_cpus(subject: Subject) -> int:
    """The logical CPUs of the fullest node."""
    return _fullest(subject)[1]


@metric(of_run=True)
def threads_per_cpu(subject: Subject) -> float:
    """The most threads that the ranks' binding puts on one CPU."""
    stats, loads = subject.stats, defaultdict[tuple[int, int], float](float)
    for rank, facts in stats.record.facts.items():
        for cpu in (cpus := facts.get("affinity") or ()):
            loads[facts.get("leader", 0), cpu] += stats.threads[rank] / len(cpus)
    if not loads:
        raise Missing("the nodes' CPUs")
    return max(loads.values())


@metric(of_run=True)
def device(subject: Subject) -> str:
    """'cpu' or 'cuda'."""
    has_streams = any(track.kind == "stream" for track in subject.stats.record.tracks)
    return str(subject.stats.facts.get("layout", {}).get("device", "cuda" if has_streams else "cpu"))


@metric(of_run=True)
def strategy(subject: Subject) -> Value | None:
    """The first grid's strategy: 'plain', 'edges-first' or 'streams'."""
    return _at_path(subject.stats.facts, "grids.0.strategy")


@metric(of_run=True)
def fact(subject: Subject, path: str) -> Value | None:
    """One of the first rank's facts, as in fact('machine.host') or fact('settings.OMP_NUM_THREADS')."""
    return _at_path(subject.stats.facts, path)


@metric(of_run=True)
def probe(subject: Subject, path: str) -> Value | None:
    """A figure of `tricore probe --json`, as in probe('machine.cache_bytes.-1')."""
    return _at_path(subject.stats.probe, path)


@metric(of_run=True)
def peak_gflops(subject: Subject) -> float | None:
    """The probed flop rate of the devices that the run used."""
    return subject.stats.analysis.roofline.peak_gflops


@metric(of_run=True)
def peak_gb_per_second(subject: Subject) -> float | None:
    """The probed memory bandwidth of the devices that the run used."""
    return subject.stats.analysis.roofline.gb_per_second


@metric("percent", of_run=True)
def efficiency(subject: Subject, path: str) -> Value | None:
    """One of the run's efficiencies, as in efficiency('ranks.load_balance') or efficiency('threads.parallel')."""
    return _at_path(asdict(subject.stats.analysis.efficiency), path)


@metric()
def lcpi(subject: Subject, cause: str) -> float | None:
    """Cycles per instruction: 'overall', or the bound for a cause such as 'data_access' or 'branches'."""
    found = next((row for row in subject.stats.analysis.lcpi if row.path == subject.site.path), None)
    return None if found is None else (found.bounds | {"overall": found.overall}).get(cause)


@metric()
def counter(subject: Subject, name: str) -> float | None:
    """A value from another tool or a source; else a recorded counter, summed; else the run's last tc.counter."""
    stats, wanted, is_run = subject.stats, normalised(name), subject.scope == "run"
    if (given := stats.external.get((wanted, "" if is_run else subject.name))) is not None:
        return given
    if wanted in stats.counters:
        return subject.total(stats.counters[wanted])
    if not is_run:
        return None
    processes = (facts.get("process", {}) for facts in stats.record.facts.values())
    counts = [value for process in processes for key, value in process.items() if normalised(key) == wanted]
    return sum(counts) if counts else {normalised(k): v for k, v in stats.record.summary.counters.items()}.get(wanted)
