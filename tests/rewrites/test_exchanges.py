"""Blocking exchanges become non-blocking ones. A stand-in for MPI that delivers as late as it may judges the result."""

import re
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from tests import jobs
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.rewrites import Change, Declined, Source, overlap_exchange

HEAD = """\
import numpy as np
from mpi4py import MPI
comm = MPI.COMM_WORLD
n = len("eleven rows") - 2
u = np.zeros((n + 2, 5))
u[:] = np.arange(5 * n + 10.0).reshape(-1, 5) ** 1.5
new = u.copy()
top, low = np.zeros(5), np.zeros(5)
"""
ROWS = "comm.Sendrecv(u[1], 0, recvbuf=u[-1], source=0)\ncomm.Sendrecv(u[-2], 0, recvbuf=u[0], source=0)\n"
INTERIOR = "new[2:-2] = u[1:-3] + u[3:-1]\n"
EDGES = "new[1] = u[0] + u[2]\nnew[-2] = u[-3] + u[-1]\nu, new = new, u\n"


class LateComm:
    """One rank that sends to itself. A buffer holds rubbish until its wait, and a sent one is read only then."""

    def __init__(self):
        self.sent, self.rank = [], 0

    def Isend(self, buf, dest, tag=0):
        buf = buf[0] if isinstance(buf, list) else buf
        self.sent.append(before := buf.copy())
        return lambda: np.testing.assert_array_equal(buf, before, "a buffer changed while it was being sent")

    def Irecv(self, buf, source, tag=0):
        buf = buf[0] if isinstance(buf, list) else buf
        buf[...] = np.nan
        return lambda: np.copyto(buf, self.sent.pop(0))

    def Send(self, *given, **named):
        self.Isend(*given, **named)()

    def Recv(self, *given, **named):
        self.Irecv(*given, **named)()

    def Sendrecv(self, sendbuf, dest, sendtag=0, recvbuf=None, source=None, recvtag=0):
        self.Send(sendbuf, dest)
        self.Recv(recvbuf, source)


def arrays_after(text):
    request = types.SimpleNamespace(Waitall=lambda requests: [wait() for wait in requests])
    space = {"MPI": types.SimpleNamespace(COMM_WORLD=LateComm(), Request=request, DOUBLE=None)}
    exec(text.replace("from mpi4py import MPI", ""), space)
    return np.vstack([space[name] for name in ("u", "new", "top", "low")])


def program(body, before=""):
    return f"{HEAD}{before}\nfor step in range(3):\n{textwrap.indent(body, '    ')}"


def outcome(text):
    line = next(k for k, line in enumerate(text.splitlines(), 1) if "comm.Send" in line)
    return overlap_exchange(Source(Path("jacobi.py"), text.encode()), line)


def indented(text):
    return textwrap.indent(text, "    ")


