"""Name an extra at the moment that it is needed, with the command that installs it."""

import shlex
from importlib.util import find_spec

from tricore_instrumentation.errors import TricoreError

#: What each extra gives. The others hold libraries, and only loading those shows whether they work.
_MODULES = {
    "mongodb": ["pymongo"],
    "plot": ["matplotlib"],
    "profile": ["iced_x86", "lizard", "elftools"],
    "serve": ["fastapi", "fastapi_offline", "uvicorn"],
}


def named(extra: str) -> str:
    """The end of a sentence. It lists the extra's own packages, which holds wherever tricore came from."""
    from importlib.metadata import requires

    needs = (need.partition(";") for need in requires("tricore") or ())
    packages = [package.strip() for package, _, marker in needs if f"extra == '{extra}'" in marker.replace('"', "'")]
    return f"the extra '{extra}': pip install {shlex.join(packages)}"


def require(extra: str, called: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise TricoreError(f"{called} needs {named(extra)}")
