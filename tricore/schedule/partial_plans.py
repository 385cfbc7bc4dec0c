"""Run only a part of each plan, so that `tricore overlap` can time it alone. The results are then meaningless."""

from functools import cache

from tricore import settings
from tricore_instrumentation.record import Site

_LEFT_OUT = {
    "both": frozenset[str](),
    "communication": frozenset({"compute", "copy"}),
    "computation": frozenset({"pack", "send", "receive", "unpack"}),
}


@cache
def left_out(region: Site) -> frozenset[str]:
    """The kinds of task to skip, of the work that is issued in a region."""
    part, within = settings.part() or ("both", "")
    applies = not within or any(site.name == within for site in region.ancestry())
    return _LEFT_OUT[part if applies else "both"]
