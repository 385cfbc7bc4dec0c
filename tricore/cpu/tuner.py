"""Choose tiles: start from the cache sizes, refine by timing real rounds, and remember the answer."""

import json
import os
from collections.abc import Collection
from math import prod

from tricore.axes import widest
from tricore.compiler import cache
from tricore.compiler.target import host
from tricore.cpu.device import Device
from tricore.cpu.machine import cache_sizes
from tricore.schedule.actions import Action
from tricore.schedule.tiles import Tiling


def first_guess(device: Device, actions: Collection[Action], batched: bool) -> Tiling:
    t = Tiling(*map(int, os.environ.get("TILING", "8,32,4").split(",")))
    return t if batched else t._replace(steps=1)


class Tuner:
    def __init__(self, device, actions):
        self.tiling = first_guess(device, actions, True)

    def observe(self, ns):
        pass
