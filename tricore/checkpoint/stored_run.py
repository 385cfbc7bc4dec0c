"""What a checkpoint's file says of the run that wrote it, and whether another run may go on from there."""

from pathlib import Path
from typing import Any

from tricore.checkpoint.file import read_manifest
from tricore.checkpoint.fingerprint import Fingerprint, RunObserver
from tricore.checkpoint.manifest import differences
from tricore.cluster.communicator import Communicator
from tricore.errors import TricoreError

RESERVED = ("step", "is_finished", "problem")
#: The name of an attribute in the file. It is not an identifier, so it cannot clash with one of the user's.
FINGERPRINT = "fingerprint of the run"


class StoredRun:
    """It is read from the file's manifest. That, and `is_the_same_run`, are collective."""

    def __init__(self, path: Path, ranks: Communicator) -> None:
        attrs = read_manifest(path, ranks).attrs
        if not attrs.keys() >= {*RESERVED}:
            raise TricoreError(f"{path} comes from grid.save, and not from a time loop. Choose another name.")
        self._path, self._ranks, self._attrs = path, ranks, attrs
        self.step, self.is_finished, self.problem = (attrs[name] for name in RESERVED)

    @property
    def fingerprint(self) -> Fingerprint | None:
        """The apps' files, and those of tricore 0.1, have none."""
        return Fingerprint(**self._attrs[FINGERPRINT]) if FINGERPRINT in self._attrs else None

    def is_over(self, last_step: int | None) -> bool:
        """Whether it leaves no steps to a run that ends at `last_step`."""
        return self.is_finished and not (last_step and last_step > self.step)

    def check_same_problem(self, problem: dict[str, Any], last_step: int | None) -> None:
        if changes := differences(self.problem, problem):
            raise TricoreError(
                f"{self._path} is a checkpoint of another problem: {changes}. Restore the problem to resume it, "
                "remove the file, or choose another name."
            )
        if last_step is not None and self.step > last_step:
            raise TricoreError(f"{self._path} is at step {self.step:,}, past the run's last, {last_step:,}.")

    def is_the_same_run(
        self, observer: RunObserver, problem: dict[str, Any], has_problem: bool, last_step: int | None
    ) -> bool:
        """Compare a run with this one, as far as its start shows. Raises where starting anew could be a mistake."""
        is_over = self.is_over(last_step)
        if is_over and not has_problem:
            return False
        try:
            self.check_same_problem(problem, last_step)
            if earlier := self.fingerprint:
                refuse_other_run(self._path, self._ranks, observer.differing_start(earlier))
                if self.step == 1 and not is_over:  # One step cannot show what changes from step to step.
                    return False
            if not is_over:
                self._check_comparable(earlier, has_problem)
        except TricoreError:
            if self.is_finished and not has_problem:
                return False
            raise
        return True

    def _check_comparable(self, earlier: Fingerprint | None, has_problem: bool) -> None:
        """Raise if the run did what a fingerprint cannot show, unless `problem` can make up for it."""
        if earlier and earlier.late_start:
            cause = f"its first values came from {earlier.late_start}, after start"
            remedy = "set the fields before start"
        elif not has_problem and (not earlier or earlier.unseen):
            cause = earlier.unseen if earlier else "the file has no record of its fields and kernels"
            remedy = "give start, or tc.loop, problem={...}, with all else that the result depends on"
        else:
            return
        raise TricoreError(
            f"{self._path} holds step {self.step:,} of a run that cannot be shown to be this one: {cause}. "
            "If it is, give the Checkpoint resume=True. If not, remove the file or choose another name. For later "
            f"runs to resume by themselves, {remedy}."
        )


def refuse_other_run(path: Path | None, ranks: Communicator, difference: str) -> None:
    """Raise on all ranks if rank 0 found a difference. Ranks' numbers may differ, and the file has rank 0's."""
    if difference := ranks.broadcast(difference):
        raise TricoreError(
            f"{path} is a checkpoint of another run: {difference}. To start anew, remove the file or choose "
            "another name. To go on from it all the same, give the Checkpoint resume=True."
        )
