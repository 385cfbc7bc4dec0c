"""Check that a changed run gives the same results as the user's unchanged command."""

import re
from collections.abc import Callable, Sequence

from tricore_instrumentation.tuning import results
from tricore_instrumentation.tuning.results import Difference, Results

#: A relative difference up to this is taken to be rounding.
DEFAULT_TOLERANCE = 1e-5


class ResultCheck:
    def __init__(
        self, first: Results, again: Callable[[], Results], tolerance: float | None, ignored: Sequence[re.Pattern[str]]
    ) -> None:
        """`again` repeats the first run. `tolerance` bounds changes of rounding, and None forbids them."""
        self._ignored, self._again, self._tolerance = ignored, again, tolerance
        self._first = self._wanted(first)
        #: The results that differ even between two unchanged runs. None until a difference makes that worth a run.
        self.varying: list[str] | None = None
        #: The largest relative difference that was accepted as rounding.
        self.rounding: float | None = None

    def _wanted(self, found: Results) -> Results:
        searches = [pattern.search for pattern in self._ignored]
        return {name: item for name, item in found.items() if not any(s(name) or s(item.shown) for s in searches)}

    @property
    def _stable(self) -> Results:
        left_out = set(self.varying or ())
        return {name: item for name, item in self._first.items() if name not in left_out}

    @property
    def compared(self) -> list[str]:
        return results.inventory(self._stable)

    @property
    def obstacle(self) -> str:
        """The reason why no change can be checked at all, or an empty string."""
        fields = (name for name in self.varying or () if name in self._first and self._first[name].kind == "field")
        if field := next(fields, None):
            return f"{field} differs between two runs of the same command. Seed its random numbers."
        if not results.has_numbers(self._stable):
            where = "that is the same from run to run" if self.varying else "to compare"
            return f"The program has no result {where}: no field, no file, and no printed number with a fraction."
        return ""

    def _differences(self, found: Results) -> list[Difference]:
        left_out = set(self.varying or ())
        return [diff for diff in results.differences(self._first, self._wanted(found)) if diff.name not in left_out]

    def objection(self, found: Results) -> str:
        """The reason to reject these results, or an empty string."""
        if self.varying is None and self._differences(found):
            self.varying = [difference.name for difference in self._differences(self._again())]
        if self.obstacle or not (differences := self._differences(found)):
            return self.obstacle
        worst = max(differences, key=lambda difference: difference.distance)
        if self._tolerance is not None and worst.distance <= self._tolerance:
            self.rounding = worst.distance
            return ""
        if self._tolerance is None and worst.distance <= DEFAULT_TOLERANCE:
            return f"It changes the rounding, which needs --allow-rounding: {worst.words}."
        return f"It changes the results: {worst.words}."
