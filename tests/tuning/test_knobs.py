"""Settings take effect, in their order of precedence, and the compiler reports what it did."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import tricore as tc
from tests import jobs
from tricore import settings, tuned
from tricore.cluster.communicator import communicator
from tricore.compiler import report
from tricore.compiler.llvm import emitter
from tricore.compiler.llvm.target import Target, host
from tricore.runtime import grid_settings
from tricore_instrumentation import read_record
from tricore_instrumentation.reader.compiler_report import compiled_kernels

GOLDEN = Path(__file__).with_name("version-1.toml")


@tc.kernel
def smooth(new, u, h):
    new[...] = (u[1, 0] + u[-1, 0] + u[0, 1]) / h


def smoothed():
    """Its values, and what was compiled for them."""
    grid = tc.Grid((11, 83), threads=1)
    new, u = grid.fields("new", "u")
    u.set(np.random.default_rng(1).random(grid.shape))
    smooth(new, u, 3.0)
    [[variant]] = grid.runtime.actions.values()
    return new.gather(), emitter.emitted(grid.runtime.device.stencil(variant.action), host())[0]


@pytest.mark.parametrize(
    ("name", "value", "copies"), [("UNROLL", "3", 4), ("JAM", "smooth=2", 3), ("JAM", "other=2", 1)]
)
def test_unrolling_and_jamming_copy_the_loops_body_and_keep_the_bits(name, value, copies, monkeypatch):
    usual, text = smoothed()
    monkeypatch.setenv(f"TRICORE_{name}", value)
    values, unrolled = smoothed()
    assert unrolled.count("fdiv") == copies * text.count("fdiv")
    assert values.tobytes() == usual.tobytes()


def test_reciprocals_multiply_by_the_rounded_reciprocal(monkeypatch):
    u = np.pad(np.random.default_rng(1).random((11, 83)), 1)
    total = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:]
    assert (smoothed()[0] == total / 3).all()
    monkeypatch.setenv("TRICORE_RECIPROCALS", "on")
    assert (smoothed()[0] == total * (1 / 3)).all()
    assert (total / 3 != total * (1 / 3)).any()


def test_a_set_tile_and_round_are_used_and_not_tuned(monkeypatch):
    monkeypatch.setenv("TRICORE_TILE", "48x12")
    monkeypatch.setenv("TRICORE_ROUND_STEPS", "5")
    grid = tc.Grid((40, 100), threads=1)
    new, u = grid.fields("new", "u")
    with grid.batch():
        for _ in range(10):
            smooth(new, u, 3.0)
            new, u = u, new
    assert {(key[0], key[1][:3]) for key in grid.runtime.queue.programs} == {(5, (5, 48, 12))}


def use(path, text, patch):
    path.write_text(f'version = 1\n[[run]]\nprogram = "app"\n[run.settings]\n{text}')
    patch.setattr(settings, "run", settings.Run("app", [], is_app=True, file=path))
    grid_settings.say.cache_clear()


def test_an_argument_wins_over_the_environment_and_that_over_the_file(tmp_path, monkeypatch, capsys):
    use(tmp_path / "a.toml", 'strategy = "streams"\nthreads = 1\nstorage_order = { f = "interleaved" }', monkeypatch)
    grid = tc.Grid(8)
    assert (grid.strategy, grid.threads) == ("streams", 1)
    assert [grid.field(name, 2).storage_order for name in "fg"] == ["interleaved", "planar"]
    assert "using tuned settings from" in capsys.readouterr().err
    monkeypatch.setenv("TRICORE_STRATEGY", "s2")
    monkeypatch.setenv("TRICORE_STORAGE_ORDER", "interleaved,f=planar")
    grid = tc.Grid(8)
    assert [grid.strategy, *(grid.field(n, 2).storage_order for n in "fg")] == ["edges-first", "planar", "interleaved"]
    grid = tc.Grid(8, strategy="plain")
    assert (grid.strategy, grid.field("g", 2, storage_order="planar").storage_order) == ("plain", "planar")


@pytest.mark.ranks(2)
def test_ranks_that_see_different_files_all_follow_the_first(tmp_path):
    rank = communicator().rank
    with pytest.MonkeyPatch.context() as patch:
        texts = 'topology = "1x2"\nstrategy = "streams"\nthreads = 1', 'topology = "2x1"\nthreads = 2'
        use(tmp_path / f"{rank}.toml", texts[rank], patch)
        grid = tc.Grid((64, 8))
    assert (grid.topology, grid.strategy, grid.threads) == ((1, 2), "streams", 1)


def test_version_1_is_read_and_suits_only_its_own_problem_machine_and_ranks(tmp_path):
    [entry] = tuned.read(GOLDEN)
    values, machine = entry.values(GOLDEN), "Some CPU, 64 CPUs"
    assert (values["topology"], values["jam"], values["stage"]) == ({"*": (4, 1)}, {"*": 1}, {"curls": False})
    longer = ["-n", "4", "--size=2048", "--steps", "9000", "--json", "--case", "alfven", "--output", "a.h5"]
    assert [entry.suits(longer, machine, ranks) for ranks in (4, None, 2)] == [True, True, False]
    assert not entry.suits(longer, "Another CPU, 64 CPUs", 4)
    assert not entry.suits(["--size", "64", "--case", "alfven"], machine, 4)
    (copy := tmp_path / "copy.toml").write_text("\ufeff" + tuned.text([entry]).replace("\n", "\r\n"))
    assert tuned.read(copy) == [entry]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "version 2 .* newer tricore"),
        ("jam = 1", "jam = 99", "'jam' of mhd is 99, but must be a whole number from 1 to 8"),
        ("jam = 1", "jams = 1", "'jams' of mhd is not a setting"),
        ("jam = 1", "jam = ", "not valid TOML.*line 24"),
        ('program = "mhd"', "", "needs the text `program`"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(old, new, message, tmp_path):
    (path := tmp_path / "faulty.toml").write_text(GOLDEN.read_text().replace(old, new))
    with pytest.raises(tc.TricoreError, match=message):
        tuned.read(path)


def test_a_faulty_variable_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("TRICORE_TILE", "32")
    with pytest.raises(tc.TricoreError, match="TRICORE_TILE is '32', but must be a width and a depth"):
        tc.Grid(8)


@tc.kernel
def crowded(new, u, *, count):
    """Each value is needed again after all have been summed."""
    values = [u[k] * u[-k] for k in range(1, count + 1)]
    total = sum(values)
    new[...] = sum(tc.maximum(value, total) for value in values)


@pytest.mark.parametrize(
    "target",
    [Target("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma"), Target("aarch64-linux-gnu", "generic", "+neon")],
)
def test_spills_are_counted_where_values_outnumber_the_registers(target):
    def spills(count):
        grid = tc.Grid(100, threads=1)
        _, call = crowded._call(grid.fields("new", "u"), None, {"count": count})
        return report.describe(grid.runtime.device.stencil(call.action), target, 0)["spills"]

    assert spills(3) == 0
    assert spills(48) >= 48 - 32


PROGRAM = """
import tricore as tc

