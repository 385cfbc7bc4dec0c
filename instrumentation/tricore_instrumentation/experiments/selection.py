"""Take a run's figures from only a region of it, or from between two times."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from math import inf
from tempfile import TemporaryDirectory
from typing import Any

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.experiments.command_line import Command
from tricore_instrumentation.experiments.runner import Runner


@dataclass(frozen=True)
class Selection:
    region: str | None = None
    start: float | None = None
    end: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= (self.start or 0) < (inf if self.end is None else self.end):
            raise TricoreError(f"No run has a stretch {self}. --from must be at least 0, and less than --to.")

    @property
    def is_timed(self) -> bool:
        """Whether times bound it. Runs do different amounts of work between two times, so only rates compare."""
        return self.start is not None or self.end is not None

    @property
    def is_whole(self) -> bool:
        return self.region is None and not self.is_timed

    def __str__(self) -> str:
        times = (f"{word} {at:g} s" for word, at in (("from", self.start), ("to", self.end)) if at is not None)
        return " ".join([*([] if self.region is None else [f"in the region {self.region!r}"]), *times])

    def report(self, command: Command, runner: Runner, variables: Mapping[str, str]) -> dict[str, Any]:
        """Run the command, and return a report like a script's, with the figures of the selected part alone."""
        if self.is_whole:
            return runner.report(command, variables)
        import tricore_instrumentation as instrumentation

        with TemporaryDirectory(dir=runner.folder(command.invocation())) as folder:
            report = runner.report(command, {**variables, "TRICORE_RECORD": f"{folder}/record"})
            record = instrumentation.read_record(f"{folder}/record")
            window = instrumentation.select_window(record, self.region, self.start, self.end)
            part = instrumentation.analyze(record, window=window)
        summary, joules, peak = part.record.summary, part.energy.joules, report["peak_gflops"]
        working = max(part.seconds - summary.time["setup"], 1e-9)
        rates = {
            "nj_per_point": joules / summary.points * 1e9 if joules and summary.points else None,
            "gflops_per_watt": summary.flops / joules / 1e9 if joules and summary.flops else None,
        }
        return {key: report[key] for key in ("tuned", "warnings")} | {
            "seconds": part.seconds,
            "summary": asdict(summary),
            "rate": summary.points / working / 1e9 or None,
            "unit": "GPts/s",
            "energy": asdict(part.energy) | rates,
            "share_of_peak": summary.flops / part.seconds / 1e9 / peak if peak and summary.flops else None,
        }
