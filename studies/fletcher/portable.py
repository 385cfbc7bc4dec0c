"""The wave app's own kernel, which is the same text on every device."""

from typing import Any, NamedTuple

import tricore as tc
from studies.fletcher.problem import FIELDS, ORDER, swapped
from tricore_apps.wave.physics.differences import Differences
from tricore_apps.wave.physics.fletcher import KERNELS


class Portable:
    def __init__(self, size: int, form: str, device: str | None = None, differences: type = Differences) -> None:
        self.layout = tc.Grid((size,) * 3, dtype="float32", device=device)
        self._fields = list(self.layout.fields(*FIELDS))
        for field, formula in zip(self._fields, FIELDS.values(), strict=True):
            field.set(formula)
        self._kernel, self._differences = KERNELS[form], differences(ORDER, self.layout.spacing)

    def advance(self, steps: int) -> None:
        with self.layout.batch():
            for _ in range(steps):
                self._kernel(*self._fields, d=self._differences)
                self._fields = swapped(self._fields)

    def pressure(self) -> Any:
        return self._fields[1].gather()


class Flops(NamedTuple):
    total: int
    cross: int


class _WithoutCross(Differences):
    def cross(self, p: tc.Expression, slower: int, faster: int) -> tc.Expression:
        return p


def flops(form: str) -> Flops:
    """At one point. Those of the cross derivatives are what the kernel loses if each is replaced by a plain read."""

    def count(differences: type) -> int:
        before = tc.summary().flops
        Portable(8, form, "cpu", differences).advance(1)
        return (tc.summary().flops - before) // 8**3

    total = count(Differences)
    return Flops(total, total - count(_WithoutCross))
