"""The call tree, as JSON for Hatchet's `GraphFrame.from_literal`. Times are means over the ranks."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.reader import site_costs
from tricore_instrumentation.reader.model import Record


def write(record: Record, folder: Path, name: str) -> str:
    exclusive = {"time": np.mean([site_costs.own_seconds(record, rank) for rank in record.facts], axis=0)}
    counted = np.array([site.kind != "in_flight" for site in record.sites])
    for figure in ("flops", "bytes"):
        exclusive[figure] = np.bincount(record.totals["site"], record.totals[figure], len(record.sites)) * counted
    if joules := list(site_costs.own_joules(record).values()):
        exclusive["modelled joules" if record.energy.modelled else "joules"] = np.sum(joules, axis=0)
    metrics = exclusive | {f"{key} (inc)": site_costs.inclusive(record, values) for key, values in exclusive.items()}
    metrics["calls"] = np.bincount(record.totals["site"], record.totals["calls"], len(record.sites))

    nodes: list[dict[str, Any]] = []
    for number, site in enumerate(record.sites):
        frame = {"name": site.name or ("run" if number == 0 else site.kind), "type": site.kind}
        values = {key: float(column[number]) for key, column in metrics.items()}
        nodes.append({"frame": frame | {"file": site.file, "line": site.line}, "metrics": values, "children": []})
        if number and site.kind != "in_flight":
            nodes[site.parent]["children"].append(nodes[-1])
    try:
        (folder / name).write_text(json.dumps(nodes[:1]))
    except RecursionError:
        hint = "Leave recursive functions out, or export csv."
        raise TricoreError(f"The call tree is too deep for Hatchet. {hint}") from None
    return name
