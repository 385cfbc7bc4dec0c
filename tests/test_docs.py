"""The manual's examples. Those marked `python` are whole programs, and those marked `py` read records and files."""

import re
import runpy
import shlex
import sys
from contextlib import chdir
from pathlib import Path

import pytest

from tests import jobs, sandboxes
from tricore.commands.main import command_line

DOCS = jobs.ROOT / "docs"
PAGES = [jobs.ROOT / "README.md", *sorted(set(DOCS.glob("*.md")) - {DOCS / "api.md"})]  # That one has only signatures.


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def having(language):
    pages = [page for page in PAGES if examples(page, language) and page.name != "tutorial.md"]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run(page, language, folder):
    from tricore.io import once

    once(lambda: (folder / "page.py").write_text("\n".join(examples(page, language))))
    with chdir(folder):
        runpy.run_path("page.py")


@having("python")
@pytest.mark.ranks(2)
def test_a_pages_programs_run(page, tmp_path):
    run(page, "python", tmp_path)


@having("py")
def test_a_pages_fragments_run_beside_the_files_that_they_name(page, tmp_path, busy_run):
    (tmp_path / "run1").symlink_to(busy_run)
    (tmp_path / "examples").symlink_to(jobs.ROOT / "examples")
    (tmp_path / "mine.toml").write_text(examples(DOCS / "advice.md", "toml")[0])
    (tmp_path / "perf.txt").write_text("1000,,cycles,1000,100.00,,\n")
    run(page, "py", tmp_path)


@having("sh")
def test_a_pages_commands_have_the_flags_that_it_gives_them(page):
    everything = command_line()
    for line in "".join(examples(page, "sh")).replace("\\\n", "").splitlines():
        command = None
        for word in shlex.split(line, comments=True):
            if word in ("tricore", "--"):
                command = everything
            elif word in getattr(command, "commands", ()):
                command = command.commands[word]
            elif command is everything or word in ("|", "&&") or word.endswith(".py"):
                command = None  # What follows is another program's.
            elif command and re.match("--?[a-z]", word):
                flags = [flag for own in command.params for flag in (*own.opts, *own.secondary_opts)]
                assert word.partition("=")[0] in (*flags, "--help"), line


def test_the_tutorial_can_be_followed(tmp_path):
    """On a small plate, and with too little time for the tuning to keep a change."""
    page = DOCS / "tutorial.md"
    (tmp_path / "plate.py").write_text(examples(page, "python")[0].replace("size = 4096", "size = 256"))
    commands = "".join(examples(page, "sh")).replace("--budget 45", " ".join(["--budget 1", *sandboxes.FLAGS]))
    jobs.mpiexec(1)
    job = jobs.run("/bin/sh", "-ec", f'PATH="{Path(sys.executable).parent}:$PATH"\n{commands}', cwd=tmp_path)
    assert job.returncode == 0, job.stderr
    results = re.findall(r"peak 0.806\d, checksum \w+", job.stdout)
    assert (len(results), len(set(results)), (tmp_path / "change.html").exists()) == (4, 1, True)
