"""Format settings and counts for messages."""

from collections.abc import Iterable


def listed(values: Iterable[float]) -> str:
    """Format numbers as a flag takes them, such as 500,174."""
    return ",".join(f"{value:.10g}" for value in values)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
