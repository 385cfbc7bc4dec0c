"""Break running jobs, and check that each ends promptly and resumes to the bits of an undisturbed run.

    python scripts/faults.py --kills 200 --fills 20 --signals 20 --interrupts 10

Faults come in chains: each job resumes the one before on another number of ranks, and is the next victim. The last of
a chain runs to its end. The script needs Linux, and root or user namespaces, for a small disk of its own.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import h5py
import mpi4py

WAVE = "wave --shape 24,18 --spacing 10 --absorb 5 --frequency 12 --delay 0.02 --dt 0.0008 --snapshots frames.h5"
CASES = {
    "wave": f"{WAVE} --steps 601",
    "mhd": "mhd --size 25 --viscosity 0.2 --resistivity 0.2 --steps 601",
    "survey": f"{WAVE} --steps 150 --sources 30:190:40,20",
    "jacobi": "laplace --size 21,30 --rhs 1 --boundary 2 --method jacobi --iterations 601",
    "tti": f"{WAVE} --steps 601 --free-surface --vp 2500 --epsilon 0.2 --delta 0.1 --theta 30 --order 4",
    "sor": "laplace --size 90 --neumann x0 --method sor --iterations 601",
}
#: Seconds: for a job to end after its fault, and for anything else.
PROMPT, PATIENCE = 10, 120
STATUSES = {"fill": [2], "signal": [75], "interrupt": [130, -signal.SIGINT]}
_IN_NAMESPACE = "TRICORE_FAULTS_NAMESPACE"


class Job:
    def __init__(self, folder: Path, log: Path, words: list[str], ranks: int) -> None:
        self.folder, self.ranks, self._log, self._mark = folder, ranks, log, os.urandom(8).hex()
        command = [sys.executable, "-m", "tricore", *words, "-n", str(ranks), "--threads", "1", "--json"]
        with log.open("w") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
            environment = os.environ | {"FAULTS_JOB": self._mark}
            self.launcher = subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **streams)

    def processes(self) -> dict[int, bool]:
        """All that the job has started, orphans too, and whether each is a rank."""
        found = {}
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if self._mark.encode() in (names := path.read_bytes()):
                    found[int(path.parent.name)] = self.ranks == 1 or b"PMI_RANK=" in names or b"PMIX_RANK=" in names
        return found

    def rank_ids(self) -> list[int]:
        return sorted(pid for pid, is_rank in self.processes().items() if is_rank)

    def wait_for(self, condition, pause: float = 0.0005) -> bool:
        """False if the job ends first."""
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self.launcher.poll() is not None:
                return False
            self.require(time.monotonic() < deadline, f"nothing has happened for {PATIENCE} s")
            time.sleep(pause)
        return True

    def end(self, within: float, meanwhile=lambda: None) -> float:
        """The seconds until its last process is gone."""
        start = time.monotonic()
        while self.launcher.poll() is None or self.processes():
            self.require(time.monotonic() - start < within, f"it is still running after {within} s")
            meanwhile()
            time.sleep(0.005)
        return time.monotonic() - start

    def require(self, condition: object, complaint: str) -> None:
        if not condition:
            send(self.processes(), signal.SIGKILL)
            sys.exit(f"FAILED: {complaint}: {' '.join(self.launcher.args[2:])}\n{self.errors()}")

    def errors(self) -> str:
        return self._log.read_text()


def send(processes, number: int) -> None:
    for pid in processes:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def checkpoints(folder: Path) -> list[Path]:
    return sorted(folder.glob("state.h5.parts/state-*.h5")) or [*folder.glob("state.h5")]


def versions(folder: Path) -> set[tuple[int, int]]:
    with suppress(FileNotFoundError):
        return {(stat.st_ino, stat.st_mtime_ns) for stat in map(Path.stat, checkpoints(folder))}
    return set()


def drafts(folder: Path) -> set[Path]:
    return {path for parent in (folder, folder / "state.h5.parts") for path in parent.glob(".tricore-*.h5")}


def steps(folder: Path) -> list[int]:
    """Those that the checkpoints hold. Each must open in h5py."""
    found = []
    for path in checkpoints(folder):
        with h5py.File(path, locking=False) as file:
            found.append(int(file.attrs["step"]))
    return [step for step in found if step]


def contents(folder: Path) -> dict[str, bytes]:
    """The outputs, and the fields of the last checkpoint."""
    found = {}
    for path in folder.glob("*.h5"):
        if not path.name.startswith("."):
            with h5py.File(path, locking=False) as file:
                names = []
                file.visit(names.append)
                datasets = [n for n in names if isinstance(file[n], h5py.Dataset) and not n.startswith("attrs/")]
                found |= {f"{path.name}:{name}": file[name][...].tobytes() for name in datasets}
    return found


def fill(folder: Path) -> None:
    with suppress(OSError), (folder / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))


def choose_moment(job: Job, fault: str, rng: random.Random) -> str | None:
    """Wait for it, and return its name; or None if the job ends first."""
    moments = ["as it starts", "as it steps", "as it saves"]
    [moment] = rng.choices(moments, [1, 2, 2] if fault in ("kill", "interrupt") else [0, 1, 1])
    before, is_running = versions(job.folder), job.wait_for(lambda: len(job.rank_ids()) == job.ranks, 0.02)
    for _ in range(0 if moment == moments[0] else rng.randint(1, 3)):
        is_running = job.wait_for(lambda seen=before: (now := versions(job.folder)) and now - seen and steps_on(job))
        before = versions(job.folder)
    if moment == moments[2]:
        old = drafts(job.folder)
        is_running = job.wait_for(lambda: drafts(job.folder) - old, 0.0001)
    time.sleep(rng.uniform(0, dict(zip(moments, (1.5, 0.05, 0.003), strict=True))[moment]))
    return moment if is_running and job.launcher.poll() is None else None


def steps_on(job: Job) -> bool:
    """A survey writes its own file before any step."""
    return "--sources" not in job.launcher.args or checkpoints(job.folder)[:1] != [job.folder / "state.h5"]


def is_open_mpi() -> bool:
    mpi4py.rc.initialize = False
    from mpi4py import MPI

    return MPI.get_vendor()[0] == "Open MPI"


def strike(job: Job, fault: str, rng: random.Random) -> str:
    ranks = job.rank_ids() or [job.launcher.pid]
    if fault == "kill":
        send([rng.choice(ranks)], signal.SIGKILL)
    elif fault == "interrupt":  # A terminal tells the whole of its foreground group.
        os.killpg(job.launcher.pid, signal.SIGINT)
    elif fault == "signal":
        targets = {"the launcher": [job.launcher.pid], "all ranks": ranks, "one rank": [rng.choice(ranks)]}
        number, target = rng.choice([signal.SIGTERM, signal.SIGUSR1]), rng.choice([*targets])
        if target == "the launcher" and is_open_mpi():  # After SIGTERM, it kills the ranks within a second.
            number = signal.SIGUSR1
        send(targets[target], number)
        return f"{number.name} to {target}"
    return fault


def chain(case: str, faults: list[str], options, disk: Path, rng: random.Random, tally: Counter) -> list[float]:
    """Takes faults off the list. Returns the seconds that each victim took to end."""
    words, log = f"{CASES[case]} --output result.h5 --checkpoint state.h5 --resume".split(), disk.parent / "log"
    if not (calm := disk.parent / case).exists():
        calm.mkdir()
        (job := Job(calm, log, words, 1)).end(PATIENCE)
        job.require(job.launcher.returncode == 0, "the undisturbed run failed")
    ranks, endings = 1, []
    with tempfile.TemporaryDirectory(dir=disk) as name:
        folder = Path(name)
        while True:
            ranks = rng.choice([n for n in range(1, options.most_ranks + 1) if n != ranks])
            fault = faults[-1] if faults and len(endings) < options.chain else None
            own = ["--checkpoint-every", str(rng.choice([1, 3, 5, 7, 15]) if fault else 100)]
            own += ["--groups", str(rng.randint(1, ranks))] * (case == "survey")
            before, old = steps(folder), drafts(folder)
            tally.update(f"resumed from an {'odd' if step % 2 else 'even'} step" for step in before)
            job = Job(folder, log, words + own, ranks)
            if moment := fault and choose_moment(job, fault, rng):
                what = strike(job, fault, rng)
                seconds = job.end(PROMPT, lambda fault=fault: fault == "fill" and fill(folder))
                (folder / "filler").unlink(missing_ok=True)
            job.end(PATIENCE)
            output, status = job.launcher.communicate()[0], job.launcher.returncode
            job.require("starts again" not in job.errors(), "it lost its snapshots")
            if status == 0 and b"result" in output:
                break
            job.require(moment, f"it ended by itself with status {status}")
            is_early = fault == "interrupt" and moment == "as it starts"  # Before Python runs, the status is any.
            job.require(status in STATUSES.get(fault, [status]) or is_early, f"{what} gave the status {status}")
            job.require(status and (fault != "fill" or "space" in job.errors()), "it did not say what happened")
            job.require(case == "survey" or steps(folder) >= before, "its checkpoint went backwards")
            tally.update([what, f"{faults.pop()} {moment}", *["left a file half written"] * bool(drafts(folder) - old)])
            endings.append(seconds)
            print(f"{case}, {ranks} rank(s): {what} {moment}; ended in {seconds:.2f} s, at {steps(folder)}", flush=True)
        resumed = json.loads(output)["result"]["resumed_steps"]
        job.require(resumed == sum(before) or case == "survey", f"it resumed from step {resumed}, and not {before}")
        job.require(contents(folder) == contents(calm), "its results differ from the undisturbed run's")
        job.require(not drafts(folder), "it left a killed run's draft behind")
        tally["chain with the same bits"] += 1
    return endings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    counts = {"kill": "SIGKILL a rank", "fill": "fill the disk", "signal": "SIGTERM or SIGUSR1", "interrupt": "Ctrl-C"}
    for fault, meaning in counts.items():
        parser.add_argument(f"--{fault}s", type=int, default=0, metavar="N", help=f"{meaning}, N times")
    parser.add_argument("--seed", type=int, default=0, help="of the choices; the moments also depend on timing")
    parser.add_argument("--chain", type=int, default=10, metavar="N", help="faults before a job may finish")
    parser.add_argument("--most-ranks", type=int, default=4, choices=range(2, 65), metavar="N")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[*CASES])
    options = parser.parse_args()
    rng = random.Random(options.seed)
    faults = [fault for fault in counts for _ in range(getattr(options, f"{fault}s"))]
    if not faults or options.chain < 1:
        parser.error("ask for some faults, as in --kills 10")
    if not os.environ.get(_IN_NAMESPACE):
        unshare = ["unshare", "--mount", *["--map-root-user"] * (os.getuid() != 0)]
        os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], os.environ | {_IN_NAMESPACE: "1"})

    rng.shuffle(faults)
    tally, endings = Counter(), []
    with tempfile.TemporaryDirectory() as name:
        (disk := Path(name, "disk")).mkdir()
        os.environ.update(TMPDIR=name, TRICORE_DEVICE="cpu", MPIR_CVAR_CH4_PROGRESS_THROTTLE="1")
        # A killed rank leaves MPI's shared memory behind, so that goes with the namespace too.
        for size, place in (("4m", disk), ("2g", "/dev/shm")):
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "faults", place], check=True)
        try:
            while faults:
                case = options.cases[(options.seed + tally["chain with the same bits"]) % len(options.cases)]
                endings += chain(case, faults, options, disk, rng, tally)
        finally:
            subprocess.run(["umount", "--lazy", disk], check=False)
    print(json.dumps({"slowest ending": round(max(endings), 2), **dict(sorted(tally.items()))}))


if __name__ == "__main__":
    main()
