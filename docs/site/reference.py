"""The reference, in Markdown, from the code's own signatures, docstrings and help."""

import dataclasses
import inspect
import re
from collections import defaultdict
from functools import cached_property
from html import escape
from importlib import import_module
from importlib.metadata import entry_points

from tricore.commands.main import command_line

PUBLIC = (
    "tricore",
    "tricore.linalg",
    "tricore.io",
    "tricore.cli",
    "tricore_apps.laplace",
    "tricore_apps.wave.physics",
    "tricore_instrumentation",
    "tricore_instrumentation.store",
)

#: Classes whose members are not public, and single members that are not.
_CLOSED = {"Expression", "RuleBase", "Speeds", "Entry", "Labels", "Query", "Medium"}
_INNER = {"put", "headline", "notes", "place", "readings", "source", "track_ranks"}
#: Classes that come from calls, and that users never make.
_GIVEN = {"Field", "Points", "Expression", "Store", "RuleBase"}


def _prose(text):
    """Outside backticks, nothing is markup."""
    parts = re.split(r"(`[^`]*`)", text or "")
    parts[::2] = (re.sub(r"([*_|\[\]])", r"\\\1", escape(part, quote=False)) for part in parts[::2])
    return "".join(parts)


def _docstring(thing):
    """Its own, with numpydoc's sections as Markdown."""
    text = inspect.cleandoc(thing.__doc__ or "")
    text = text if "Examples\n" in text else text.replace("\n>>>", "\nExamples\n--------\n>>>", 1)
    if text.startswith(f"{getattr(thing, '__name__', '')}("):  # A dataclass or a named tuple made it up.
        return ""
    opening, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.M)
    parts = [_prose(opening)]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        else:
            entries = re.findall(r"^(\S.*)\n?((?: +.*\n?)*)", body, re.M)
            is_list = any(meaning for _, meaning in entries)
            items = (f"- `{name}`: {_prose(' '.join(meaning.split()))}" for name, meaning in entries)
            parts += [f"**{title}**", "\n".join(items) if is_list else _prose(body)]
    return "\n\n".join(parts)


def _call(name, function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if not re.match("_|self$", p.name)]
    text = str(inspect.Signature(bare))
    for default in (p.default for p in bare if dataclasses.is_dataclass(p.default)):
        text = text.replace(repr(default), f"{type(default).__name__}()")
    return name + text


def _members(kind):
    for name, member in inspect.getmembers_static(kind):
        member = getattr(member, "__func__", member)
        if name.startswith("_") or name in _INNER or kind.__name__ in _CLOSED:
            continue
        if isinstance(member, property | cached_property):
            yield name, member.__doc__
        elif inspect.isfunction(member) and member.__module__.startswith("tricore"):
            yield _call(name, member), member.__doc__


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(' '.join(cell.split()) for cell in line)} |" for line in lines) if rows else ""


def _entry(name, thing):
    yield f"### {name}"
    if inspect.isclass(thing) and issubclass(thing, BaseException):
        yield f"A kind of `{thing.__base__.__name__}`. {_docstring(thing)}"
    elif inspect.isclass(thing):
        fields = [f.name for f in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        public = ", ".join(f"`{field}`" for field in fields or getattr(thing, "_fields", ()) if field[0] != "_")
        yield "" if public or name in _GIVEN else f"```python\n{_call(name, thing)}\n```"
        yield _docstring(thing)
        yield public and name not in _GIVEN and f"Its fields are {public}."
        rows = [[f"`{call}`", _prose((text or "").partition("\n\n")[0])] for call, text in _members(thing)]
        yield _table(["Member", ""], rows)
    elif inspect.isfunction(inspect.unwrap(thing)):
        yield f"```python\n{_call(name, thing)}\n```\n\n{_docstring(thing)}"
    else:
        yield f"The type of an app's option. {_prose(thing.__metadata__[0].help)}"


def api():
    parts = []
    for module in map(import_module, PUBLIC):
        things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
        like_numpy = [name for name, thing in things.items() if (thing.__doc__ or "").startswith("`numpy.")]
        parts += [f"## {module.__name__}", _prose(module.__doc__.partition("\n\n")[0])]
        parts += [f"Inside a kernel, these mean what NumPy's do: `{'`, `'.join(like_numpy)}`."] * bool(like_numpy)
        parts += [part for name, thing in things.items() if name not in like_numpy for part in _entry(name, thing)]
    return "\n\n".join(filter(None, parts))


def _option(parameter):
    is_argument = parameter.param_type_name == "argument"
    value = "" if getattr(parameter, "is_flag", False) else parameter.metavar or parameter.name.upper()
    spelled = value if is_argument else f"{', '.join([*parameter.opts, *parameter.secondary_opts])} {value}".strip()
    default = "" if parameter.default in (None, False, "") else f" Default: `{parameter.default}`."
    return f"`{spelled}`", _prose(parameter.help) + default


def _leaves(command, name):
    if not hasattr(command, "commands"):
        yield name, command
    for word, own in getattr(command, "commands", {}).items():
        yield from _leaves(own, f"{name} {word}".strip())


def commands():
    apps, found = entry_points(group="tricore.apps").names, dict(_leaves(command_line(), ""))
    options = {name: [_option(p) for p in own.params if p.opts != ["--json"]] for name, own in found.items()}
    shared = {
        "Options of a job": [row for row in options["run"] if all(row in options[app] for app in apps)],
        "Filters of entries": [row for row in options["store mix"] if row in options["store list"]],
    }
    panels = defaultdict(list)
    for name in sorted(found, key=lambda name: name not in apps):
        taken = {title: rows for title, rows in shared.items() if all(row in options[name] for row in rows)}
        links = (f" It also takes the [{title.lower()}](#{title.lower().replace(' ', '-')})." for title in taken)
        own = [row for row in options[name] if not any(row in rows for rows in taken.values())]
        panel = "Apps" if name in apps else "The store" if name.startswith("store ") else "Tools"
        panels[panel] += [f"### {name}", _prose(found[name].help) + "".join(links), _table(["Argument", ""], own)]
    panels |= {title: [_table(["Argument", ""], rows)] for title, rows in shared.items()}
    return "\n\n".join(part for panel, own in panels.items() for part in (f"## {panel}", *own))
