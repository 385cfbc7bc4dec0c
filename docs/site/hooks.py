"""What MkDocs must add to the pages: the README as the first, and the files of the checkout that they link to."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
_OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)")


def _readme():
    """With its links as they would be from the folder of the other pages."""
    text = re.sub(r"\]\((?!\w+:|#)", "](../", (ROOT / "README.md").read_text())
    return text.replace("](../docs/", "](")


def on_files(files, config):
    files.append(File.generated(config, "index.md", content=_readme()))
    linked = {name for page in files.documentation_pages() for name in _OUTSIDE.findall(page.content_string)}
    for name in linked:
        if (ROOT / name).is_file():  # As text, it is shown and not downloaded.
            files.append(File.generated(config, f"checkout/{name}.txt", abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown, **_):
    return _OUTSIDE.sub(r"](checkout/\1.txt", markdown)
