"""Put the data, the styles and the scripts into one file."""

import base64
import html
import json
import os
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from tricore_instrumentation.drafts import replacing
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.report.packing import pack

_WEB = files(__package__) / "web"


def _modules() -> str:
    """An import map of data URLs, so that the scripts import each other by file name with nothing to fetch."""
    scripts = {file.name: file.read_bytes() for file in _WEB.iterdir() if file.name.endswith(".js")}
    imports = {
        name: "data:text/javascript;base64," + base64.b64encode(text + f"//# sourceURL={name}".encode()).decode()
        for name, text in sorted(scripts.items())
    }
    return json.dumps({"imports": imports})


def page(title: str, data: dict[str, Any]) -> str:
    style, frame = ((_WEB / name).read_text("utf-8") for name in ("style.css", "page.html"))
    return Template(frame).substitute(title=html.escape(title), style=style, modules=_modules(), data=pack(data))


@dataclass(frozen=True)
class HtmlReport:
    """A page that needs no network. As the last value of a notebook's cell, it shows inline."""

    html: str = field(repr=False)
    headlines: list[str]
    """The sentences that it opens with."""
    reductions: list[str]
    """Notes on where the page holds less detail than the records do."""

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page atomically, and return its path. It raises a TricoreError unless the name ends in .html."""
        target = checked_name(path)
        with replacing(target) as draft:
            draft.write_text(self.html, "utf-8", "replace")
        return target

    def _repr_html_(self) -> str:
        """Show the page in an iframe, so that its styles and scripts cannot touch the notebook's."""
        return Template((_WEB / "frame.html").read_text("utf-8")).substitute(page=html.escape(self.html))


def checked_name(path: str | os.PathLike[str]) -> Path:
    """Check a report's path. Requiring .html keeps a typing mistake from overwriting a record or a program."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm"):
        raise TricoreError(f"Cannot write {target}: a report's name must end in .html.")
    if not target.parent.is_dir():
        raise TricoreError(f"Cannot write {target}: there is no folder {target.parent}.")
    return target
