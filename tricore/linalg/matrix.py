"""What dense and sparse matrices refuse, where Python's defaults would answer about the object and not its entries."""

from numbers import Number
from typing import NoReturn

import numpy as np

from tricore.errors import TricoreError


class DistributedMatrix:
    __array_ufunc__ = None  # `array @ matrix` is then a plain TypeError.
    __hash__ = object.__hash__
    #: How to get at its entries.
    _advice: str

    def __eq__(self, other: object) -> bool:
        if other is not self and isinstance(other, DistributedMatrix | Number | np.ndarray | list):
            self._refuse("be compared with == or !=")
        return other is self

    def __reduce__(self) -> NoReturn:
        self._refuse("be pickled")

    def _refuse(self, use: str) -> NoReturn:
        raise TricoreError(f"A {type(self).__name__} is shared among the ranks, and cannot {use}. {self._advice}")
