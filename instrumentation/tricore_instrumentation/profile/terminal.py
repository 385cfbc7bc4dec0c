"""A profile for the terminal."""

import shlex
import textwrap
from typing import Any

from tricore_instrumentation.formatting import aligned, duration, plain, size
from tricore_instrumentation.profile.stored import CLASSES, UNAVAILABLE, Profile

_MOST_REGIONS, _MOST_RANKS, _WIDTH, _NAME_WIDTH = 12, 8, 120, 40
_LEAST_SHARE = 0.001


def _line(label: str, words: str) -> str:
    return textwrap.fill(plain(words), _WIDTH, initial_indent=f"  {label:<16}", subsequent_indent=" " * 18)


def _binary(count: int) -> str:
    power = min((count.bit_length() - 1) // 10, 3)
    return f"{count / 1024**power:g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def _amount(figure: dict[str, Any]) -> str | None:
    return None if figure["value"] is None else size(figure["value"]) + figure["unit"].removeprefix("B")


def _mix(profile: Profile) -> list[str]:
    rows: list[list[object]] = [["Instruction mix, %", "time", *CLASSES, "bandwidth"]]
    regions = [own for own in profile["regions"] if own["mix"] and own["path"] != [profile["scope"]]]
    regions = [own for own in regions if own["operations"] >= _LEAST_SHARE * profile["instructions"]["operations"]]
    for own in [profile, *regions[:_MOST_REGIONS]]:
        name = "/".join(part for part in own["path"] if part != profile["scope"]) if "path" in own else "all"
        name = name if len(name) <= _NAME_WIDTH else f"{name[: _NAME_WIDTH - 1]}…"
        shares = (f"{own['mix'][key]:.1f}" for key in CLASSES)
        rows.append(
            [f"  {name}", own["seconds"] and duration(own["seconds"]), *shares, _amount(own["memory"]["bandwidth"])]
        )
    way = profile["instructions"]
    return [
        aligned(rows),
        _line("method", f"{way['operations']:.3g} micro-operations: {way['method']}"),
        _line("bias", way["bias"]),
    ]


def _memory(memory: dict[str, Any]) -> list[str]:
    lines, reuse = ["Memory"], memory["reuse"]
    for name in ("bandwidth", "footprint"):
        own = memory[name]
        lines.append(_line(name, f"{', '.join(filter(None, [_amount(own), own['status']]))}: {own['method']}"))
    count = f"{reuse['accesses']:,} accesses, " * (reuse["status"] != UNAVAILABLE)
    lines.append(_line("reuse", f"{count}{reuse['status']}: {reuse['method']}"))
    if points := reuse["miss_rate"][::-1][: -4 : 1 + (len(reuse["miss_rate"]) > 14)][::-1]:
        rows = [["  cache".ljust(16), *(_binary(own["bytes"]) for own in points)]]
        lines.append(aligned([*rows, ["  miss rate", *(f"{own['rate']:.1%}" for own in points)]]))
    return lines


def _communication(own: dict[str, Any]) -> list[str]:
    if own["status"] == UNAVAILABLE:
        return ["Communication", _line(UNAVAILABLE, own["method"])]
    if not own["point_to_point"]["count"] and not own["collective"]["count"]:
        return ["Communication", _line("none", f"on {own['ranks']} rank(s)")]
    kinds = ", ".join(f"{row['operation']} {row['count']:,}" for row in own["operations"])
    sizes = (f"≤ {_binary(row['bytes'])}: {row['point_to_point'] + row['collective']:,}" for row in own["sizes"])
    lines = [
        f"Communication, from {own['method']}",
        _line(
            "point to point", f"{size(own['point_to_point']['bytes'])} in {own['point_to_point']['count']:,} messages"
        ),
        _line("collective", f"{size(own['collective']['bytes'])} in {kinds}" if kinds else "none"),
        _line("message sizes", ", ".join(sizes) or "none"),
    ]
    if 1 < own["ranks"] <= _MOST_RANKS:
        rows = [[f"  from {rank}", *map(size, row)] for rank, row in enumerate(own["bytes"])]
        lines.append(aligned([[" " * 16, *(f"to {rank}" for rank in range(own["ranks"]))], *rows]))
    return lines


def _source(own: dict[str, Any]) -> list[str]:
    if own["status"] == UNAVAILABLE:
        return ["Source", _line(UNAVAILABLE, own["method"])]
    lines = [f"Source, by {own['method']}"]
    for language, counts in own["languages"].items():
        lines.append(
            _line(language, "{lines:,} lines and {functions:,} function(s) in {files:,} file(s)".format(**counts))
        )
    for worst in own["most_complex"][:1]:
        most = "{complexity} in {function} ({file}:{line})".format(**worst)
        lines.append(_line("complexity", f"mean {own['complexity']['mean']:.1f}, most {most}"))
    return [*lines, _line("parallel models", ", ".join(own["parallel_models"]) or "none")]


def _system(own: dict[str, Any]) -> list[str]:
    words = {"packages": "package(s)", "numa_nodes": "NUMA node(s)", "cores": "core(s)", "cpus": "CPU(s)"}
    topology = [f"{count} {words[name]}" for name, count in own["topology"].items() if count]
    caches = (f"L{row['level']}{row['kind'][0].strip('u')} {_binary(row['bytes'])}" for row in own["caches"])
    return [
        "System",
        _line("processor", f"{own['processor']}: {', '.join(topology)}"),
        _line("memory", ", ".join([*caches, f"main {size(own['memory'])}"])),
        _line("GPUs", ", ".join(gpu["name"] for gpu in own["gpus"]) or "none"),
        _line("MPI", own["mpi"] or "none in use"),
        _line("versions", ", ".join([own["system"], *(" ".join(pair) for pair in own["versions"].items())])),
    ]


def as_text(profile: Profile) -> str:
    scope = "" if profile["scope"] is None else f" in the region {profile['scope']!r}"
    parts = (
        [plain(f"{shlex.join(profile['command'])}: {duration(profile['seconds'])}{scope}")],
        _mix(profile),
        _memory(profile["memory"]),
        _communication(profile["communication"]),
        _source(profile["source"]),
        _system(profile["system"]),
        list(map(plain, profile["notes"])),
    )
    return "\n\n".join("\n".join(lines) for lines in parts if lines)