LEGAL = {
    "halo rows": program(ROWS + INTERIOR + EDGES),
    "named lengths": program(
        "comm.Sendrecv(u[1, :], 0, 7, u[n + 1, :], 0, 7)\ncomm.Sendrecv(u[n], 0, 8, u[0], 0, 8)\n"
        "new[2:n] = u[1 : n - 1] + u[3 : n + 1]\n" + EDGES
    ),
    "guarded sends": program(
        "if comm.rank == 0:\n    comm.Send([u[1], MPI.DOUBLE], dest=0)\n    comm.Recv(u[-1], source=0)\n"
        "else:\n    comm.Recv(u[-1], source=0)\n    comm.Send(u[1], dest=0)\n"
        "if n > 1: comm.Sendrecv(u[-2], 0, recvbuf=u[0], source=0)\n" + INTERIOR + EDGES
    ),
    "separate buffers": program(
        "first = u[1].copy()\ncomm.Sendrecv(first, 0, recvbuf=low, source=0)\n"
        "last = u[-2].copy()\ncomm.Sendrecv(last, 0, recvbuf=top, source=0)\n"
        "new[1:-1] = u[:-2] + u[2:]\nnew[0] = top + u[1]\nnew[-1] = low + u[-2]\nu, new = new, u\n"
    ),
    "a function of the file": program(
        ROWS + "relax(new[1:-1], u[1:-1])\n" + EDGES, "def relax(out, a):\n    out[1:-1] = a[:-2] + a[2:]"
    ),
    "loops over rows": program(ROWS + "for i in range(2, n):\n    new[i] = u[i - 1] + u[i + 1]\n" + EDGES),
    "views and out": program(ROWS + "mid = u[1:-1]\nnp.add(mid[:-2], mid[2:], out=new[2:-2])\n" + EDGES),
    "a swap through a third name": program(ROWS + INTERIOR + "new[1] = u[0]\nold = u\nu = new\nnew = old\n"),
    "parameters": program(
        "advance(u, new, w[0])\nu, new = new, u\n",
        "w = [0.5]\ndef advance(a, b, w):\n"
        + indented((ROWS + "b[2:-2] = w * (u[1:-3] + u[3:-1])\nb[1] = u[0]\n").replace("u[", "a[")),
    ),
    "a result that is kept": program(ROWS + "new[2:-2] = w[0] * u[3:-1]\n" + EDGES, "w = [0.5]") + "kept = [u]\n",
    "a choice of communicator": program(ROWS.replace("comm.", "(comm or comm).", 1) + INTERIOR + EDGES),
    "a buffer that is returned": program(
        "top = advance(u, new)\nu, new = new, u\n",
        "def advance(a, b):\n    halo = np.empty(5)\n    comm.Sendrecv(a[1].copy(), 0, recvbuf=halo, source=0)\n"
        "    b[2:-2] = a[1:-3]\n    b[1] = halo\n    return halo",
    ),
    "deep halos": program(
        "comm.Sendrecv(u[2:4], 0, recvbuf=u[-2:], source=0)\ncomm.Sendrecv(u[-4:-2], 0, recvbuf=u[:2], source=0)\n"
        "new[4:-4] = u[2:-6] + u[6:-2]\n" + EDGES
    ),
}


@pytest.mark.parametrize("name", LEGAL)
def test_wait_moves_past_the_interior_and_the_answer_stays(name):
    change = outcome(LEGAL[name])
    assert isinstance(change, Change), change
    lines = change.text.splitlines()
    wait = next(k for k, line in enumerate(lines) if "Waitall" in line)
    assert not any(word in change.text for word in ("comm.Send", "comm.Recv"))
    assert "comm.I" not in lines[wait - 1]
    np.testing.assert_array_equal(arrays_after(change.text), arrays_after(LEGAL[name]))


