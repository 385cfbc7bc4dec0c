import numpy as np
import pytest

from tricore_instrumentation.profile.sampling.reuse_distances import ReuseDistances


@pytest.fixture(autouse=True, scope="session")
def _optimised_distances(_own_settings):
    """The other tests' Numba functions are not worth optimising. This one runs six times as fast for it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_OPT", "3")
        ReuseDistances(1).distances(np.zeros(0, np.int64))
