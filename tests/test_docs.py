import re

import pytest

import tricore
from tests import jobs

PAGES = [jobs.ROOT / "README.md", *sorted((jobs.ROOT / "docs").glob("*.md"))]


def examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_on_two_ranks(page, tmp_path):
    (tmp_path / "page.py").write_text(examples(page))
    job = jobs.python(tmp_path / "page.py", ranks=2)
    assert job.returncode == 0, job.stderr


def test_every_public_name_loads_and_is_in_the_manual():
    manual = " ".join(page.read_text() for page in PAGES)
    assert [
        name for name in tricore.__all__ if not (getattr(tricore, name) and re.search(rf"\b{name}\b", manual))
    ] == []
