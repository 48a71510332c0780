"""The README and the pages under docs/ stay true: their Python runs, and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def python_of(page):
    """The page with all but its Python blocks blanked, so that a traceback gives the page's own line numbers."""
    pieces = re.split(r"(?ms)(?<=^```python\n)(.*?)^(?=```)", page.read_text("utf-8"))
    return "".join(piece if at % 2 else "\n" * piece.count("\n") for at, piece in enumerate(pieces))


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page).strip()], ids=lambda page: page.name)
def test_the_python_of_a_page_runs(page, tmp_path):
    # A real file, since jit reads a function's source, and a process of its own, since pages register operators.
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(python_of(page), "utf-8")
    finished = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stderr


def links_of(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text("utf-8"))
    return {(page.parent / link).resolve() for link in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    assert [link for link in links_of(page) if not link.exists()] == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in PAGES[1:]} - links_of(PAGES[0]) == set()
