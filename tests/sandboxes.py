"""Whether this machine allows the sandbox of repeated runs. Most containers do not, nor does Ubuntu 24.04."""

import platform
import re
import shutil
from tempfile import TemporaryDirectory

import pytest

from tests import jobs


def _can_mount_overlay(*options):
    """It asks util-linux and not tricore, so that a fault in the sandbox fails the tests and does not skip them."""
    if not shutil.which("unshare") or [*map(int, re.findall(r"\d+", platform.release()))] < [5, 14]:
        return False
    line = "mkdir a b c && mount -t overlay -o lowerdir=a,upperdir=b,workdir=c,volatile overlay a"
    with TemporaryDirectory() as folder:
        return not jobs.run("unshare", "--mount", *options, "sh", "-c", line, cwd=folder).returncode


_FOR_USERS = _can_mount_overlay("--map-root-user")
IS_ALLOWED = _FOR_USERS or _can_mount_overlay()
_REASON = "needs Linux 5.14, unshare, a TMPDIR that can hold an overlay, and "
needed = pytest.mark.skipif(not IS_ALLOWED, reason=_REASON + "root or user namespaces")
needed_by_a_user = pytest.mark.skipif(not _FOR_USERS, reason=_REASON + "user namespaces")
#: For tests that run a script again, but are not about the sandbox.
FLAGS = () if IS_ALLOWED else ("--unprotected",)
