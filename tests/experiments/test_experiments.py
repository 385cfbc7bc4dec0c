import csv
import json
import sys

import pytest

from tests import jobs, sandboxes
from tricore_instrumentation import TricoreError
from tricore_instrumentation.experiments import sweeps
from tricore_instrumentation.experiments.command_line import Command
from tricore_instrumentation.experiments.estimates import estimate
from tricore_instrumentation.experiments.overlap import hidden, overlap
from tricore_instrumentation.experiments.runner import Runner

SCRIPT = """
import sys
import tricore as tc

@tc.kernel
def shift(new, u):
    new[0] = u[-1] + 1

grid = tc.Grid(40)
u, new = grid.fields("u", "new")
shift(new, u)
with tc.region("loop"), grid.batch():
    for _ in range(20):
        shift(new, u)
        u, new = new, u
words = "largest", u.gather().max(), "messages", tc.summary().messages
if grid.rank == 0:
    print(*words)
"""


def steps(count, _):
    return range(count)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "loop.py").write_text(SCRIPT)
    return tmp_path / "loop.py"


def test_hidden_is_the_share_of_the_shorter_part_that_is_saved():
    assert [hidden([2], [8], [both]) for both in (11, 10, 8.5, 8, 7)] == [0, 0, 0.75, 1, 1]


def test_each_part_runs_alone_and_only_in_its_region(script):
    def run(part):
        record = script.parent / part.partition(":")[0]
        return jobs.python(script, ranks=2, TRICORE_PART=part, TRICORE_RECORD=record).stdout.split()[1:4:2]

    (both, sent), (quiet, still_sent), (_, few) = map(run, ("both:loop", "communication:loop", "computation:loop"))
    assert (both, quiet, still_sent) == ("20.0", "0.0", sent)
    assert int(sent) >= 20 > 2 >= int(few)


def test_overlap_compares_the_strategies_of_a_script_and_draws_them(script, tmp_path):
    arguments = ("--repeat", 1, "--json", "--plot", tmp_path / "o.png", "--", "run", "--model-watts", 9, script)
    job = jobs.here("overlap", *sandboxes.FLAGS, *arguments)
    assert job.returncode == 0, job.stderr
    result = json.loads(job.stdout)
    assert (list(result["strategies"]), result["region"]) == (["plain", "edges-first", "streams"], "loop")
    for row in result["strategies"].values():
        assert row["uncertainty"] > 0
        assert (row["hidden"] is None) == (row["uncertainty"] > 0.5)
        assert 0 < row["share_of_peak"] < 1
        assert row["joules"] > 0
    assert (tmp_path / "o.png").read_bytes().startswith(b"\x89PNG")


def test_overlap_refuses_what_it_cannot_compare(script):
    for words, cause in [
        (["wave", "--output", "shot.h5"], "nonsense"),
        (["run", "-n", "1", str(script)], "no message"),
    ]:
        with Runner(unprotected=True) as runner, pytest.raises(TricoreError, match=cause):
            overlap(Command.parse(words, ["wave"]), runner, 1, None, steps)


def test_a_runs_own_error_and_status_come_through():
    job = jobs.here("measure", "--sweep", "order=7", "--", "wave")
    assert (job.returncode, job.stdout, "--order is 7" in job.stderr, "Traceback" in job.stderr) == (2, "", True, False)


@pytest.mark.parametrize(
    ("words", "result"),
    [
        ("wave -n 1", "tricore wave -n 1 --ranks 4 --shape 8,8"),
        ("a.py --x 1", "tricore run --ranks 4 a.py --x 1 --shape 8,8"),
        ("run --threads 2 a.py {shape}", "tricore run --threads 2 --ranks 4 a.py 8x8"),
        ("-m pkg.solver in.py", "tricore run -m --ranks 4 pkg.solver in.py --shape 8,8"),
        ("srun -n {ranks} tricore wave", "srun -n 4 tricore wave --shape 8,8"),
    ],
)
def test_settings_go_where_the_command_reads_them(words, result):
    assert str(Command.parse(words.split(), ["wave"]).with_setting("ranks", "4").with_setting("shape", "8x8")) == result


def test_the_interval_is_students():
    figure = estimate([1, 2, 3, 4, 5])
    assert (figure.mean, figure.interval) == (3, pytest.approx(2.776 * 1.5811 / 5**0.5, rel=1e-3))


@pytest.mark.parametrize(
    ("together", "scaling", "efficiencies"), [(False, "strong", [1, 1, 4 / 7, 16 / 19]), (True, "weak", [1, 16 / 19])]
)
def test_scaling_is_worked_out_from_a_program_with_known_times(tmp_path, together, scaling, efficiencies):
    """It stands in for the command, and takes 1 + (size - 1) / ranks seconds, or in weak scaling about a constant."""
    (tmp_path / "tricore").write_text(
        "import json, sys\n"
        "ranks, size = (int(sys.argv[sys.argv.index(flag) + 1]) for flag in ('--ranks', '--size'))\n"
        "energy = dict.fromkeys(['joules', 'watts', 'nj_per_point', 'gflops_per_watt', 'source']) | {'notes': []}\n"
        "print(json.dumps({'seconds': 1 + (size - 1) / ranks, 'result': {}, 'share_of_peak': None, 'energy': energy,"
        " 'warnings': []}))"
    )
    command = Command.parse([sys.executable, str(tmp_path / "tricore"), "wave"], ["wave"])
    with Runner() as runner:
        result = sweeps.measure(
            command, runner, sweeps.Design(sweeps.parse_sweeps(["n=1,4", "size=4,16"]), together, 1, 0), steps
        )
    assert (result.scaling, [case.efficiency for case in result.cases]) == (scaling, pytest.approx(efficiencies))


def test_measure_sweeps_an_app_into_a_table_a_file_and_a_plot(tmp_path):
    app = ("wave", "--vp", 2000, "--shape", "60,60", "--spacing", 10, "--steps", 20)
    files = ("--output", tmp_path / "m.csv", "--plot", tmp_path / "m.svg")
    job = jobs.here("measure", "--repeat", 2, "--warmup", 0, "--sweep", "threads=1,2", *files, "--", *app)
    assert job.returncode == 0, job.stderr
    assert ("±" in job.stdout, "GPts/s" in job.stdout, "no energy sensor" in job.stdout or "joules" in job.stdout) == (
        True,
    ) * 3
    with (tmp_path / "m.csv").open() as file:
        one, two = csv.DictReader(file)
    assert (two["threads"], two["runs"]) == ("2", "2")
    assert float(two["speedup"]) == pytest.approx(float(two["GPts/s"]) / float(one["GPts/s"]))
    assert float(two["share_of_peak"]) > 0
    assert "<svg" in (tmp_path / "m.svg").read_text()
