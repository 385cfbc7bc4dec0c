"""Commands that run a program again leave the user's files as they are, at every instant."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests import jobs, sandboxes
from tricore.commands.main import command_line
from tricore_instrumentation import TricoreError
from tricore_instrumentation.experiments import mounts
from tricore_instrumentation.experiments.command_line import BUNDLED_APPS, Command, Invocation, RunFailed, names_outputs
from tricore_instrumentation.experiments.runner import Runner, descendants
from tricore_instrumentation.profile.program import parse

#: It checks that it starts from the user's files, changes them in ways that Python cannot follow, and reads them back.
VANDAL = """
import ctypes, mmap, os, shutil, subprocess, sys, warnings
from pathlib import Path

outside = Path(sys.argv[1])
assert (Path("log").read_text(), os.path.exists("new"), os.path.exists("doomed/a")) == ("kept", False, True)
subprocess.run(f"echo more >> log; echo other > {outside}/far; mkdir new; chmod 0 mode new", shell=True, check=True)
assert ctypes.CDLL(None).truncate(b"link", 1) == 0
with open("mapped", "r+b") as file:
    mmap.mmap(file.fileno(), 0)[:1] = b"X"
shutil.rmtree("doomed")
os.rename("old", "renamed")
assert [Path(name).read_text() for name in ("log", "link", "mapped", "renamed")] == ["keptmore\\n", "k", "Xept", "kept"]
warnings.warn("The mesh is coarse.")
print(sum(k * 0.5 for k in range(3_000_000)))
"""


def contents(folder):
    states = {path: path.lstat() for path in folder.rglob("*")}
    return {path: (path.is_file() and (path.read_bytes(), s.st_mtime_ns), s.st_mode) for path, s in states.items()}


def shell(runner, line):
    return runner.run(Invocation(("sh", "-ec", line), line), {}).output


@pytest.fixture
def work(tmp_path, monkeypatch):
    for name in ("work/log", "work/mode", "work/mapped", "work/old", "work/doomed/a", "else/far", "else/target"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("kept")
    (tmp_path / "work/link").symlink_to("../else/target")
    (tmp_path / "work/vandal.py").write_text(VANDAL)
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.mark.parametrize("tool", ["measure --repeat 2 --warmup 0", "tune --budget 1", "profile"])
@sandboxes.needed
def test_no_write_reaches_a_real_file_and_a_warning_is_given_once(tool, work):
    before = contents(work.parent)
    job = jobs.tricore(*tool.split(), "--json", "--", "vandal.py", work.parent / "else")
    assert job.returncode == 0, job.stderr
    assert contents(work.parent) == before
    found = json.loads(job.stdout)
    assert (found["warnings"], job.stderr.count("Warning: The mesh") + job.stderr.count("warning: The mesh")) == (
        ["The mesh is coarse."],
        1,
    )
    assert "was discarded" in found["notes"][-1]


@sandboxes.needed_by_a_user
def test_an_ordinary_user_is_protected_too_and_keeps_their_id(work):
    as_user = ["unshare", "--map-user=1234", "--map-group=1234"] * (os.getuid() == 0)
    (work / "vandal.py").write_text(f"{VANDAL}\nassert os.getuid() == {os.getuid() or 1234}")
    before = contents(work.parent)
    words = ("tune", "--budget", 1, "--", "vandal.py", work.parent / "else")
    job = jobs.run(*as_user, sys.executable, "-m", "tricore", *words)
    assert job.returncode == 0, job.stderr
    assert contents(work.parent) == before


JOB = """
[model]
vp = 2000
shape = [60, 60]
spacing = 10
[recording]
time = 0.1
[output]
file = "shot.h5"
"""


@sandboxes.needed
def test_overlap_leaves_a_jobs_output_as_it_was(work):
    jobs.mpiexec(2)
    (work / "job.toml").write_text(JOB)
    assert jobs.here("wave", "job.toml").returncode == 0
    before = contents(work)
    job = jobs.here("overlap", "--repeat", 1, "--", "wave", "job.toml")
    assert (job.returncode, "shot.h5 was discarded" in job.stdout) == (0, True), job.stderr
    refused = jobs.here("overlap", "--unprotected", "--", "wave", "job.toml")
    assert (refused.returncode, "nonsense" in refused.stderr) == (2, True)
    assert contents(work) == before


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
@sandboxes.needed
def test_files_are_intact_during_a_run_and_after_it_is_stopped(stop, work, tmp_path_factory):
    (work / "slow.py").write_text("import os\nopen('log', 'w').close()\nos.execvp('sleep', ['sleep', '200'])")
    before, scratch = contents(work), tmp_path_factory.mktemp("scratch")

    def name(process):
        try:
            return Path(f"/proc/{process}/cmdline").read_text()
        except OSError:
            return ""

    words = [sys.executable, "-m", "tricore", "tune", "--", "slow.py"]
    with subprocess.Popen(words, env=os.environ | {"TMPDIR": str(scratch)}) as job:
        while not (asleep := [k for k in descendants(job.pid) if name(k).startswith("sleep")]):
            assert job.poll() is None
            time.sleep(0.05)
        during = contents(work)
        job.send_signal(stop)
    deadline = time.monotonic() + 60
    while name(asleep[0]) or any(scratch.iterdir()):
        assert time.monotonic() < deadline, "the program or its copies outlived the command"
        time.sleep(0.05)
    assert before == during == contents(work)


@sandboxes.needed
def test_only_compilers_caches_are_carried_from_run_to_run(work, monkeypatch):
    monkeypatch.setenv("TRICORE_CACHE", str(work / "deep/cache"))
    shared = f"/dev/shm/tricore-test-{os.getpid()}"
    line = f"mkdir -p deep/cache __pycache__; for f in deep/cache/k __pycache__/k out {shared}; do"
    line += " echo >> $f; wc -l < $f; done"
    with Runner() as runner:
        assert (shell(runner, line).split(), runner.was_cold) == (["1", "1", "1", "1"], True)
        assert (shell(runner, line).split(), runner.was_cold) == (["2", "2", "1", "1"], False)
        assert list(runner.written) == [work / "out"]
    assert not any(Path(name).exists() for name in ("deep", "__pycache__", "out", shared))


@sandboxes.needed
def test_a_folder_that_gets_no_overlay_is_read_only(work, monkeypatch):
    monkeypatch.setattr(mounts, "_to_overlay", lambda *_: [])
    with Runner() as runner, pytest.raises(RunFailed, match=r"unchanged.*--unprotected") as failure:
        shell(runner, "echo lost > log")
    assert (failure.value.status, (work / "log").read_text()) == (2, "kept")


@pytest.fixture
def no_namespaces(monkeypatch):
    def forbid():
        raise PermissionError(1, "Operation not permitted", "unshare")

    monkeypatch.setattr(mounts, "_unshare", forbid)


def test_an_app_that_writes_nothing_needs_no_sandbox(work, no_namespaces):
    before, app = contents(work), ("mhd", "--size", 16, "--steps", 1)
    job = jobs.here("measure", "--repeat", 1, "--warmup", 0, "--region", "solve", "--", *app)
    assert job.returncode == 0, job.stderr
    refused = jobs.here("measure", "--sweep", "output=a.h5,b.h5", "--", *app)
    assert (refused.returncode, "--unprotected" in refused.stderr) == (2, True)
    assert contents(work) == before


@pytest.mark.parametrize(
    ("line", "may_write"),
    [
        ("wave -n 2 --vp mentions-output", False),
        ("wave quiet.toml --checkpoint-every 5", False),
        ("srun -N 2 tricore mhd --size 8192", False),
        (f"mpiexec -n 2 {sys.executable} -m tricore cg mentions-output", False),
        ("wave --free-surface mentions-output", True),
        ("wave wide.toml", True),
        ("migrate --data mentions-output", False),
        ("invert wide.toml", True),
        ("laplace --output=u.h5", True),
        ("mpiexec -n 2 sh wrapper.sh tricore cg", True),
        ("vandal.py", True),
        ("another-app", True),
    ],
)
def test_only_a_bundled_app_with_no_output_is_known_to_write_nothing(line, may_write, work):
    (work / "mentions-output").write_text(JOB)
    (work / "wide.toml").write_text(JOB, "utf-16")
    (work / "quiet.toml").write_text("vp = 2000\n  # output = 'shot.h5'\n")
    assert Command.parse(line.split(), [*BUNDLED_APPS, "another-app"]).invocation().may_write == may_write


@pytest.mark.parametrize("app", BUNDLED_APPS)
def test_each_file_that_a_bundled_app_takes_is_an_input_or_known_as_an_output(app):
    inputs = "--rhs --boundary --vp --rho --epsilon --delta --theta --phi --sources --receivers --streamer --wavelet"
    inputs += " --coefficient --geometry --data"
    options = [option for option in command_line().commands[app].params if option.opts[0].startswith("--")]
    files = [
        option.opts[0] for option in options if re.search("FILE|DIR|PATH", option.metavar or option.type.name.upper())
    ]
    assert [flag for flag in files if not names_outputs([app, flag, "x"]) and flag not in inputs.split()] == []


#: It becomes a user whose folders lie below one of root's, as on a cluster's scratch disk. The imports come first,
#: since that user may be unable to read this Python.
BELOW_ROOTS_FOLDER = """
import ctypes, os, sys, tempfile
from tricore_instrumentation.experiments.runner import Runner
from tricore_instrumentation.experiments.command_line import Invocation

