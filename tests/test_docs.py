"""The examples in the README, the manual and the docstrings run."""

import doctest
import importlib
import re
import runpy
from pathlib import Path

import pytest

import bayes_surv as bs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# These compile a graph, or make many fits.
SLOW = {"checks.md", "extending.md", "forecasting.md", "refining.md", "studies.md"}


def blocks(page):
    """Return a page's Python blocks, padded so that a traceback shows the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    return ["\n" * text.count("\n", 0, found.start(1)) + found[1] for found in BLOCK.finditer(text)]


def case(page):
    """Return a page as a test case. A guide is a whole analysis, and so is slow."""
    name = page.relative_to(ROOT).as_posix().removeprefix("docs/")
    slow = name in SLOW or name.startswith("guides/")
    return pytest.param(page, id=name, marks=[pytest.mark.long] if slow else [])


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page)])
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page):
        exec(compile(block, page, "exec"), names)
    assert names.get("bs") is bs, "a page must import what its examples use"


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for path in sorted((ROOT / "bayes_surv").rglob("*.py"))
        if ">>> " in path.read_text(encoding="utf-8")
    ],
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module), verbose=False)
    assert attempted and not failed


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    documented = re.findall(r"^::: [\w.]+\.(\w+)$", page, re.MULTILINE)
    assert set(bs.__all__) <= set(documented)


def test_the_files_that_the_architecture_page_names_exist():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    named = re.findall(r"`([\w/]+\.py)`", page)
    files = [path for folder in ("bayes_surv", "tests") for path in (ROOT / folder).rglob("*.py")]
    assert named
    assert [name for name in named if not any(path.match(name) for path in files)] == []


def test_the_table_of_keys_is_that_of_the_records():
    script = runpy.run_path(str(ROOT / "docs" / "option_tables.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert page == script["current_page"](), "run python docs/option_tables.py"
