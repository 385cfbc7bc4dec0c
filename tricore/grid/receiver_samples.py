"""What a rank's receivers have recorded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.device.device import Device
from tricore.device.layout import Memory

_SMALLEST_PAGE, _MOST_ROWS = 4096, 1024


class Samples:
    """A row for each sample, in pages that never move, since queued calls point into them.

    Each new page has half as many rows as those before it have together, so the memory follows the record's length.
    """

    def __init__(self, device: Device, points: int) -> None:
        #: The rows that are filled, or that a queued call will fill.
        self.count = 0
        self._device, self._points, self._row_bytes = device, points, points * device.layout.itemsize
        self._pages: list[Memory] = []
        #: The rows that the last page holds.
        self._last = range(0)
        self._loaded: NDArray[Any] = np.empty((0, points), f"f{device.layout.itemsize}")

    def begin_with(self, rows: NDArray[Any]) -> None:
        """Start from rows that stay on the host, such as a checkpoint's."""
        self._loaded, self.count = rows, len(rows)

    def next_row(self) -> int:
        """The address of row `count`."""
        if self.count not in self._last:
            rows = min(max(1, self.count // 2, _SMALLEST_PAGE // max(1, self._row_bytes)), _MOST_ROWS)
            page, last = self._device.memory(rows * self._row_bytes), range(self.count, self.count + rows)
            self._last = last
            self._pages.append(page)
        return self._pages[-1].address + (self.count - self._last.start) * self._row_bytes

    def array(self) -> NDArray[Any]:
        """All rows, as (sample, point)."""
        rows = np.empty((self.count, self._points), self._loaded.dtype)
        rows[: len(self._loaded)] = self._loaded
        left = rows[len(self._loaded) :].reshape(-1).view(np.uint8)
        for page in self._pages:
            content = self._device.fetch(page)[: min(page.size, len(left))]
            left[: len(content)], left = content, left[len(content) :]
        return rows
