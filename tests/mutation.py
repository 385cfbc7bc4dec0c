"""Damage our own sample files, as Hypothesis chooses. TEST_EXAMPLES=5000 makes a longer campaign."""

import os
import resource
import signal
from contextlib import contextmanager

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tricore import TricoreError
from tricore.machine import memory_limits

_WORDS = [
    *b"0 -1 1e308 1e999 nan 99999999999999 2147483648 0.5 1,5 # % = \" ' [ ] { } ( . , ; : / \\ n1= in= x z".split(),
    *(b"", b" ", b"\t", b"\n", b"\r", b"\0", b"\xff\xfe", b"\x0c\x0c\x04", b"9" * 5000, "²٣".encode()),
    *(b"\xff\xff", b"\0\0", b"\x7f\xff\xff\xff", b"\x80\0\0\0", b"\0\1", b"\2"),
]
_PIECES = st.sampled_from(_WORDS) | st.binary(min_size=1, max_size=4)


def examples(count):
    count = int(os.environ.get("TEST_EXAMPLES", count))
    return settings(max_examples=count, suppress_health_check=list(HealthCheck))


@st.composite
def mutated(draw, content, places=()):
    """`places` are where a binary format has its fields."""
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.sampled_from(places) if places and draw(st.integers(0, 3)) else st.integers(0, len(content)))
        piece, length = draw(_PIECES), draw(st.integers(0, 12))
        match draw(st.sampled_from(["overwrite"] * (6 if places else 1) + ["replace", "replace", "repeat", "cut"])):
            case "overwrite":
                content = content[:at] + piece + content[at + len(piece) :]
            case "replace":
                content = content[:at] + piece + content[at + length :]
            case "repeat":
                content = content[:at] + content[at : at + length] * draw(st.sampled_from([2, 2000])) + content[at:]
            case "cut":
                content = content[:at]
    return content


@contextmanager
def bounded(seconds=20, memory=2**30):
    """Fail on so much CPU time, which a loaded machine does not stretch, or on asking for so much more memory."""

    def hung(*_):
        raise AssertionError(f"still running after {seconds} s of CPU time")

    with open("/proc/self/statm") as file:  # noqa: PTH123
        used = int(file.read().split()[0]) * resource.getpagesize()
    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, hung)
    resource.setrlimit(resource.RLIMIT_AS, (used + memory, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def survives(read, name):
    """What `read` returns; or None, if it refuses in a short message that has `name` in it."""
    memory_limits()  # They are read once, and must not be those below.
    with bounded():
        try:
            return read()
        except TricoreError as error:
            message = str(error)
    assert str(name) in message
    assert len(message) < 20_000
    return None
