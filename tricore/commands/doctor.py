"""`tricore doctor`: what this machine offers tricore, and what is wrong with it."""

import sys
from dataclasses import asdict

from tricore.cli.console import is_first_rank, print_json
from tricore.commands.run_job import job_command


def _signature() -> None:
    """Check MPI, cores, vectors, GPUs and sensors. Add -n, or use your launcher, to see how ranks are placed."""


def _doctor(as_json: bool) -> None:
    from tricore.commands.doctor_checks import check_all

    findings = check_all()
    if not is_first_rank():
        return
    if as_json:
        print_json({topic: asdict(finding) for topic, finding in findings.items()})
    else:
        for topic, finding in findings.items():
            lines = [*finding.facts, *(f"PROBLEM: {problem}" for problem in finding.problems)]
            print(*(f"{topic * (not k):<9}{line}" for k, line in enumerate(lines)), sep="\n")
    if any(finding.problems for finding in findings.values()):
        sys.exit(1)


doctor = job_command(_doctor, _signature)
