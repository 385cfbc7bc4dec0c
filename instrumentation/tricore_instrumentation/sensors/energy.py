"""Add up the nodes' readings. A figure is measured, modelled or unavailable, and says which."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MODEL = "model"
NO_SENSOR = (
    "There is no energy sensor here, as is usual in a virtual machine. Use a physical node with RAPL, hwmon, IPMI, "
    "Cray or NVIDIA sensors, or ask for a model with --model-watts."
)


class Account(NamedTuple):
    """What one rank knows. Only a node's leader has joules."""

    leader: int
    seconds: float
    joules: dict[str, float]
    idle_watts: dict[str, float] | None
    sources: dict[str, str]
    cards: list[str]
    """The GPUs that this rank has used."""
    notes: list[str]


@dataclass(frozen=True)
class Energy:
    """Of all nodes. Where any node has no sensor, `joules` is None, and `notes` says why."""

    joules: float | None
    source: str | None
    modelled: bool = False
    watts: float | None = None
    components: dict[str, float] = field(default_factory=dict)
    """Joules of those of cpu, dram, gpu, board and other that have a sensor."""
    idle_watts: float | None = None
    joules_above_idle: float | None = None
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        if self.joules is None:
            return " ".join(["energy: not measured.", *self.notes])
        parts = ", ".join(f"{name} {joules:.4g} J" for name, joules in self.components.items())
        how = "MODELLED from CPU time" if self.modelled else f"by {self.source}: {parts}"
        idle = (
            "" if self.idle_watts is None else f"; {self.joules_above_idle:.4g} J above idle, {self.idle_watts:.4g} W"
        )
        return " ".join([f"energy: {self.joules:.4g} J at {self.watts:.4g} W ({how}){idle}", *self.notes])


def weights(parts: Collection[str], cards: Collection[str]) -> dict[str, dict[str, int]]:
    """For each of a node's components, the parts that it adds and subtracts.

    GPUs that the job did not use are left out. The board is what a sensor of the whole node sees beyond the rest.
    """
    found = {name: {name: 1} for name in ("cpu", "dram", "other") if name in parts}
    gpus = [part for part in parts if part.startswith("gpu ")]
    # Only NVML's names can be matched with CUDA's. Any other card counts if the job used one.
    if used := [gpu for gpu in gpus if gpu[4:] in cards or (cards and not gpu.startswith("gpu GPU-"))]:
        found["gpu"] = dict.fromkeys(used, 1)
    if "node" in parts:
        found["board"] = dict.fromkeys(parts, -1) | {"node": 1}
    return found


def cards_of(node: int, accounts: Sequence[Account]) -> set[str]:
    return {card for account in accounts if account.leader == node for card in account.cards}


def _components(values: Mapping[str, float], cards: Collection[str]) -> dict[str, float]:
    mixes = weights(values.keys(), cards)
    return {name: max(0.0, sum(sign * values[part] for part, sign in mix.items())) for name, mix in mixes.items()}


def combine(accounts: Mapping[int, Account], seconds: float | None = None, nodes: int = 0) -> Energy:
    """`accounts` are by rank, of so many `nodes` if some are lost. With `seconds`, each node's mean power is taken to last for so long."""
    components, everyone = Counter[str](), list(accounts.values())
    watts = idle = above = 0.0
    leaders = [accounts.get(leader) for leader in sorted({account.leader for account in everyone})]
    nodes = max(nodes, len(leaders))
    notes = list(dict.fromkeys(note for account in everyone for note in account.notes))
    read = [
        (node, _components(node.joules, cards_of(node.leader, everyone))) for node in leaders if node and node.seconds
    ]
    read = [(node, joules) for node, joules in read if joules]
    if len(read) < nodes or not nodes:
        some = [f"Only {len(read)} of {nodes} nodes have readings."] if read else []
        return Energy(None, None, notes=some + notes or [NO_SENSOR])
    for node, joules in read:
        length = node.seconds if seconds is None else seconds
        components.update({name: value * length / node.seconds for name, value in joules.items()})
        own, resting = (
            sum(joules.values()) / node.seconds,
            _components(node.idle_watts or {}, cards_of(node.leader, everyone)),
        )
        watts, idle = watts + own, idle + sum(resting.values())
        above += (own - sum(resting.values())) * length
    names = sorted({name for node, _ in read for name in node.sources.values()})
    has_idle = all(node.idle_watts is not None for node, _ in read)
    if "other" in components:
        notes.append("It is not known what this hwmon sensor covers.")
    if "gpu" not in components and "board" not in components and any(account.cards for account in everyone):
        notes.append("The GPUs are not included.")
    return Energy(
        sum(components.values()),
        ", ".join(names),
        MODEL in names,
        watts,
        dict(components),
        idle if has_idle else None,
        above if has_idle else None,
        notes,
    )
