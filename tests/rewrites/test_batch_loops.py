"""A time loop is wrapped in a batch, unless that would fail or gain nothing."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from tricore_instrumentation.rewrites import Change, Declined, Source, batch_loop

HEAD = """\
import tricore as tc

@tc.kernel
def heat(new, u):
    new[0, 0] = 0.25 * (u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1])

@tc.kernel
def total(u):
    return tc.sum(u)

grid = tc.Grid((12, 16))
u, new = grid.fields("u", "new")
u.set(lambda x, y: x * y)
"""
STEP = "heat(new, u); u, new = new, u"
KERNEL = 3


def outcome(text, line=KERNEL):
    return batch_loop(Source(Path("heat.py"), (HEAD + text).encode()), line)


def test_only_the_indentation_changes_and_the_answer_stays(tmp_path):
    loop = f'for t in range(9):  # time\n\t{STEP}\n\n\tnote = """a\n b"""\n\t# last\n# after\n'
    change = outcome(loop)
    wrapped = f'with grid.batch():\n\tfor t in range(9):  # time\n\t\t{STEP}\n\n\t\tnote = """a\n b"""\n\t\t# last\n'
    assert change.text == f"{HEAD}{wrapped}# after\n"
    assert {outcome(loop, line) for line in (4, 5, 14, 15)} == {change}
    change.write(tmp_path / "batched.py")
    (tmp_path / "plain.py").write_text(HEAD + loop)
    plain, batched = (runpy.run_path(str(tmp_path / name)) for name in ("plain.py", "batched.py"))
    np.testing.assert_array_equal(batched["u"].gather(), plain["u"].gather())
    assert batched["note"] == plain["note"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"for k in range(2):\n  for t in range(9):\n    {STEP}\n  u.local()\n", "\n  with grid.batch():\n    for t"),
        (f"for k in range(2):\n  for t in range(9):\n    {STEP}\n  total(u)\n", "\nwith grid.batch():\n  for k"),
        (f"for t in range(9):\n  {STEP}\n  if t % 4 == 0: print(total(u))\n", "\nwith grid.batch():\n  for t"),
        (f"def run(u, new):\n  while True:\n    {STEP}\n", "\n  with new.grid.batch():\n    while"),
        ("def step(a, b):\n  heat(a, b)\nfor t in range(9): step(new, u)\n", "\nwith grid.batch():\n    for t"),
        (
            "for k in range(2):\n  g = tc.Grid((4, 4))\n  a, b = g.fields('a', 'b')\n  while k:\n    heat(a, b)\n",
            "\n  with g.batch():\n    while k",
        ),
    ],
)
def test_outermost_legal_loop_is_batched(text, expected):
    change = outcome(text)
    assert isinstance(change, Change), change
    assert expected in change.text
    compile(change.text, "heat.py", "exec")


ILLEGAL = {
    "line 16, `u.local` is used": f"for t in range(9):\n  {STEP}\n  u.local()\n",
    "line 15, `f.local` is used": f"def show(f):\n  f.local()\nfor t in range(9):\n  {STEP}\n  show(u)\n",
    "line 16, `f.local` is used": f"class A:\n  def see(s, f):\n    f.local()\nwhile 1:\n  {STEP}\n  A().see(u)\n",
    "`log.add` may come from": f"import plots\nlog = plots.Log()\nfor t in range(9):\n  {STEP}\n  log.add(u)\n",
    "`watch` may come from": f"def run(u, new, watch):\n  for t in range(9):\n    {STEP}\n    watch(u)\n",
    "line 17, `try:` could": f"def run(u, new):\n  while 1:\n    {STEP}\ntry: run(u, new)\nfinally: u.gather()\n",
    "suppress(OSError):` could": f"import contextlib\nwith contextlib.suppress(OSError):\n  while 1:\n    {STEP}\n",
    "known to exist before it": "a = None\nfor t in range(9):\n  a = a or grid.field('a')\n  heat(a, a)\n",
    "`show` may come from another file": f"from plots import show\nfor t in range(9):\n  {STEP}\n  show(u)\n",
    "in a batch already": f"with grid.batch():\n  for t in range(9):\n    {STEP}\n",
    "steps still queued": f"try:\n  while True:\n    {STEP}\nexcept KeyboardInterrupt:\n  u.gather()\n",
    "hands control": f"def frames(u, new):\n  while True:\n    {STEP}\n    yield u\n",
    "`total(u)` needs values in every step": f"while total(u) > 1:\n  {STEP}\n",
    "`force(u)` needs values": "@tc.external(reach=0, writes='a')\ndef force(a):\n  a[...] += t\n"
    f"for t in range(9):\n  {STEP}\n  force(u)\n",
    "is in no loop": "heat(new, u)\n",
}


@pytest.mark.parametrize("reason", ILLEGAL)
def test_illegal_batch_is_declined_with_its_reason(reason):
    declined = outcome(ILLEGAL[reason])
    assert isinstance(declined, Declined), declined.diff
    assert reason in declined.reason