os.setgid(1234)
os.setuid(1234)
ctypes.CDLL(None).prctl(4, 1)  # PR_SET_DUMPABLE gives the process its files in /proc again, as an exec would.
with Runner() as runner:
    runner.run(Invocation(("/bin/sh", "-ec", 'touch "$0" "$SCRATCH/new" link/new', sys.argv[1]), "touch"), {})
    print(*(path.parent.name for path in runner.written))
"""


@sandboxes.needed_by_a_user
@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to make folders of two owners")
def test_a_user_can_write_to_their_folders_below_another_owners():
    with TemporaryDirectory() as name:
        (top := Path(name)).chmod(0o755)
        folders = {own: top / f"above-{own}" / own for own in ("argument", "linked", "variable", "work")}
        for folder in folders.values():
            folder.mkdir(parents=True)
            folder.parent.chmod(0o755)
            os.chown(folder, 1234, 1234)
        (folders["work"] / "link").symlink_to(folders["linked"])
        before, places = contents(top), {"SCRATCH": folders["variable"], "TMPDIR": folders["work"]}
        job = jobs.python("-c", BELOW_ROOTS_FOLDER, folders["argument"] / "new", cwd=folders["work"], **places)
        assert job.stdout.split() == ["argument", "linked", "variable"], job.stderr
        assert contents(top) == before


@sandboxes.needed
def test_a_full_disk_is_put_down_to_the_copies(work):
    with Runner() as runner, pytest.raises(RunFailed, match=r"fill the disk.*TMPDIR"):
        shell(runner, "LC_ALL=C cat log > /dev/full")


def test_where_no_sandbox_can_be_made_nothing_runs_until_the_user_consents(work, no_namespaces):
    (work / "append.py").write_text("open('log', 'a').write('+')")
    words = ("--repeat", 2, "--warmup", 0, "--", "append.py")
    job = jobs.here("measure", *words)
    assert (job.returncode, (work / "log").read_text()) == (2, "kept")
    assert "unshare: Operation not permitted" in job.stderr
    assert "--unprotected" in job.stderr
    assert jobs.here("measure", "--unprotected", *words).returncode == 0
    assert (work / "log").read_text() == "kept++"


#: Like Slurm's, this launcher has a daemon start the program. They talk through two pipes.
DAEMON = 'read -r line < "$1/asked"; sh -c "$line" > "$1/said" 2>&1 </dev/null'
SRUN = '#!/bin/sh\necho "cd $PWD; {passed} $*" > {pipes}/asked; cat {pipes}/said >&2; exit 1\n'


@pytest.mark.parametrize("is_inside_a_script", [False, True])
@sandboxes.needed
def test_a_rank_that_a_daemon_starts_outside_the_sandbox_never_begins(is_inside_a_script, work):
    """The pipes are in the runner's shared folder. A launcher in a script is not seen, but passes variables on."""
    (work / "append.py").write_text("open('log', 'a').write('+')")
    words = (str(work / "srun"), sys.executable, "-m", "tricore", "run", "append.py")
    with Runner() as runner:
        invocation = Invocation(words, "srun", 0 if is_inside_a_script else 1)
        pipes = runner.folder(invocation)
        passed = "OMPI_TRICORE_SANDBOX=$OMPI_TRICORE_SANDBOX" * is_inside_a_script
        (work / "srun").write_text(SRUN.format(passed=passed, pipes=pipes))
        (work / "srun").chmod(0o700)
        for name in ("asked", "said"):
            os.mkfifo(pipes / name)
        daemon = subprocess.Popen(["sh", "-c", DAEMON, "daemon", pipes])
        try:
            with pytest.raises(RunFailed, match=r"other nodes.*--unprotected") as failure:
                runner.run(invocation, {})
        finally:
            daemon.kill()
            daemon.wait()
    assert (failure.value.status, (work / "log").read_text()) == (2, "kept")