ILLEGAL = {
    "`u[:-2]` is read while `u[0]` is still being received": program(ROWS + "new[1:-1] = u[:-2] + u[1:-1]\n"),
    "`u[1:-1]` is written while `u[1]` is still being sent": program(ROWS + "u[1:-1] *= 2\n"),
    "`halo` may share memory with `u`": program(ROWS + "new[2] = halo\n", "halo = u[0]"),
    "`other` may share memory with `u`": program(ROWS + "other[1] = 0\n", "other = new\nu, new = new, u"),
    "`new` may share memory with `u`": program(ROWS + INTERIOR + "new = u\n"),
    "`box` may share memory": program(ROWS + "new[2] = box[0][0]\n", "box = []\nbox.append(u)"),
    "`b` may share memory with `a`": program(
        "f(u, u)\n", "def f(a, b):\n" + indented(ROWS.replace("u[", "a[") + "b[1:-1] = 0\n")
    ),
    "`u` is given another array": program(ROWS + "u, new = new, u\n" + INTERIOR),
    "`u` is read while": program(ROWS + "relax(new, u)\n", "from solver import relax"),
    "`u[0]` is read while": program(ROWS + "peek()\n", "def peek():\n    new[2] = u[0]"),
    "`np.load` is called": program(ROWS + "new[2] = np.load('theirs.npy')\n"),
    "across `break`": program(ROWS + "if step: break\n" + INTERIOR),
    "fills the status `s`": program("comm.Sendrecv(u[1], 0, 0, u[-1], 0, 0, s)\n" + INTERIOR),
    "names no buffer or no source": program("comm.Sendrecv(u[1], 0, recvbuf=u[-1])\n" + INTERIOR),
    "takes any rank's message": program(ROWS + INTERIOR) + "comm.recv()\n",
    "`u[1:-3]` is read": program("comm.Send(top, 0)\ncomm.Recv([u[0], 1, column], 0)\n" + INTERIOR),
    "`u[k]` is read": program(ROWS + "new[2] = u[k]\n", "k = 2\nk -= 2"),
    "`first[:]` is written": program("first = u[1].copy()\ncomm.Send(first, 0)\nfirst[:] = 0\n"),
    "`try:` could go on": program("try:\n" + indented(ROWS + INTERIOR) + "except OSError:\n    pass\n"),
    "line 15, `try:` could": program("try: f()\nexcept OSError: pass\n", "def f():\n" + indented(ROWS + INTERIOR)),
    "`self` may share memory with `a`": program(
        "pass\n",
        "def run(self):\n    a = np.zeros((9, 5))\n    self.a = a\n"
        + indented(ROWS.replace("u[", "a[") + "self.b[2] = self.a[0]\n"),
    ),
    "`state` may share memory with `a`": program(
        "run({})\n",
        "def run(state):\n    a = np.zeros((9, 5))\n    state['a'] = a\n"
        + indented(ROWS.replace("u[", "a[") + "top[:] = state['a'][0]\n"),
    ),
    "`views[1]` is read": program(
        "comm.Sendrecv(top, 0, recvbuf=views[0], source=0)\nnew[:2] = views[1]\n", "views = [u[0], u[:2]]"
    ),
    "`twin` may share memory": program(ROWS + "new[2] = twin['u'][0]\n", "all = dict(u=u)\ntwin = all.copy()"),
    "`same` may share memory": program(ROWS + "new[2] = same[0]\n", "same = np.float64(u)"),
    "`rim` may share memory": program(
        ROWS + "new[2] = rim.heat\n", "class Rim:\n    @property\n    def heat(self): return u[0].sum()\nrim = Rim()"
    ),
    "`u[2]` is read": program(
        "comm.Recv(top, 0)\nspec = [u[0], 1, column]\ncomm.Sendrecv(low, 0, 0, spec, 0)\nnew[2] = u[2]\n"
    ),
    "`u[3]` is read": program("comm.Send(top, 0)\ncomm.Recv([u[0], sizes.ALL, MPI.DOUBLE], 0)\nnew[2] = u[3]\n"),
    "`new` may share memory with `a`": program(
        "f(u)\n",
        "def f(a):\n    global u, new\n    u, new = new, u\n"
        + indented(ROWS.replace("u[", "a[") + "top[:] = new[0]\n"),
    ),
    "Nothing is computed": program(INTERIOR + ROWS),
    "several statements": program(ROWS + "new[2] = 0; new[1] = u[0]\n"),
}


@pytest.mark.parametrize("reason", ILLEGAL)
def test_illegal_change_is_declined_with_its_reason(reason):
    declined = outcome(ILLEGAL[reason])
    assert isinstance(declined, Declined), declined.diff
    assert reason in declined.reason
    assert f"ine {declined.line}" in declined.reason


NAMES = st.sampled_from(["u", "u", "new", "new", "v"])
ROW = st.sampled_from(["0", "1", "2", "-1", "-2", "-3", "n", "n + 1", "n - 1", "step"])
SPAN = st.sampled_from(["2:-2", "1:-1", "1:n", "2:", ":-2", "::2", "2:n", "-3::-1", "..., 1", "3:-3"])
PLACE = st.builds("{}[{}]".format, NAMES, ROW | SPAN)
STATEMENT = st.one_of(
    *[st.builds("{} = 1 + 0.5 * {}.sum()".format, PLACE, PLACE)] * 3,
    st.builds("{} += 1".format, PLACE),
    st.builds("bump({}, {})".format, NAMES, NAMES),
    st.builds("pick({})[:] = 3".format, NAMES),
    st.builds("if step: {} = {}".format, NAMES, NAMES),
    st.builds("for i in range(1, n): {}[i + {}] *= 0.5".format, NAMES, st.integers(-1, 1)),
    st.sampled_from(["u, new = new, u", "v = u", "v = new[::-1]", "v = u.copy()", "v, new = new, v"]),
)
EXCHANGE = st.builds("comm.Sendrecv({}[{}], 0, recvbuf={}[{}], source=0)".format, NAMES, ROW, NAMES, ROW)


