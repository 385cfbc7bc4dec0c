"""Attribute counted and sampled costs to a program's regions and kernels, or to an executable's functions."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path as File
from typing import Any

import numpy as np

from tricore_instrumentation.profile.costs import Cost, Path
from tricore_instrumentation.profile.sampler import Sample
from tricore_instrumentation.profile.sampling.tracee import INTERPRETER, KERNEL, MATHS
from tricore_instrumentation.record.sites import Total

#: A burst with at least this share in the interpreter counts as Python, whatever libraries it also calls.
_INTERPRETED = 0.05

CostTable = dict[tuple[Path, str], Cost]
"""Exclusive costs, by region path and by the kind of code. No entry includes the costs of deeper paths."""


class AgentReport:
    """What the agent in one rank wrote at exit."""

    def __init__(self, report: dict[str, Any]) -> None:
        self._sites, self._kernels = [Total(*site) for site in report["sites"]], report["kernels"]
        self._answers, self.files = sorted(report["answers"]), report["files"]
        self._counted = {name for name, mix in self._kernels if mix}
        self.paths: list[Path] = [()]
        for site in self._sites[1:]:
            self.paths.append((*self.paths[site.parent], site.name or site.kind))

    @staticmethod
    def _is_called(site: Total, name: str) -> bool:
        """Whether a routine serves a site. One that serves several is named by their common prefix and a star."""
        return site.kind == "compute" and (site.name == name or (name[-1] == "*" and site.name.startswith(name[:-1])))

    def _shares(self, sites: list[Total], by_time: bool = False) -> dict[Path, float]:
        weights = [1 + (site.nanoseconds if by_time else site.bytes + site.flops) for site in sites]
        return {self.paths[site.number]: w / sum(weights) for site, w in zip(sites, weights, strict=True)}

    def of_kernel(self, number: int) -> dict[Path, float]:
        """A kernel that several regions issue is shared among them by the work that each asked for."""
        return self._shares([site for site in self._sites if self._is_called(site, self._kernels[number][0])])

    def kernels(self) -> list[tuple[dict[Path, float], Cost]]:
        return [(self.of_kernel(k), Cost(np.array(mix))) for k, (_, mix) in enumerate(self._kernels) if mix]

    def computations(self, number: int) -> list[Total]:
        return [site for site in self._sites if site.parent == number and site.kind == "compute"]

    def of_called_code(self, number: int, part: str) -> dict[Path, float]:
        """Share library code among a site's kernels: libm among all, and the rest (BLAS) among the uncounted ones."""
        sites = self.computations(number)
        others = [site for site in sites if not any(self._is_called(site, name) for name in self._counted)]
        return self._shares(sites if part == MATHS else others, by_time=True)

    def was_ours(self, question: int) -> bool:
        """Whether tricore was running. Signals that arrive during native code get one answer, numbered as the last."""
        return bool(question) and next((answer for asked, answer in self._answers if asked >= question), True)


def read_ranks(folder: File) -> list[tuple[int, AgentReport]]:
    """Read the agents' reports, each with its process id. Ranks on different nodes may have the same id."""
    files = folder.glob("*.json")
    return [(int(file.name.partition("-")[0]), AgentReport(json.loads(file.read_bytes()))) for file in files]


def by_function(samples: Sequence[Sample]) -> CostTable:
    table: CostTable = defaultdict(Cost)
    for sample in samples:
        for owner, cost in sample.costs.items():
            table[(owner.name,), ""].add(cost)
    return table


def _is_interpreted(sample: Sample) -> bool:
    python = sum(cost.sampled.sum() for owner, cost in sample.costs.items() if owner.part == INTERPRETER)
    return python >= _INTERPRETED * sum(cost.sampled.sum() for cost in sample.costs.values())


def by_site(samples: Sequence[Sample], ranks: list[tuple[int, AgentReport]]) -> CostTable:
    """Attribute samples to sites. tricore's planning and dispatch are left out, being the same for every program."""
    table: CostTable = defaultdict(Cost)
    for shares, cost in (kernel for _, rank in ranks for kernel in rank.kernels()):
        for path, share in shares.items():
            table[path, KERNEL].add(cost, share)

    known, votes = dict(ranks), defaultdict(list)
    samples = [sample for sample in samples if sample.process in known]
    for sample in (sample for sample in samples if sample.question is not None):
        answer = known[sample.process].was_ours(sample.question or 0)
        votes[sample.process, sample.site, _is_interpreted(sample)].append(answer)
    for sample in samples:
        rank, is_interpreted = known[sample.process], _is_interpreted(sample)
        if sample.question is None:  # No question is asked in a window, so the bursts at the same site vote.
            answers = votes[sample.process, sample.site, is_interpreted] or [bool(rank.computations(sample.site))]
            ours = sum(answers) / len(answers)
        else:
            ours = rank.was_ours(sample.question)
        for owner, cost in sample.costs.items():
            if owner.part == KERNEL:
                shares = rank.of_kernel(int(owner.name))
            else:
                called = {} if is_interpreted else rank.of_called_code(sample.site, owner.part)
                shares = {path: ours * share for path, share in called.items()}
                shares[rank.paths[sample.site]] = shares.get(rank.paths[sample.site], 0) + 1 - ours
            for path, share in shares.items():
                table[path, owner.part].add(cost, share, with_lines=share == max(shares.values()))
    return table
