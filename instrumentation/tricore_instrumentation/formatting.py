"""Format tables, numbers and lists for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby


def plain(text: object) -> str:
    """Escape unprintable characters, so that a name from a record cannot send control codes to the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def aligned(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """A table whose first `left` columns are aligned left, and the others right. None is an empty cell."""
    cells = [["" if cell is None else plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join((str.ljust if k < left else str.rjust)(cell, widths[k]) for k, cell in enumerate(row))
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def shown(value: float | None, form: str) -> str | None:
    return None if value is None else format(value, form)


def duration(seconds: float) -> str:
    for unit, scale in (("µs", 1e6), ("ms", 1e3), ("s", 1)):
        if 0 < seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:,.0f} s"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if abs(count) < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def joined_by_and(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def first_few(words: Sequence[str], most: int = 4, separator: str = ", ") -> str:
    """As in "a, b, c, d and 12 more"."""
    return separator.join(words[:most]) + f" and {len(words) - most:,} more" * (len(words) > most)


def consecutive(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The first number and the length of each run of consecutive numbers."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [(run[0], len(run)) for run in runs]


def listed(ranks: Iterable[int]) -> str:
    """As in "rank 3" or "ranks 0–2, 7"."""
    ranks = sorted(ranks)
    words = [f"{first}–{first + count - 1}" if count > 1 else str(first) for first, count in consecutive(ranks)]
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(words[:8])}{', …' * (len(words) > 8)}"


def spelled(value: object) -> str:
    """A setting's value, spelled as in an environment variable."""
    if isinstance(value, Mapping):
        return ",".join(f"{name}={spelled(item)}" for name, item in value.items())
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def settings_in_words(settings: Mapping[str, object]) -> str:
    return plain("; ".join(f"{setting} {spelled(value)}" for setting, value in settings.items()))
