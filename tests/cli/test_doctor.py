import json
import os
import sys

from tests import jobs


def doctor(*arguments, **options):
    job = jobs.tricore("doctor", "--json", *arguments, **options)
    findings = json.loads(job.stdout)
    assert findings.pop("warnings") == []
    return job.returncode, findings


def test_a_healthy_machine_has_no_problems_and_its_sensor_is_named(tmp_path):
    jobs.mpiexec(1)
    chip = tmp_path / "sys/class/hwmon/hwmon3"
    chip.mkdir(parents=True)
    (chip / "name").write_text("power_meter\n")
    (chip / "power1_average").write_text("1\n")
    status, findings = doctor(TRICORE_SENSORS=tmp_path)
    assert findings["sensors"]["facts"] == ["node: hwmon"]
    assert list(findings) == ["mpi", "cores", "vectors", "gpus", "sensors", "cache"]
    assert (status, [problem for finding in findings.values() for problem in finding["problems"]]) == (0, [])
    assert "starts a job of two ranks" in findings["mpi"]["facts"][0]


def test_it_shows_each_rank_and_finds_crowded_cores():
    status, findings = doctor("-n", 2, "--threads", os.cpu_count())
    assert [fact.split(" on ")[0] for fact in findings["cores"]["facts"][:2]] == ["rank 0", "rank 1"]
    assert (status, f"{2 * os.cpu_count()} threads share" in findings["cores"]["problems"][0]) == (1, True)


def test_it_finds_a_launcher_of_another_mpi_and_a_cache_that_cannot_be_written(tmp_path):
    launcher = tmp_path / "mpiexec"
    launcher.write_text('#!/bin/sh\nshift 2\nMV2_COMM_WORLD_RANK=0 MV2_COMM_WORLD_SIZE=2 exec "$@"\n')
    launcher.chmod(0o755)
    script = (
        f"from tricore.cluster import launcher; launcher.mpiexec = lambda: {str(launcher)!r}\n"
        "from tricore.commands.main import main; main(['doctor'])"
    )
    job = jobs.run(sys.executable, "-c", script, TRICORE_CACHE=launcher / "cache")
    assert (job.returncode, job.stdout.count("PROBLEM")) == (1, 2), job.stdout
    assert "does not belong to the library" in job.stdout
    assert "Set TRICORE_CACHE" in job.stdout
