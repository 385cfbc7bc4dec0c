"""The table of docs/performance.md. A case that was not run keeps its row."""

import re
from pathlib import Path

import llvmlite.binding as llvm

from tests import jobs
from tricore.compiler.target import host

PAGE = jobs.ROOT / "docs" / "performance.md"
HEAD = "| Case | Beside | Ratio | Target | Share of the limit | CPU |\n|---|---|---|---|---|---|\n"


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1]} ({llvm.get_host_cpu_name()})" if model else host().cpu


def write(rows):
    """`rows` has the other cells of each case."""
    before, rest = PAGE.read_text().split(HEAD)
    old, after = rest.split("\n\n", 1)
    lines = {line.split(" | ")[0][2:]: line for line in old.splitlines()}
    lines |= {case: f"| {' | '.join([case, *cells, hardware()])} |" for case, cells in rows.items()}
    PAGE.write_text(before + HEAD + "\n".join(lines.values()) + "\n\n" + after)
