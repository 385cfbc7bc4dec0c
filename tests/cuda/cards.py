"""The two cards that a test may run on: the simulated one, and a real one."""

from contextlib import nullcontext
from importlib.util import find_spec

import pytest

from tests.cuda import simulated
from tricore import TricoreError
from tricore.cuda import adapter


def _no_gpu():
    try:
        adapter.cards()
    except TricoreError as error:
        return str(error)
    return ""


NO_GPU = _no_gpu()
needs_simulation = pytest.mark.skipif(bool(simulated.missing()), reason=f"needs {simulated.missing()}")
needs_cuda_packages = pytest.mark.skipif(not find_spec("cupy"), reason="needs the extra 'cuda': scripts/setup cuda")
REAL = [pytest.mark.gpu, pytest.mark.skipif(bool(NO_GPU), reason=f"needs a GPU: {NO_GPU}")]
on_both = pytest.mark.parametrize(
    "card", [pytest.param("simulated", marks=needs_simulation), pytest.param("real", marks=REAL)]
)


def using(card, cuda_aware=False):
    return simulated.installed(cuda_aware) if card == "simulated" else nullcontext()
