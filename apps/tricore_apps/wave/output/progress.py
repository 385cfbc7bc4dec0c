"""Where a run keeps its progress: finished shots in the store, and shots under way in checkpoints.

A single shot's checkpoint is the file of --checkpoint. A survey has a shot under way in each group of ranks, and the
next run may have other groups. So its checkpoints lie in the store, named after their shots, and the file of
--checkpoint says only which survey they are of, and whether it has finished.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import tricore as tc
from tricore_apps.wave.output.parts_folder import Store, opened_store
from tricore_apps.wave.survey.plan import Survey

#: From a shot's number and its group's communicator.
CheckpointOf = Callable[[int, Any], AbstractContextManager[tc.Checkpoint]]


@contextmanager
def keeping(
    survey: Survey, whole: tc.Checkpoint, files: Sequence[Path], restart: bool
) -> Iterator[tuple[Store | None, CheckpointOf]]:
    """Collective. With neither `files` to write nor a checkpoint, there is no store."""
    with whole, ExitStack() as stack:
        if restart:
            whole.discard(app="wave")
        store, is_indexed = None, survey.shots > 1 and whole.path is not None
        if is_indexed:
            whole.start(tc.Grid(1), {}, problem={"app": "wave", **survey.identity}, trusted=True)
        if beside := whole.path or next(iter(files), None):
            remedy = "The same command with --resume" if whole.path else "The same command"
            store = stack.enter_context(opened_store(Path(f"{beside}.parts"), survey, restart, remedy))
        if is_indexed:
            whole.save(0, {})

        def checkpoint_of(shot: int, comm: Any) -> AbstractContextManager[tc.Checkpoint]:
            if store and is_indexed:
                return tc.Checkpoint(store.state(shot), whole.every, comm=comm)
            return nullcontext(whole) if whole.path else tc.Checkpoint(None, comm=comm)

        yield store, checkpoint_of
        if is_indexed:
            whole.save(0, {}, is_last=True)