@settings(max_examples=120)
@given(*[st.lists(STATEMENT, max_size=1), st.lists(EXCHANGE, min_size=1, max_size=2)], st.lists(STATEMENT, max_size=4))
def test_whatever_is_changed_gives_the_same_answer(before, exchanges, after):
    functions = "v = u.copy()\ndef bump(a, b):\n    a[2:-2] += b[2:-2]\ndef pick(a):\n    row = a[1]\n    return row"
    text = program("\n".join([*before, *exchanges, *after, ""]), functions)
    change = outcome(text)
    event(type(change).__name__)
    if isinstance(change, Change) and all(int(rows) <= 11 for rows in re.findall(r">= (\d+)", change.text)):
        np.testing.assert_array_equal(arrays_after(change.text), arrays_after(text))


def test_rank_with_no_row_of_its_own_stops_and_gives_no_wrong_answer():
    change = outcome(program(ROWS + INTERIOR + EDGES, "u, new = u[:2].copy(), u[:2].copy()"))
    with pytest.raises(AssertionError, match="rows sent and received must be apart"):
        arrays_after(change.text)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("latin-1", "\n")])
def test_file_keeps_its_encoding_line_endings_and_comments(tmp_path, encoding, newline):
    body = "comm.Sendrecv(u[len('é')], 0,  # née\n  recvbuf=top, source=0)  # after\n\x0c\nnew[2:-2] = u[1:-3]"
    text = ("# coding: latin-1\n" if encoding == "latin-1" else "") + program(body, "requests = 1")
    path = tmp_path / "jacobi.py"
    path.write_bytes(before := text.replace("\n", newline).encode(encoding))
    path.chmod(0o751)
    change = overlap_exchange(Source.read(path), text[: text.index("# after")].count("\n") + 1)
    assert path.read_bytes() == before
    change.write()
    after = path.read_bytes()
    assert after.startswith(before[: before.index(b"comm.Send")])
    assert after.count(b"\n") == after.count(newline.encode())
    assert after.endswith(b"Waitall(requests2)")
    assert all(comment in after.decode(encoding) for comment in ("# née", ")  # after", "u[len('é')], dest=0"))
    assert path.stat().st_mode & 0o777 == 0o751
    compile(after, "jacobi.py", "exec")
    with pytest.raises(TricoreError, match="has changed since it was read"):
        change.write()


def test_diff_applies_with_git(tmp_path):
    text = LEGAL["halo rows"].removesuffix(EDGES.replace("\n", "\n    ").rstrip(" ")).rstrip().replace("\n", "\r\n")
    (tmp_path / "jacobi.py").write_bytes(text.encode())
    change = outcome(text)
    subprocess.run(["git", "apply", "-p0"], input=change.diff.encode(), cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "jacobi.py").read_bytes() == change.data


def test_file_that_is_not_python_is_named(tmp_path):
    for data in (b"def f(:\n", b"\xff\xfe\0", b"x = 1\n\n\ny = '\xe9'\n"):
        (tmp_path / "bad.py").write_bytes(data)
        with pytest.raises(TricoreError, match=r"bad\.py is not Python"):
            Source.read(tmp_path / "bad.py")
    with pytest.raises(TricoreError, match="Cannot read"):
        Source.read(tmp_path / "none.py")


def test_example_gives_the_same_answer_on_real_ranks(tmp_path):
    source = Source.read(jobs.ROOT / "examples" / "blocking_jacobi.py")
    lines = [k for k, line in enumerate(source.lines, 1) if "Sendrecv" in line]
    (change,) = {overlap_exchange(source, line) for line in lines}
    change.write(tmp_path / "changed.py")
    options = ["--shape", "10,3000", "--steps", "20"]
    changed = jobs.run(*jobs.mpiexec(3), sys.executable, tmp_path / "changed.py", *options)
    u = np.zeros((12, 3000))
    u[0] = 1
    for _ in range(20):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    assert float(changed.stdout.split()[3]) == pytest.approx(u[1:-1].sum(), rel=1e-10)
