"""The options --checkpoint, --checkpoint-every and --resume, for an app with a time loop."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

import tricore
from tricore.cli.console import inform
from tricore.errors import TricoreError

_PANEL = "Checkpoints"
CheckpointFile = Annotated[
    Path | None,
    Option(
        metavar="FILE.h5",
        help="Keep the state here: from time to time, at the end, and on SIGTERM or SIGUSR1.",
        rich_help_panel=_PANEL,
    ),
]
CheckpointEvery = Annotated[
    int | None,
    Option(metavar="N", help="Steps between checkpoints. By default, ten minutes' worth.", rich_help_panel=_PANEL),
]
Resume = Annotated[
    bool, Option("--resume", help="Go on from the checkpoint, if there is one yet.", rich_help_panel=_PANEL)
]


def checkpointing(
    file: Path | None, every: int | None, resume: bool, others: Iterable[str | Path | None] = ()
) -> "tricore.Checkpoint":
    """Check the three checkpoint options, and return the `Checkpoint` that they ask for, to use in a `with`.

    `file`, `every` and `resume` are the values of `CheckpointFile`, `CheckpointEvery` and `Resume`. With no file,
    nothing is saved. `others` are the run's inputs and outputs, among which None is ignored. A `TricoreError` is raised
    if `file` is one of them, or if `every` or `resume` comes without a file.
    """
    from tricore.io.output import is_same_file  # It loads NumPy, which --help does not need.

    if every is not None and every < 1:
        raise TricoreError(f"--checkpoint-every is {every}, but must be a positive number of steps.")
    if file is None and (every or resume):
        raise TricoreError(f"{'--resume' if resume else '--checkpoint-every'} needs a file: add --checkpoint FILE.h5.")
    if file and any(other and is_same_file(other, file) for other in others):
        raise TricoreError(f"--checkpoint is {file}, which is also an input or an output. Choose another name.")
    if file and resume and not os.path.exists(file) and os.path.isdir(file.parent):  # noqa: PTH110, PTH112
        inform(f"there is no checkpoint {file} yet, so the run starts from the beginning.")
    return tricore.Checkpoint(file, every, resume)
