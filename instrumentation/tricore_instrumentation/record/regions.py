"""This process's tree of regions, each with an account for every kind of work done in it."""

import threading
from collections.abc import Iterator
from contextlib import ContextDecorator
from dataclasses import dataclass, field, replace
from time import perf_counter_ns
from typing import Literal

from tricore_instrumentation.record import streams

Kind = Literal["compute", "packing", "waiting", "in_flight", "setup"]
"""`in_flight` is the time during which any message was under way, so it overlaps the others."""


@dataclass(slots=True)
class Account:
    nanoseconds: float = 0
    count: int = 0
    points: int = 0
    flops: int = 0
    bytes: int = 0


@dataclass(eq=False)
class Region:
    path: tuple[str, ...] = ()
    own: Account = field(default_factory=Account)
    """How often it was entered, and for how long."""
    accounts: dict[tuple[Kind, str], Account] = field(default_factory=dict)
    children: dict[str, "Region"] = field(default_factory=dict)

    def account(self, kind: Kind, name: str = "") -> Account:
        return self.accounts.get((kind, name)) or self.accounts.setdefault((kind, name), Account())

    def charge(self, kind: Kind, start: int) -> int:
        """Add the time since `start`, a reading of `perf_counter_ns`. Returns the present reading."""
        now, account = perf_counter_ns(), self.account(kind)
        account.nanoseconds += now - start
        account.count += 1
        return now

    def tree(self) -> Iterator["Region"]:
        yield self
        for child in self.children.values():
            yield from child.tree()


_root = Region()
_counters: dict[str, float] = {}


class _Open(threading.local):
    """The regions that a thread is in, with the times at which it entered them."""

    def __init__(self) -> None:
        self.stack = [(_root, 0)]


_open = _Open()


def current() -> Region:
    return _open.stack[-1][0]


class region(ContextDecorator):
    """A named span of the user's program, as a context manager or a decorator. Regions nest."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError('A region needs a name, as in region("solve").')
        self._name = name

    def __enter__(self) -> None:
        stack, name = _open.stack, self._name
        parent = stack[-1][0]
        child = parent.children.get(name) or parent.children.setdefault(name, Region((*parent.path, name)))
        stack.append((child, perf_counter_ns()))

    def __exit__(self, *_: object) -> None:
        left, start = _open.stack.pop()
        left.own.nanoseconds += perf_counter_ns() - start
        left.own.count += 1


def counter(name: str, value: float) -> None:
    """Note the present value of one of the user's own quantities."""
    _counters[name] = float(value)


@dataclass(frozen=True)
class Totals:
    """One rank's tree, by path, and the last value of each counter."""

    regions: dict[tuple[str, ...], Account]
    accounts: list[tuple[tuple[str, ...], Kind, str, Account]]
    counters: dict[str, float]
    streams: dict[str, int]


def totals() -> Totals:
    for settle in streams.settlers:
        settle()
    tree = list(_root.tree())
    return Totals(
        {r.path: replace(r.own) for r in tree if r.path},
        [(r.path, kind, name, replace(account)) for r in tree for (kind, name), account in r.accounts.items()],
        dict(_counters),
        dict(streams.busy),
    )
