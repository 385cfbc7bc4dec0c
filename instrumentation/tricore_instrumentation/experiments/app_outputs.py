"""Tell from a bundled app's command line whether it writes files. One that writes none needs no sandbox."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

BUNDLED_APPS = ("cg", "laplace", "matmul", "mhd", "wave")
#: Each is the name of a flag, and of a key in a job file.
_OUTPUTS = ("output", "plot", "animation", "snapshots", "checkpoint", "record")
#: These flags of `wave` name its inputs. Any other file on its command line is taken for a job file.
_INPUTS = ("vp", "rho", "epsilon", "delta", "theta", "phi", "sources", "receivers", "streamer", "wavelet")
_OUTPUT_KEY = re.compile(rf"(?i)(?!\s*#).*\b({'|'.join(_OUTPUTS)})\b".encode())
_LARGEST_JOB_FILE = 1 << 24


def _mentions_output(job_file: str) -> bool:
    """The keys are ASCII, so without zero bytes they look the same in any encoding."""
    with Path(job_file).open("rb") as file:
        return any(map(_OUTPUT_KEY.match, file.read(_LARGEST_JOB_FILE).replace(b"\0", b"").splitlines()))


def names_outputs(job: Sequence[str]) -> bool:
    """Whether an app, given with its options, is told to write a file: by a flag, or by a job file."""
    if any(word.partition("=")[0] == f"--{name}" for word in job for name in _OUTPUTS):
        return True
    others = (word for before, word in pairwise(job) if before.removeprefix("--") not in _INPUTS)
    files = (word for word in others if os.access(word, os.R_OK) and Path(word).is_file())
    return job[0] == "wave" and any(map(_mentions_output, files))
