"""A subject's messages, collectives, files and copies. Counts and bytes are sums over the ranks."""

from tricore_instrumentation.advice.expressions import Missing
from tricore_instrumentation.advice.metrics.registry import metric
from tricore_instrumentation.advice.subjects import Subject


def _of(subject: Subject, table: str, column: str = "", under: float = float("inf")) -> float:
    subject.survey.need_timeline()
    return subject.total(subject.survey.by_site(table, column, under))


def _totals(subject: Subject, column: str, kind: str) -> float:
    return float(subject.survey.by_site("totals", column)[subject.of_kind(kind)].sum())


@metric("count")
def messages(subject: Subject) -> float:
    """The messages that it sends."""
    return _of(subject, "messages") if subject.survey.has_timeline else _totals(subject, "calls", "in_flight")


@metric("bytes")
def message_bytes(subject: Subject) -> float:
    """Their bytes."""
    return _of(subject, "messages", "bytes") if subject.survey.has_timeline else _totals(subject, "bytes", "in_flight")


@metric("count")
def messages_under(subject: Subject, size: float) -> float:
    """Those of them with fewer bytes than this."""
    return _of(subject, "messages", under=size)


@metric("count")
def collectives(subject: Subject) -> float:
    """The collective operations that it starts."""
    return _of(subject, "collectives")


@metric("bytes")
def collective_bytes(subject: Subject) -> float:
    """The bytes that it gives to them."""
    return _of(subject, "collectives", "bytes_sent")


@metric("count")
def transfers(subject: Subject) -> float:
    """Its reads and writes of files, through h5py or MPI-IO."""
    return _of(subject, "transfers")


@metric("count")
def transfers_under(subject: Subject, size: float) -> float:
    """Those of them with fewer bytes than this."""
    return _of(subject, "transfers", under=size)


@metric("bytes")
def file_bytes(subject: Subject) -> float:
    """The bytes that it reads and writes."""
    return _of(subject, "transfers", "bytes") if subject.survey.has_timeline else _totals(subject, "bytes", "io")


@metric(of_run=True)
def serialised(subject: Subject) -> bool:
    """Whether the run has several ranks, and hardly ever more than one at a time is at any file."""
    subject.survey.need_timeline()
    return any(file.serialised for file in subject.survey.analysis.io)


@metric("bytes")
def copied_bytes(subject: Subject) -> float:
    """The bytes that it copies between the host and a GPU."""
    return _totals(subject, "bytes", "copy")


def packing_of(subject: Subject) -> tuple[str, int]:
    """How a send's buffer was filled, and on which line."""
    if (found := subject.survey.packings.get((subject.site.file, subject.site.line))) is None:
        raise Missing("what the source does before a send")
    return found


@metric()
def packing(subject: Subject) -> str:
    """How a send's buffer was filled, by the program's source: 'loop', 'strided', 'contiguous', or '' if by no copy."""
    is_send = subject.scope == "call" and "send" in subject.name.lower() and "replace" not in subject.name
    return packing_of(subject)[0] if is_send else ""
