"""Changes to a user's source that make it faster. Each is a pure function that gives a change, or declines."""

from tricore_instrumentation.rewrites.batches import batch_loop
from tricore_instrumentation.rewrites.exchanges import overlap_exchange
from tricore_instrumentation.rewrites.source import Change, Declined, Source

__all__ = ["Change", "Declined", "Source", "batch_loop", "overlap_exchange"]
