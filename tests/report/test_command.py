import json

import pytest

from tests import jobs
from tricore_instrumentation import TricoreError, make_report


def test_the_command_writes_one_file_named_after_the_run(relay, tmp_path):
    job = jobs.here("report", relay(), "--json", cwd=tmp_path)
    found = json.loads(job.stdout)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["relay", "relay.html"]
    assert (found["output"], found["bytes"]) == ("relay.html", (tmp_path / "relay.html").stat().st_size)
    assert found["headlines"][0].startswith("The run took 1 s on 4 ranks")
    assert found["reductions"] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing"], "Cannot read the record missing"),
        (["relay", "--output", "relay/rank-0.tcr"], "must end in .html"),
        (["relay", "--output", "nowhere/report.html"], "there is no folder nowhere"),
        (["relay", "--focus", "1.5"], "two times in seconds"),
        (["relay", "--focus", "2,3"], "must be a stretch of relay, which lasts 1 s"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(relay, tmp_path, arguments, words):
    before = {path: path.read_bytes() for path in relay().iterdir()}
    job = jobs.here("report", *arguments, cwd=tmp_path)
    assert job.returncode == 2
    assert words in " ".join(job.stderr.split())
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_runs_in_folders_of_one_name_are_told_apart(relay, tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    report = make_report(relay("old/record", end=800), relay("new/record"))
    assert report.headlines[0] == "new/record took 1.25 times as long as old/record: 1 s against 800 ms."


def test_a_report_needs_a_run():
    with pytest.raises(TricoreError, match="at least one run"):
        make_report()
