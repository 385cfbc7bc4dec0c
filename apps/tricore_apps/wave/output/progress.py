"""Set up what a run resumes from: the parts folder for finished shots, and checkpoints for shots in progress.

A single shot's checkpoint is the file of --checkpoint. A survey has one shot in progress in each group of ranks, and
the next run may have other groups. So its checkpoints lie in the parts folder, named after their shots, and the file
of --checkpoint is only an index, which says what survey they belong to and whether it has finished.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import tricore as tc
from tricore_apps.wave.output.parts_folder import PartsFolder, open_parts_folder
from tricore_apps.wave.survey.plan import Survey

#: Opens a shot's checkpoint, given the shot's number and its group's communicator.
CheckpointOf = Callable[[int, Any], AbstractContextManager[tc.Checkpoint]]


@contextmanager
def keep_progress(
    survey: Survey, main: tc.Checkpoint, files: Sequence[Path], restart: bool
) -> Iterator[tuple[PartsFolder | None, CheckpointOf]]:
    """Yield the parts folder, which is None with no `files` and no checkpoint, and a `CheckpointOf`. Collective."""
    with main, ExitStack() as stack:
        if restart:
            main.discard(app="wave")
        parts, is_indexed = None, survey.shots > 1 and main.path is not None
        if is_indexed:
            main.start(tc.Grid(1), {}, problem={"app": "wave", **survey.identity}, trusted=True)
        if beside := main.path or next(iter(files), None):
            remedy = "The same command with --resume" if main.path else "The same command"
            parts = stack.enter_context(open_parts_folder(Path(f"{beside}.parts"), survey, restart, remedy))
        if is_indexed:
            main.save(0, {})

        def checkpoint_of(shot: int, comm: Any) -> AbstractContextManager[tc.Checkpoint]:
            if parts and is_indexed:
                return tc.Checkpoint(parts.checkpoint_file(shot), main.every, comm=comm)
            return nullcontext(main) if main.path else tc.Checkpoint(None, comm=comm)

        yield parts, checkpoint_of
        if is_indexed:
            main.save(0, {}, is_last=True)
