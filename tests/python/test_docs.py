"""Run the Python in the README, the docs, the docstrings and the examples.

A page's blocks share one namespace. `<!-- not run -->` before a block skips it; `<!-- output -->` before the
text block that follows has that text compared with what was printed. With `--update-docs`, outputs that
differ are rewritten, and the pictures that the code saves go to docs/images.
"""

import doctest
import importlib
import pkgutil
import re
import runpy
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import ahuber_cpp

matplotlib.use("Agg")

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(
    r"(?P<skip><!-- not run -->\s*)?^```python\n(?P<code>.*?)^```$"
    r"(?:\s*<!-- output -->\s*```text\n(?P<output>.*?)^```$)?",
    re.DOTALL | re.MULTILINE,
)
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
MODULES = [
    module.name
    for module in pkgutil.walk_packages(ahuber_cpp.__path__, "ahuber_cpp.")
    if not module.name.startswith("ahuber_cpp._core_")
]


def blocks(page):
    return [block for block in BLOCK.finditer(page.read_text(encoding="utf-8")) if not block["skip"]]


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    importlib.import_module("matplotlib.pyplot").close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_code_runs_and_prints_what_the_page_shows(page, capsys, request):
    updating = request.config.getoption("--update-docs")
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        # Blank lines in front make a traceback give the page's own line numbers.
        padding = "\n" * block.string.count("\n", 0, block.start("code"))
        exec(compile(padding + block["code"], str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if block["output"] is not None and not doctest.OutputChecker().check_output(
            block["output"], printed, FLAGS
        ):
            assert updating, f"{page.name} shows\n{block['output']}\nbut its code prints\n{printed}"
            text = text.replace(
                block[0], block.string[block.start() : block.start("output")] + printed + "```"
            )
    if updating:
        page.write_text(text, encoding="utf-8")
        for picture in Path().glob("*.png"):
            shutil.copy(picture, ROOT / "docs" / "images")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_docstring_examples():
    results = [
        doctest.testmod(
            importlib.import_module(name),
            extraglobs={"ah": ahuber_cpp, "np": np},
            optionflags=FLAGS,
        )
        for name in MODULES
    ]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_examples_run(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