@sandboxes.needed
def test_ranks_inside_do_not_wait_for_ever_for_one_that_was_stopped(work):
    """This launcher starts one rank here, and finds no gate on the other's node."""
    (work / "mpiexec").write_text('#!/bin/sh\necho "execvp error on $1 (No such file or directory)" >&2\nexec "$@"\n')
    (work / "mpiexec").chmod(0o700)
    with Runner() as runner, pytest.raises(RunFailed, match=r"other nodes.*--unprotected"):
        runner.run(Invocation(("./mpiexec", "sleep", "200"), "mpiexec", 1), {}, limit=60)


@pytest.mark.parametrize(
    ("line", "program"),
    [
        ("srun -n 2 tricore wave", 3),
        ("mpiexec -n 2 /opt/python3 -P -m tricore run a.py", 3),
        ("env -u test --exclusive /bin/ls -l", 4),
        ("env A=1 ls", 2),
        ("ls env", 0),
        ("wave -n 2", 0),
    ],
)
def test_the_program_is_told_from_its_launcher(line, program):
    assert parse(line.split(), ["wave"]).invocation.program == program


def test_a_launcher_whose_program_cannot_be_found_is_refused():
    with pytest.raises(TricoreError, match="names no program"):
        parse(["env", "/elsewhere/a.out"], [])
