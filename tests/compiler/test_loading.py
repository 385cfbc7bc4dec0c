"""Machine code is loaded into a process whose free pages lie gigabytes apart, as in a long run with large arrays."""

from tests import jobs

SCATTERED = """
import ctypes, mmap
import numpy as np
import tricore as tc
from tricore_instrumentation.record.native import Library

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_size_t
libc.mmap.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
libc.munmap.argtypes = ctypes.c_size_t, ctypes.c_size_t
PAGE, WALL = mmap.PAGESIZE, 3 << 30


def isolate(pages):
    '''Leave the next few pages that are mapped 3 GiB from all later ones.'''
    wall = libc.mmap(0, WALL, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    while libc.mmap(0, PAGE, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0) > wall:
        pass
    libc.munmap(wall + WALL - pages * PAGE, pages * PAGE)


@tc.kernel
def constants_and_calls(new, u, *, factor):
    new[...] = factor * tc.exp(u) % 3 + 0.125


u, new = tc.Grid(40, threads=1).fields("u", "new")
u.set(1)
constants_and_calls(new, u, factor=0.5)
for count in range(8):
    isolate(1 + count % 4)
    constants_and_calls(new, u, factor=count + 0.25)
    np.testing.assert_allclose(new.gather(), (count + 0.25) * np.e % 3 + 0.125)
    isolate(1 + count % 4)
    assert Library("planes.ll", {}, optimise=True).address("split")
"""


def test_code_finds_its_constants_and_the_c_library_wherever_it_is_mapped():
    job = jobs.python("-c", SCATTERED)
    assert (job.returncode, job.stderr) == (0, "")
