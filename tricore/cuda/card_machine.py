"""Run a loop's script on a GPU. Its registers stay on the card, and its steps are CUDA graphs."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tricore.cuda.command_graph import Charged, CommandGraph
from tricore.cuda.launch import CudaLaunch, RoundOnCard
from tricore.cuda.loop_kernels import interpret_launch
from tricore.cuda.tasks import Command
from tricore.cuda.transfers import Transfers
from tricore.device.script import Machine, Register, Script
from tricore.device.shadow_script import Shadow, destination
from tricore.eviction import remember
from tricore_instrumentation.record import Site, current

#: Pieces that the host has passed are gathered until there are so many, and then become one graph.
_PIECES_IN_A_GRAPH = 16
_MOST_GRAPHS = 64


class _Graph(NamedTuple):
    graph: CommandGraph
    commands: Sequence[Charged]
    rounds: Sequence[RoundOnCard]


class CardMachine:
    """A *piece* is a range of instructions that the card runs straight through."""

    def __init__(
        self, transfers: Transfers, script: Script, stops: Mapping[int, Any], on_host: Callable[[Script], Machine]
    ) -> None:
        self._transfers, self._gpu, self._script, self._shadow = transfers, transfers.gpu, script, Shadow(script)
        self._host = on_host(self._shadow.script)
        self.integers, self.reals = self._host.integers, self._host.reals
        self._words = np.asarray(self.integers)[: len(script.words)]
        self._registers = transfers.table(self._words)
        self._rows = transfers.table(script.linked(self._registers.address))
        self._rounds = {number: stop.on_card for number, stop in stops.items() if isinstance(stop, CudaLaunch)}
        self._graphs: dict[tuple[object, ...], _Graph] = {}
        self._pieces: list[range] = []

    def run(self, first: int) -> int:
        """Run from an instruction on. Returns the number of the one at which it has stopped."""
        self._gpu.use()
        self._pieces.clear()
        self._transfers.table(self._words, self._registers)
        place = self._shadow.starts[first]
        while True:
            place = self._host.run(place)
            kind, number = self._shadow.events[place]
            self._pieces.append(range(first, number))
            if kind != "jump" or len(self._pieces) >= _PIECES_IN_A_GRAPH:
                self._issue()
            if kind in ("fetch", "stop"):
                self._words[:] = self._transfers.small.download(self._registers.address, self._words.nbytes).view("i8")
            if kind == "stop":
                return number
            if kind == "send":
                self._send(self._script.instructions[number].target)
            first = destination(self._script, number) if kind == "jump" else number
            place = self._shadow.starts[first] if kind == "jump" else place + 1

    def _send(self, register: object) -> None:
        assert isinstance(register, Register)
        with self._transfers.small.upload(self._registers.address + 8 * register.number, 8) as buffer:
            buffer.view("i8")[0] = self._words[register.number]

    def _issue(self) -> None:
        """Give the card the pieces that the host has passed."""
        region, pieces = current(), [piece for piece in self._pieces if piece]
        self._pieces.clear()
        if not pieces:
            return
        if (key := (region, *pieces)) not in self._graphs:
            remember(self._graphs, key, self._graph(pieces, region), _MOST_GRAPHS)
        graph, commands, rounds = self._graphs[key]
        graph.run(commands, region)
        for round in rounds:
            for site, cost in round.costs:
                site.count_call(*cost)

    def _graph(self, pieces: Sequence[range], region: Site) -> _Graph:
        commands, rounds = list[Charged](), list[RoundOnCard]()
        for piece in pieces:
            for are_rounds, group in groupby(piece, self._rounds.__contains__):
                numbers = list(group)
                if not are_rounds:
                    command = self._arithmetic(range(numbers[0], numbers[-1] + 1))
                    commands.append(Charged(command, region.child("compute", command.name)))
                for number in numbers if are_rounds else ():
                    rounds.append(self._rounds[number])
                    commands += self._rounds[number].commands
        captures = all(round.work.can_be_captured for round in rounds)
        return _Graph(CommandGraph(self._gpu, captures), commands, rounds)

    def _arithmetic(self, instructions: range) -> Command:
        gpu, launch = self._gpu, interpret_launch(self._gpu, self._rows.address, instructions)
        return Command("a loop's numbers", 0, True, lambda stream, _: gpu.launch(launch, stream))
