"""Records that are damaged behind valid checksums are read and analysed, or refused clearly."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mutation import bounded, examples, mutated, survives
from tricore import TricoreError
from tricore_instrumentation import analyze, read_record
from tricore_instrumentation.record import chunks

GOLDEN = Path(__file__).parent / "version-1"
ODD = [
    None,
    True,
    -1,
    0,
    1,
    2,
    7,
    20_000,
    2**31,
    2**55,
    2**62,
    2**70,
    0.5,
    1e308,
    float("nan"),
    "",
    "x",
    "[[[0, 9999999999]], 0]",
]
ODD += [[], {}, [[]], [None], {"x": None}]


def sealed(sequence, whole):
    payload = zlib.compress(whole, 1)
    head = struct.pack("<4sHII", chunks.MAGIC, chunks.VERSION, sequence, len(payload))
    return head + struct.pack("<I", zlib.crc32(payload, zlib.crc32(head))) + payload


def places(value):
    """Every container, with each of its keys."""
    for key in value if isinstance(value, dict) else range(min(len(value), 12)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damage(data, source, folder):
    shutil.copytree(source, folder, dirs_exist_ok=True)
    path, random = folder / chunks.file_name(data.draw(st.integers(0, 1))), data.draw(st.randoms(use_true_random=True))
    found = [(chunk.sequence, chunk.notes, bytearray(chunk.tables)) for chunk in chunks.decode(path.read_bytes())]
    _, notes, tables = random.choice([found[-1], random.choice(found)])
    how = data.draw(st.sampled_from(["value", "value", "remove", "events", "events", "bytes"]))
    if how == "events":
        for _ in range(random.randint(1, 3) * bool(tables)):
            tables[random.randrange(len(tables))] = random.choice([0, 1, 2, 3, 127, 255])
    elif how != "bytes":
        container, key = random.choice(list(places(notes)))
        container[key] = data.draw(st.sampled_from(ODD))
        if how == "remove":
            del container[key]
    wholes = {sequence: json.dumps(notes).encode() + b"\n" + tables for sequence, notes, tables in found}
    if how == "bytes":
        wholes[found[-1][0]] = data.draw(mutated(wholes[found[-1][0]]))
    path.write_bytes(b"".join(sealed(*pair) for pair in wholes.items()))
    return survives(lambda: read_record(folder), folder)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@examples(150)
@given(st.data())
def test_a_record_is_refused_or_analysed(tmp_path_factory, data):
    if record := damage(data, GOLDEN, tmp_path_factory.getbasetemp() / "mutated"):
        survives(lambda: (str(analysis := analyze(record)), json.dumps(analysis.as_json())), "record")


@pytest.mark.campaign
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@examples(300)
@given(st.data())
def test_a_real_record_is_refused_or_analysed_reported_and_exported(tmp_path_factory, busy_run, data):
    from tricore.commands.main import _parse

    folder = tmp_path_factory.getbasetemp() / "mutated-busy"
    if damage(data, busy_run, folder):
        output = tmp_path_factory.mktemp("output")
        command = data.draw(st.sampled_from(["report", "perfetto", "csv", "hatchet", "otf2"]))
        words = ["report"] if command == "report" else ["export", "--format", command]
        survives(_parse(["analyze", str(folder)]), "")
        survives(_parse([*words, str(folder), "--output", str(output / "out.html")]), "")


FALSE_START = struct.pack("<4sHIII", chunks.MAGIC, 1, 0, 1 << 20, 0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: sealed(0, b"[" * 100_000 + b"\n"), "did not write"),
        (lambda: FALSE_START * 200_000, "too damaged"),
        (lambda: sealed(0, b'{"time": 0, "tables": [[0, "marks", 2000000000]]}\n'), "did not write"),
    ],
    ids=["nesting", "false starts", "rows"],
)
def test_a_record_beyond_a_limit_is_refused_quickly(tmp_path, content, cause):
    (tmp_path / "rank-0.tcr").write_bytes(content())
    with bounded(seconds=10), pytest.raises(TricoreError, match=cause):
        read_record(tmp_path)


def test_a_file_may_not_unpack_without_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_MOST_SPARE", 1 << 20)
    monkeypatch.setattr(chunks, "_MOST_RATIO", 16)
    whole = b'{"time": 0, "tables": []}\n' + bytes(1 << 19)
    (tmp_path / "rank-0.tcr").write_bytes(b"".join(sealed(k, whole) for k in range(4)))
    with pytest.raises(TricoreError, match="unpacks to more than 16 times"):
        read_record(tmp_path)
