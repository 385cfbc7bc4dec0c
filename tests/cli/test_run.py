import json

from tests import jobs, records


def test_the_example_prints_the_same_alone_and_on_ranks_and_ends_with_a_summary():
    example = jobs.ROOT / "examples" / "heat.py"
    alone, ranks = jobs.python(example), jobs.tricore("run", "-n", 2, "--strategy", "s2", example)
    assert (alone.returncode, ranks.returncode) == (0, 0), alone.stderr + ranks.stderr
    assert ranks.stdout == alone.stdout != ""
    for word in ("heat", "GB/s", "GFLOP/s", "compute", "packing", "waiting", "region diffuse"):
        assert word in ranks.stderr


def test_a_script_gets_its_own_arguments_folder_and_settings(tmp_path):
    (tmp_path / "neighbour.py").write_text("")
    (tmp_path / "show.py").write_text(
        "import sys, neighbour, tricore\ngrid = tricore.Grid(4)\n"
        "print(__name__, sys.argv[1:], grid.threads, grid.strategy)"
    )
    job = jobs.tricore("run", "--threads", 1, "--strategy", "s3", tmp_path / "show.py", "-n", 5, "--help")
    assert job.stdout == "__main__ ['-n', '5', '--help'] 1 streams\n"


def test_a_module_runs_as_python_would_run_it(tmp_path):
    (tmp_path / "solver").mkdir()
    (tmp_path / "solver/__init__.py").write_text("ANSWER = 42")
    (tmp_path / "solver/__main__.py").write_text(
        "import sys\nfrom . import ANSWER\nprint(__name__, __spec__.name, __file__, sys.argv, ANSWER)"
    )
    expected = jobs.python("-m", "solver", "-n", 5, cwd=tmp_path).stdout
    assert "42" in expected
    assert jobs.tricore("run", "-n", 2, "-m", "solver", "-n", 5, cwd=tmp_path).stdout.count(expected.strip()) == 2
    for absent in ("solver.absent", "absent.main", "solver/main.py"):
        job = jobs.tricore("run", "-m", absent, cwd=tmp_path)
        assert (job.returncode, job.stderr) == (2, f"tricore: There is no Python module {absent} to run.\n")


def test_any_ranks_warnings_are_in_the_json_once(tmp_path):
    (tmp_path / "warns.py").write_text(
        "import warnings\nfrom mpi4py import MPI\n"
        "warnings.warn('On all.')\nif MPI.COMM_WORLD.rank:\n    warnings.warn('On one.')"
    )
    job = jobs.tricore("run", "-n", 2, "--json", tmp_path / "warns.py")
    assert json.loads(job.stdout)["warnings"] == ["On all.", "On one."]
    assert "On one." in job.stderr


def test_a_plain_mpi4py_program_may_start_and_end_mpi_itself(tmp_path):
    (tmp_path / "own.py").write_text(
        "import mpi4py\nmpi4py.rc.initialize = False\nfrom mpi4py import MPI\n"
        "import sys\nMPI.Init()\nprint(MPI.COMM_WORLD.allreduce(len(sys.argv[1:])), end='')\nMPI.Finalize()"
    )
    job = jobs.tricore("run", "-n", 2, tmp_path / "own.py", "a b'é", ":", "c")
    assert (job.returncode, job.stdout, job.stderr) == (0, "66", "")


def test_json_leaves_one_object_on_standard_output():
    job = jobs.tricore("run", "-n", 2, "--json", jobs.ROOT / "examples" / "heat.py")
    assert json.loads(job.stdout)["summary"]["kernels"][0]["calls"] == 1000


def test_it_joins_a_launchers_ranks_and_refuses_another_count():
    arguments = ("-m", "tricore", "wave", "--shape", "30,30", "--steps", 3, "--json")
    assert json.loads(jobs.python(*arguments, ranks=3).stdout)["layout"]["ranks"] == 3
    job = jobs.python(*arguments, "-n", 2, ranks=3)
    assert (job.returncode, job.stderr.count("the launcher started 3")) == (2, 1)


def test_usage_errors_are_status_2_and_said_once():
    for arguments, cause in [(["run", "absent.py"], "absent.py"), (["wave", "--frequncy", "7"], "--frequency")]:
        job = jobs.python("-m", "tricore", *arguments, ranks=2)
        assert (job.returncode, job.stderr.count(cause), job.stdout) == (2, 1, "")


def test_help_loads_nothing_heavy():
    job = jobs.python("-X", "importtime", "-m", "tricore", "wave", "--help")
    assert "--receivers" in job.stdout
    loaded = {line.split("|")[-1].strip() for line in job.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "llvmlite", "numba", "mpi4py", "h5py"}


def test_the_record_of_a_script_that_exits_with_an_error_says_that_it_failed(tmp_path):
    assert records.run_recorded(tmp_path, "import sys\nsys.exit(3)").returncode == 3
    assert any("failed" in problem for problem in records.read_record(tmp_path / "record").problems)