@tc.kernel
def mix(out, v, w, h):
    out[...] = v[0] / h + v[5] / w + tc.sqrt(v[5][1, 0]) + 1 / h

@tc.kernel
def heat(new, u):
    new[...] = u[1, 0] + u[-1, 0] + u

@tc.kernel
def nested(new, u):
    new[...] = tc.arctan(tc.d(tc.d(u, 0, 4), 1, 4))
    return tc.sum(new)

grid = tc.Grid((400, 400), threads=1)
a, b = grid.fields("a", "b")
mix(a, grid.field("v", 6, storage_order="interleaved"), grid.field("w", axes=(0,)), 2.0)
with grid.batch():
    for _ in range(6):
        heat(a, b)
        a, b = b, a
nested(a, b)
"""


def test_the_report_gives_the_copies_in_the_code_of_a_kernel_with_held_walls():
    """With the tests for the walls' points, the kernel would be too large to unroll."""

    @tc.kernel
    def mean(new, u, count):
        new[...] = sum(u[i, j] for i in (-1, 0, 1) for j in range(-1, 3)) / count

    grid = tc.Grid((512, 512), threads=1)
    with mock.patch.object(emitter, "emitted", wraps=emitter.emitted) as emitted:
        mean(grid.field("new", outside=tc.Dirichlet(1.0)), grid.field("u"), 12.0)
    stencil = emitted.call_args.args[0]
    done = report.describe(stencil, host(), 0)["transformations"]
    unroll, jam = done["unroll"]["factor"], done["jam"]["factor"]
    assert unroll > 1
    assert emitter.emitted(stencil, host())[0].count("fdiv") == (unroll + 1) * (jam + (jam > 1))


def test_the_record_has_the_compilers_report_and_the_tuned_settings(tmp_path):
    (tmp_path / "own.py").write_text(PROGRAM)
    (tmp_path / tuned.NAME).write_text('version = 1\n[[run]]\nprogram = "./own.py"\nsettings = { round_steps = 3 }')
    job = jobs.python("own.py", cwd=tmp_path, TRICORE_RECORD="record")
    assert "round_steps 3" in job.stderr
    record = read_record(tmp_path / "record")
    assert record.facts[0]["tuned"]["settings"] == {"round_steps": 3}
    mix, heat, nested = compiled_kernels(record)
    accesses = [(f["name"], f["stride"], f["reads"], f["writes"], f["components_used"]) for f in mix["fields"]]
    assert accesses == [("a", 1, 0, 1, 1), ("v", 6, 3, 0, 2), ("w", 0, 1, 0, 1)]
    assert [mix[key] for key in ("divisions", "avoidable_divisions", "square_roots", "vectorized")] == [2, 2, 1, False]
    assert (heat["vector_width"], heat["vectorized"], heat["shared_loads"]) == (host().vector_bytes // 8, True, 1)
    assert (nested["library_calls"], nested["vectorized"]) == (1, False)

    def applied(kernel):
        return {name: done["factor"] for name, done in kernel["transformations"].items() if done["applied"]}

    assert (applied(heat), applied(nested)) == ({"jam": 4, "time_tiling": 3}, {"stage": 1})
    assert "outside grid.batch()" in mix["transformations"]["time_tiling"]["reason"]
    assert "reduction" in nested["transformations"]["time_tiling"]["reason"]
