"""A subject's messages, collectives, files and copies. Counts and bytes are sums over the ranks."""

from tricore_instrumentation.advice.expressions import Missing
from tricore_instrumentation.advice.metrics.registry import metric
from tricore_instrumentation.advice.subjects import Subject


def _table_sum(subject: Subject, table: str, column: str = "", under: float = float("inf")) -> float:
    subject.stats.require_timeline()
    return subject.total(subject.stats.by_site(table, column, under))


@metric("count")
def messages(subject: Subject) -> float:
    """The messages that it sends."""
    return _table_sum(subject, "messages") if subject.stats.has_timeline else subject.kind_total("calls", "in_flight")


@metric("bytes")
def message_bytes(subject: Subject) -> float:
    """The bytes of the messages that it sends."""
    if subject.stats.has_timeline:
        return _table_sum(subject, "messages", "bytes")
    return subject.kind_total("bytes", "in_flight")


@metric("count")
def messages_under(subject: Subject, size: float) -> float:
    """The messages that it sends with fewer than `size` bytes."""
    return _table_sum(subject, "messages", under=size)


@metric("count")
def collectives(subject: Subject) -> float:
    """The collective operations that it starts."""
    return _table_sum(subject, "collectives")


@metric("bytes")
def collective_bytes(subject: Subject) -> float:
    """The bytes that it sends in collective operations."""
    return _table_sum(subject, "collectives", "bytes_sent")


@metric("count")
def transfers(subject: Subject) -> float:
    """Its reads and writes of files, through h5py or MPI-IO."""
    return _table_sum(subject, "transfers")


@metric("count")
def transfers_under(subject: Subject, size: float) -> float:
    """Its reads and writes of fewer than `size` bytes."""
    return _table_sum(subject, "transfers", under=size)


@metric("bytes")
def file_bytes(subject: Subject) -> float:
    """The bytes that it reads and writes."""
    if subject.stats.has_timeline:
        return _table_sum(subject, "transfers", "bytes")
    return subject.kind_total("bytes", "io")


@metric(of_run=True)
def serialised(subject: Subject) -> bool:
    """Whether the run has several ranks, but hardly ever does more than one of them do I/O at a time."""
    subject.stats.require_timeline()
    return any(file.serialised for file in subject.stats.analysis.io)


@metric("bytes")
def copied_bytes(subject: Subject) -> float:
    """The bytes that it copies between the host and a GPU."""
    return subject.kind_total("bytes", "copy")


def packing_of(subject: Subject) -> tuple[str, int]:
    """How a send's buffer was filled, and on which line."""
    if (found := subject.stats.packings.get((subject.site.file, subject.site.line))) is None:
        raise Missing("what the source does before a send")
    return found


@metric()
def packing(subject: Subject) -> str:
    """How a send's buffer was filled, by the program's source: 'loop', 'strided', 'contiguous', or '' if by no copy."""
    is_send = subject.scope == "call" and "send" in subject.name.lower() and "replace" not in subject.name
    return packing_of(subject)[0] if is_send else ""
