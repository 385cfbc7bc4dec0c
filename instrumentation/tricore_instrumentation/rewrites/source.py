"""A Python file as its author saved it, and edits that leave the rest of its bytes alone."""

import ast
import difflib
import io
import os
import tokenize
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from tricore_instrumentation.drafts import replacing
from tricore_instrumentation.errors import TricoreError, explaining_os_errors


@dataclass(frozen=True)
class Declined:
    """Why a change was not made, and the line at fault."""

    reason: str
    line: int


class Obstacle(Exception):
    """Raised wherever a change turns out to be illegal or useless."""

    def __init__(self, node: ast.AST, reason: str) -> None:
        line = getattr(node, "lineno", 1)
        self.declined = Declined(f"On line {line}, {reason}", line)


@dataclass(frozen=True, order=True)
class Edit:
    """Text that replaces the characters from `start` to `stop`."""

    start: int
    stop: int
    text: str


def _lines(text: str) -> list[str]:
    """Split as Python does: `str.splitlines` would also split at form feeds."""
    return io.StringIO(text, newline="").readlines()


@dataclass(frozen=True)
class Source:
    path: Path
    data: bytes

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Source":
        with explaining_os_errors(f"Cannot read {path}"):
            source = cls(Path(path), Path(path).read_bytes())
        _ = source.tree
        return source

    @cached_property
    def encoding(self) -> str:
        """The file's encoding. A byte-order mark is left in the text, so that a diff applies to the file."""
        return tokenize.detect_encoding(iter(self.data.splitlines(True)).__next__)[0].removesuffix("-sig")

    @cached_property
    def text(self) -> str:
        return self.data.decode(self.encoding)

    @cached_property
    def lines(self) -> list[str]:
        return _lines(self.text)

    @cached_property
    def tree(self) -> ast.Module:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self.text.removeprefix("\ufeff"))
        except (SyntaxError, ValueError) as error:
            raise TricoreError(f"{self.path} is not Python that can be read: {error}.") from None

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.lines))]

    def offset(self, line: int, column: int = 0) -> int:
        """The index in `text` of a place as `ast` gives it, with the column in bytes of UTF-8."""
        before = self.lines[line - 1].encode()[:column].decode() if column else ""
        return self._starts[line - 1] + len(before)

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        return self.offset(node.lineno, node.col_offset), self.offset(last_line(node), node.end_col_offset or 0)

    def segment(self, node: ast.expr) -> str:
        return self.text[slice(*self.span(node))]

    def indent(self, node: ast.stmt) -> str | None:
        """What precedes a statement on its line, if that is only white space."""
        before = self.text[self.offset(node.lineno) : self.span(node)[0]]
        return None if before.strip() else before

    def newline(self, line: int) -> str:
        """The ending of a line or, if it has none, of the one before."""
        endings = (text[len(text.rstrip("\r\n")) :] for text in reversed(self.lines[:line]))
        return next(filter(None, endings), "\n")

    def line_before(self, line: int, text: str) -> Edit:
        """An edit that inserts a line. After a last line that has no line ending, the new one has none either."""
        at, ending = self.offset(line), self.newline(line)
        is_open = line > len(self.lines) and not self.text.endswith(("\r", "\n"))
        return Edit(at, at, ending + text if is_open else text + ending)

    def comments(self, node: ast.expr) -> list[str]:
        tokens = tokenize.generate_tokens(io.StringIO(self.segment(node), newline=None).readline)
        return [token.string for token in tokens if token.type == tokenize.COMMENT]

    def changed(self, edits: Iterable[Edit], summary: str) -> "Change":
        pieces, at = [], 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.stop)):
            pieces += [self.text[at : edit.start], edit.text]
            at = edit.stop
        return Change(self, "".join(pieces) + self.text[at:], summary)


def last_line(node: ast.expr | ast.stmt) -> int:
    return node.end_lineno or node.lineno


@dataclass(frozen=True)
class Change:
    """A new text for a source file. Nothing is written until `write` is called."""

    source: Source
    text: str
    summary: str

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def data(self) -> bytes:
        return self.text.encode(self.source.encoding)

    @property
    def diff(self) -> str:
        lines = difflib.unified_diff(self.source.lines, _lines(self.text), str(self.path), str(self.path))
        return "".join(line if line[-1] in "\r\n" else f"{line}\n\\ No newline at end of file\n" for line in lines)

    def write(self, path: str | os.PathLike[str] | None = None) -> None:
        """Write a changed copy or, by default, replace the file itself: whole, or not at all."""
        with replacing(path or self.path) as draft:
            if path is None and Path(self.path).read_bytes() != self.source.data:
                raise TricoreError(f"{self.path} has changed since it was read, so it is left as it is. Try again.")
            draft.write_bytes(self.data)
