"""Runs the Python blocks of the README and of each docs page; a page's blocks share one namespace."""

import re
from pathlib import Path

import pytest

from handrail import limits

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(<!-- not run -->\n)?^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    return [code for is_skipped, code in BLOCK.findall(page.read_text(encoding="utf-8")) if not is_skipped]


PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))] if blocks(page)]


@pytest.mark.model
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run(page, monkeypatch, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in blocks(page):
        exec(compile(code, str(page), "exec"), namespace)


def test_every_limit_is_documented_with_its_value():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    for name in filter(str.isupper, vars(limits)):
        assert f"| `{name}` | {getattr(limits, name):,} |" in page
