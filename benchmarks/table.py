"""The table of docs/performance.md. A case that was not run keeps its row."""

from tests import jobs
from tricore.compiler.llvm.target import host

PAGE = jobs.ROOT / "docs" / "performance.md"
HEAD = "| Case | tricore | Beside | Ratio | Target | Share of the roof | CPU |\n|---|---|---|---|---|---|---|\n"


def write(rows):
    """`rows` has the other cells of each case."""
    before, rest = PAGE.read_text().split(HEAD)
    old, after = rest.split("\n\n", 1)
    lines = {line.split(" | ")[0][2:]: line for line in old.splitlines()}
    lines |= {case: f"| {' | '.join([case, *cells, host().cpu])} |" for case, cells in rows.items()}
    PAGE.write_text(before + HEAD + "\n".join(lines.values()) + "\n\n" + after)
