"""Read a TOML job file into one flat table of settings.

Sections only group the keys, and any key may stand in any of them. In a section that is named after a setting,
`file`, or `first`, `step` and `count`, give that setting.
"""

import re
import tomllib
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tricore import TricoreError
from tricore.io import read_text
from tricore_apps.wave.job.positions import LINE_KEYS

_LARGEST_FILE, _DEEPEST = 1 << 24, 32
#: Matches a dotted key with too many parts, on which tomllib would take quadratic time.
_TOO_DEEP = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{_DEEPEST}}}""")
_POSITION_SETS = ("sources", "receivers", "streamer")
_SECTIONS = ("model", *_POSITION_SETS, "survey", "wavelet", "recording", "numerics", "output")
#: Other common names of settings, so that the error for an unknown key can suggest the right one.
_SYNONYMS = {
    "velocity": "vp",
    "density": "rho",
    "tilt": "theta",
    "azimuth": "phi",
    "dx": "spacing",
    "f0": "frequency",
    "duration": "time",
    "tmax": "time",
    "nt": "steps",
    "shots": "sources",
}
_FLAGS_ONLY = ("ranks", "threads", "device", "strategy", "json", "record", "restart", "resume")


def read_job_file(path: Path, names: Sequence[str]) -> dict[str, Any]:
    """Return the file's settings, not yet parsed. `names` are the keys that it may have."""
    try:
        document = _load(path)
    except TricoreError as error:
        if path.suffix.lower() == ".toml":
            raise
        raise TricoreError(f"{error} It is given as the job file. Is a flag missing before it?") from None
    settings: dict[str, Any] = {}
    for name, value in _flatten(path, document, names):
        if name in settings:
            raise TricoreError(f"{path} gives {name} twice. Remove one of them.")
        if "\N{REPLACEMENT CHARACTER}" in str(value):
            raise TricoreError(f"In {path}, {name} is {value!r:.200}, which is not UTF-8 text. Save the file as UTF-8.")
        if name == "spacing" and isinstance(value, str) and (pair := re.fullmatch(r"\s*(\d+),(\d+)\s*", value)):
            raise TricoreError(f"In {path}, spacing is {value!r}. Write {pair[1]}.{pair[2]} or [{pair[1]}, {pair[2]}].")
        settings[name] = value
    if not settings:
        raise TricoreError(f"{path} has no settings. A job file has lines such as: vp = 2000")
    return settings


def _load(path: Path) -> dict[str, Any]:
    text = read_text(path, _LARGEST_FILE)
    if _TOO_DEEP.search(text):
        raise _too_deep(path)
    try:
        return _check_depth(path, tomllib.loads(text))
    except RecursionError:
        raise _too_deep(path) from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        raise TricoreError(f"{path} is not TOML: {error!s:.200}, in {line[:80]!r}.") from None
    except ValueError:
        raise TricoreError(f"{path} has a number with thousands of digits.") from None


def _too_deep(path: Path) -> TricoreError:
    return TricoreError(f"{path} has lists or keys nested more than {_DEEPEST} deep, but a job needs only four levels.")


def _check_depth(path: Path, document: dict[str, Any]) -> dict[str, Any]:
    level: list[Any] = [document]
    for _ in range(_DEEPEST):
        items = (item for value in level for item in (value.values() if isinstance(value, dict) else value))
        level = [item for item in items if isinstance(item, dict | list)]
    if level:
        raise _too_deep(path)
    return document


def _normalise(key: str) -> str:
    return key.strip().lower().lstrip("-").replace("-", "_")


def _flatten(path: Path, document: dict[str, Any], names: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for title, content in document.items():
        if not isinstance(content, dict):
            yield _match_key(path, "key", title, names), content
            continue
        section = _match_key(path, "section", title, _SECTIONS)
        section_keys = [*["file"] * (section in names), *LINE_KEYS * (section in _POSITION_SETS)]
        line = {}
        for key, value in content.items():
            name = _match_key(path, f"key in [{title}]", key, [*section_keys, *names])
            if name in LINE_KEYS:
                line[name] = value
            else:
                yield section if name == "file" else name, value
        if line:
            yield section, line


def _match_key(path: Path, kind: str, key: str, choices: Sequence[str]) -> str:
    name = _normalise(key)
    if name in choices:
        return name
    if name in _FLAGS_ONLY and kind != "section":
        raise TricoreError(f"{path} has the key {key!r}, which is only a flag. Give --{name} on the command line.")
    meanings = {other: meant for other, meant in _SYNONYMS.items() if meant in choices}
    [nearest] = get_close_matches(name[:80], [*choices, *meanings], n=1, cutoff=0)
    listing = f"The sections are {', '.join(choices)}." if kind == "section" else "The keys are the flags of --help."
    raise TricoreError(
        f"{path} has an unknown {kind}: {key[:80]!r}. Did you mean {meanings.get(nearest, nearest)!r}? {listing}"
    )
