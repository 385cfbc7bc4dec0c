"""The finite differences that the equations are written in: plain ones, and those next to a free surface."""

from dataclasses import dataclass

import tricore as tc


@dataclass(frozen=True, eq=False)
class Differences:
    order: int
    spacing: tuple[float, ...]

    @property
    def axes(self) -> range:
        return range(len(self.spacing))

    def second(self, p: tc.Expression, axis: int) -> tc.Expression:
        return tc.d2(p, axis, self.order)

    def laplacian(self, p: tc.Expression) -> tc.Expression:
        return tc.laplacian(p, self.order)

    def cross(self, p: tc.Expression, slower: int, faster: int) -> tc.Expression:
        """∂²p across two axes. The slower axis is taken first, so that only one plane of ∂p need be stored."""
        return tc.d(tc.d(p, slower, self.order), faster, self.order)

    def flux_change(self, p: tc.Expression, rho: tc.Expression, axis: int) -> tc.Expression:
        """∂(∂p / ρ), with the flux, and the mean of ρ, taken between the points."""
        flux = 2 * tc.d(p, axis, self.order, shift=0.5) / (rho + self._at(rho, axis, 1))
        return tc.d(flux, axis, self.order, shift=-0.5)

    def _at(self, field: tc.Expression, axis: int, offset: int) -> tc.Expression:
        return field[tuple(offset if a == axis else 0 for a in self.axes)]


class Mirrored(Differences):
    """Differences near a free surface at depth index 0. Above it lies an image: the same medium, and −p."""

    def second(self, p: tc.Expression, axis: int) -> tc.Expression:
        if axis < self.axes[-1]:
            return super().second(p, axis)
        weights = enumerate(tc.difference_weights(2, self.order), start=1)
        return total([w / self.spacing[-1] ** 2 * (self._odd(p, k) + self._odd(p, -k) - 2 * p) for k, w in weights])

    def laplacian(self, p: tc.Expression) -> tc.Expression:
        return total([self.second(p, axis) for axis in self.axes])

    def cross(self, p: tc.Expression, slower: int, faster: int) -> tc.Expression:
        if faster < self.axes[-1]:
            return super().cross(p, slower, faster)
        weights = enumerate(tc.difference_weights(1, self.order), start=1)
        slope = total([w / self.spacing[-1] * (self._odd(p, k) - self._odd(p, -k)) for k, w in weights])
        return tc.d(slope, slower, self.order)

    def flux_change(self, p: tc.Expression, rho: tc.Expression, axis: int) -> tc.Expression:
        if axis < self.axes[-1]:
            return super().flux_change(p, rho, axis)
        weights = [w / self.spacing[-1] for w in tc.difference_weights(1, self.order, staggered=True)]

        def flux(below: int) -> tc.Expression:
            """Return the flux between the offsets `below` and `below + 1`."""
            slope = total([w * (self._odd(p, below + 1 + k) - self._odd(p, below - k)) for k, w in enumerate(weights)])
            return 2 * slope / (self._imaged(rho, below, 1) + self._imaged(rho, below + 1, 1))

        return total([w * (flux(k) - flux(-k - 1)) for k, w in enumerate(weights)])

    def _odd(self, p: tc.Expression, offset: int) -> tc.Expression:
        return self._imaged(p, offset, -1)

    def _imaged(self, field: tc.Expression, offset: int, sign: int) -> tc.Expression:
        """Read a field at an offset in depth. At depth j < k, the offset −k gives `sign` times depth k − j."""
        depth = self.axes[-1]
        value = self._at(field, depth, offset)
        for j in range(1, -offset):
            value = tc.where(tc.index(depth) == j, sign * self._at(field, depth, -offset - 2 * j), value)
        return value


def total(terms: list[tc.Expression]) -> tc.Expression:
    return sum(terms[1:], terms[0])
