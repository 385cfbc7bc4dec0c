"""What is decided before a card is used: whether it agrees with the CPU, and whether MPI gets its addresses."""

import sys
from types import SimpleNamespace
from unittest import mock

import pytest

import tricore as tc
from tests.cuda import simulated
from tests.cuda.cards import needs_cuda_packages, needs_simulation, on_both, using
from tricore.compiler.cuda import nvrtc
from tricore.cuda import adapter, awareness, first_use
from tricore.probes import card_check


@on_both
def test_a_sound_card_passes_the_comparison(card, capsys):
    with using(card):
        card_check.main()
    assert capsys.readouterr().out.count("differs by") == 12


@needs_simulation
def test_a_card_that_loses_its_sources_fails_the_comparison():
    def launch(launch, stream):
        if launch.function[0] != "inject":
            simulated.Card.launch(card, launch, stream)

    with (
        simulated.installed() as card,
        mock.patch.object(card, "launch", launch),
        mock.patch.object(card_check, "_STEPS", 2),
        pytest.raises(SystemExit, match=r"the field in float32 with 1 point\(s\) a thread differs by"),
    ):
        card_check.main()


@needs_cuda_packages
def test_auto_stops_at_a_card_that_fails_and_a_pass_is_remembered(tmp_path, monkeypatch):
    def checking(script):
        monkeypatch.setattr(first_use, "COMMAND", [sys.executable, "-c", f"import os, sys; {script}"])

    card = SimpleNamespace(name="Odd", number=1, architecture=90, use=lambda: None)
    monkeypatch.setattr(adapter, "cards", lambda: [card])
    monkeypatch.setattr(adapter, "_driver_version", lambda: 1000 * nvrtc.version()[0])
    monkeypatch.setenv("TRICORE_CACHE", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")
    checking("sys.exit('card ' + os.environ['CUDA_VISIBLE_DEVICES'] + ' differs')")
    for _ in range(2):
        with pytest.raises(tc.TricoreError, match=r"Odd failed its comparison with the CPU \(card 3 differs\)"):
            tc.Grid(8, device="auto")
    with mock.patch.dict("os.environ", TRICORE_CARD_CHECK="off"):
        assert adapter.connect(0) is card
    with mock.patch.dict("os.environ", PMI_RANK="1", TRICORE_RECORD="folder"):
        checking("sys.exit('PMI_RANK' in os.environ or 'TRICORE_RECORD' in os.environ)")
        assert adapter.connect(0) is card
    checking("os._exit(9)")
    assert adapter.connect(0) is card
    card.name = "Another"
    with pytest.raises(tc.TricoreError, match="ended with status 9"):
        adapter.connect(0)


def test_a_card_that_cannot_be_opened_is_no_mismatch_so_auto_goes_on(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    with pytest.raises(tc.TricoreError, match=r"^(CUDA needs|No GPU is visible)") as caught:
        first_use.require_agreement("Hidden", 0, versions=(), announces=False)
    assert not isinstance(caught.value, first_use.CardMismatch)


def mpich(answer, error=0):
    def query(kind, place):
        place._obj.value = answer
        return error

    return {"MPIX_GPU_query_support": query, "MPIX_Query_cuda_support": lambda: pytest.fail("MPICH 3.4 would abort.")}


OPEN_MPI = {"MPIX_Query_cuda_support": lambda: 1}


@pytest.mark.parametrize(
    ("vendor", "functions", "visible", "variables", "obstacle"),
    [
        (("MPICH", (3, 4)), mpich(1), "ab", {}, ""),
        (("MPICH", (3, 4)), mpich(0), "ab", {}, "does not report"),
        (("MPICH", (3, 4)), mpich(1, error=12), "ab", {}, "does not report"),
        (("MPICH", (3, 3)), {}, "ab", {}, "does not report"),
        (("CRAY MPICH", (3, 4)), mpich(1), "ab", {"MPICH_GPU_SUPPORT_ENABLED": "0"}, "is not 1"),
        (("CRAY MPICH", (3, 4)), mpich(1), "ab", {"MPICH_GPU_SUPPORT_ENABLED": "1"}, ""),
        (("Open MPI", (4, 1)), OPEN_MPI, "ab", {}, "before 5"),
        (("Open MPI", (4, 1)), OPEN_MPI, "a", {"TRICORE_CUDA_MPI": "on"}, ""),
        (("Open MPI", (5, 0)), OPEN_MPI, "abc", {}, ""),
        (("Open MPI", (5, 0)), OPEN_MPI, "a", {}, "--gpus-per-task"),
        (("Open MPI", (5, 0)), OPEN_MPI, "ab", {"TRICORE_CUDA_MPI": "off"}, "is off"),
    ],
)
def test_mpi_gets_device_addresses_only_where_that_is_safe(vendor, functions, visible, variables, obstacle):
    library = SimpleNamespace(get_vendor=lambda: vendor, Get_library_version=lambda: vendor[0])
    with (
        mock.patch.multiple(awareness, mpi=lambda: library, _functions=lambda: SimpleNamespace(**functions)),
        mock.patch.dict("os.environ", variables),
    ):
        found = awareness.obstacle(on_node="ab", visible=visible)
    assert obstacle in found
    assert bool(found) == bool(obstacle)
