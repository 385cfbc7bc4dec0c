"""Write the command line that reproduces the best trial. Flags and variables override the file, so they change too."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from tricore_instrumentation.experiments.command_line import Command
from tricore_instrumentation.formatting import spelled
from tricore_instrumentation.tuning.trials import Variant


def _reset(words: tuple[str, ...], flags: tuple[str, ...], value: str | None) -> tuple[str, ...]:
    """Replace a flag's value wherever the flag occurs. A value of None removes the flag."""
    found: list[str] = []
    for word in (rest := iter(words)):
        flag = word[:2] if word[:2] in flags else word.partition("=")[0]
        if flag not in flags:
            found.append(word)
            continue
        if word == flag:
            next(rest, None)
        found += [] if value is None else [flag, value]
    return tuple(found)


def command_to_use(command: Command, best: Variant, environment: Mapping[str, str]) -> str:
    variables = dict(best.environment)
    for setting, value in best.settings.items():
        flags = (f"--{setting.replace('_', '-')}", *["-n"] * (setting == "ranks"))
        distinct = set(value.values()) if isinstance(value, dict) else {value}
        # Fields that the file does not name are planar, so only "planar" can be expressed by the flag.
        text = None if isinstance(value, dict) and distinct != {"planar"} else spelled(distinct.pop())
        if command.has(*flags):
            command = replace(command, job=_reset(command.job, flags, text))
        elif setting == "ranks":
            command = replace(command, job=(*command.job, "-n", str(value)))
        if old := environment.get(name := f"TRICORE_{setting.upper()}"):
            variables[name] = f"{old},{spelled(value)}" if isinstance(value, dict) else spelled(value)
    for key, value in best.options.items():
        job, script = (_reset(words, (f"--{key}",), None) for words in (command.job, command.script))
        command = replace(command, job=job, script=script).with_setting(key, value)
    return " ".join([*(f"{name}={shlex.quote(value)}" for name, value in variables.items()), str(command)])
