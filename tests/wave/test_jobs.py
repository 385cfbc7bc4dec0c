import dataclasses
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests import jobs
from tests.wave import runs
from tricore import TricoreError
from tricore_apps.wave.job.settings import Job

CLEAN = """# Küste
[model]
vp = "models/vp.bin"
spacing = 12.5
shape = [500, 174]

[sources]
first = [100, 10]
step = [50, 0]
count = 3

[numerics]
free-surface = true
"""


def read(folder, content, flags=""):
    (folder / "job.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return runs.job(f"{shlex.quote(str(folder / 'job.toml'))} {flags}")


def test_every_key_is_a_flag():
    flags = {parameter.name for parameter in runs.parameters().params}
    assert flags >= {key.name for key in dataclasses.fields(Job)}
    manual = (jobs.ROOT / "docs" / "wave.md").read_text()
    assert [key.name for key in dataclasses.fields(Job) if f"--{key.name.replace('_', '-')}" not in manual] == []


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" = ", "  =\t").replace("[model]", "[Model]").replace("vp", "VP", 1),
        'vp = "models/vp.bin"\nspacing = "12.5"\nshape = "500x174"\nfree_surface = true\nsources = "100:200:50,10"',
        CLEAN.replace("step = [50, 0]", "step = 50"),
        CLEAN.split("[sources]")[0] + "sources = [[100, 10], [150, 10], [200, 10]]\nfree-surface = true",
    ],
)
def test_a_job_reads_the_same_however_it_was_saved(tmp_path, content):
    job = read(tmp_path, content)
    assert job.sources.tolist() == [[100, 10], [150, 10], [200, 10]]
    expected = Job(vp=tmp_path / "models/vp.bin", spacing=(12.5,), shape=(500, 174), free_surface=True)
    assert dataclasses.replace(job, sources=None) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("freqency = 7", "unknown key: 'freqency'. Did you mean 'frequency'"),
        ("[model]\nvelocity = 2000", r"key in \[model\]: 'velocity'. Did you mean 'vp'"),
        ("[recievers]\nfile = 'a'", "section: 'recievers'. Did you mean 'receivers'"),
        ("[sources]\nfirst = [0, 0]\nstep = 5\ncuont = 3", "Did you mean 'count'"),
        ("[sources]\nfirst = [0, 0]\ncount = 3", "a line with first"),
        ("threads = 2", "only a flag"),
        ("\nspacing = 12,5", "line 2, column 13.*'spacing = 12,5'"),
        ('spacing = "12,5"', r"12.5 or \[12, 5\]"),
        ('vp = "1500,5"', "decimal point"),
        ("source = [100,5; 20]", "Unclosed array.*100,5; 20"),
        ("frequency = 7 Hz", "column 15.*7 Hz"),
        ("dt = .001", "Invalid value.*dt = .001"),
        ("vp = “vp.bin”", "Invalid value.*“vp.bin”"),
        ('vp = "C:\\models\\vp.bin"', "Unescaped.*models"),
        ('vp = "data\\new.bin"', "single quotes"),
        ("vp = vp.bin", "Invalid value.*vp = vp.bin"),
        ("free-surface = True", "Invalid value.*True"),
        ("free-surface = 'no'", "true or false"),
        ("Survey 7\nvp = 2000", "Expected '='.*line 1.*Survey 7"),
        ("vp = 1\nvp = 2", "Cannot overwrite.*vp = 2"),
        ("vp\N{NO-BREAK SPACE}= 1", r"column 3.*vp\\xa0"),
        ('output = "Küste.sgy"'.encode("cp1252"), "output is .* not UTF-8"),
        ('[model]\nvp = "Küste.sgy"'.encode("cp1252"), "vp is .* not UTF-8"),
        ("vp = 1\n[model]\nvp = 2", "vp twice"),
        ("steps = 2.5", "whole number"),
        ("time = nan", "plain number"),
        ("time = 1\nsteps = 5", "not both"),
        ("sources = '0:100,10'", "FIRST:LAST:STEP"),
        ("sources = '0:1e9:1e-9,10'", "at most"),
        ("# nothing", "no settings"),
    ],
)
def test_a_faulty_job_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(TricoreError, match=cause):
        read(tmp_path, content)


def test_flags_override_keys_and_their_rivals(tmp_path, capsys):
    flags = "--vp here.npy --source 5,6 --steps 9 --no-free-surface --physics acoustic"
    job = read(tmp_path, f"time = 2\norder = 4\nrho = 1000\n{CLEAN}", flags)
    expected = Job("acoustic", Path("here.npy"), shape=(500, 174), spacing=(12.5,), source=(5, 6), steps=9, order=4)
    assert job == expected
    assert "has no rho" in capsys.readouterr().err


def test_ranges_make_lines_and_patches_with_x_fastest():
    assert runs.job("--streamer -100:-125:12.5,8").streamer.tolist() == [[-100, 8], [-112.5, 8], [-125, 8]]
    patch = runs.job("--receivers 0:0.3:0.1,5:29:20,7").receivers
    np.testing.assert_allclose(patch, [[x, y, 7] for y in (5, 25) for x in (0, 0.1, 0.2, 0.3)])


def test_a_job_file_of_another_name_keeps_the_parsers_message(tmp_path):
    (tmp_path / "job.txt").write_text("vp = 2000\ntime = 4 s\n")
    with pytest.raises(TricoreError, match=r"line 2.*time = 4 s.*Is a flag missing"):
        runs.job(shlex.quote(str(tmp_path / "job.txt")))
