"""Where a pass is on the tape for reverse mode, with the snapshots and the kept steps that lie behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tricore.gradients.entries import Entry
from tricore.gradients.kept_values import Mark
from tricore.gradients.loop_body import ROWS
from tricore.gradients.passes import Pass, Variable

#: For some variables, the place at which their values were written.
Versions = dict[Variable, int]


class Snapshot(NamedTuple):
    place: int
    versions: Versions
    numbers: Sequence[float]
    """The state's, if the place is inside a loop."""
    mark: Mark
    """The height of the stack with this snapshot on it."""


class Kept(NamedTuple):
    """Some steps of an entry, ready to be reversed."""

    entry: Entry
    start: int
    versions: Versions
    rows: Any


@dataclass(eq=False)
class Cursor:
    """A pass, with how far along the tape its fields are, and what it has saved on the way."""

    run: Pass
    place: int = 0
    versions: Versions = field(default_factory=dict)
    numbers: Sequence[float] = ()
    snapshots: list[Snapshot] = field(default_factory=lambda: [Snapshot(0, {}, (), Mark())])
    kept: list[Kept] | None = field(default_factory=list)
    """All since some place, or None while nothing is kept."""

    def add_steps(self, steps: Kept) -> None:
        """Steps that follow a pause join those before it, so that they are reversed together."""
        kept = self.kept
        assert kept is not None
        if kept and kept[-1].entry is steps.entry and len(kept[-1].rows) + len(steps.rows) <= ROWS:
            kept[-1] = kept[-1]._replace(rows=np.concatenate([kept[-1].rows, steps.rows]))
        else:
            kept.append(steps)
