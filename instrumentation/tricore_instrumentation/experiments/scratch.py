"""A temporary folder that is removed however this process ends."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from tricore_instrumentation.errors import explaining_os_errors

#: The remover waits for a line. If its input closes without one, this process was killed, and the last run gets two
#: seconds to end. The chmod is needed since overlayfs leaves folders that their owner may not enter.
_REMOVER = 'read -r line || sleep 2; chmod -R u+rwX "$1"; rm -rf "$1"'


@contextmanager
def scratch_folder(place: Path, prefix: str) -> Iterator[Path]:
    """A run's output can be large, so another process removes the folder, and does so even after SIGKILL."""
    with explaining_os_errors(f"The runs need a folder in {place}"):
        folder = Path(mkdtemp(prefix=prefix, dir=place)).resolve()
    remover = subprocess.Popen(
        ["/bin/sh", "-c", _REMOVER, "remover", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
    )
    try:
        yield folder
    finally:
        remover.communicate(b"\n")
