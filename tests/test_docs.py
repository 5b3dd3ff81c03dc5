"""The manual's code runs, and its links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest

from tests.building import ROOT
from tests.peers import is_missing

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
RUN_OFFLINE = """
import runpy, sys, tests.peers
tests.peers.keep_offline()
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def name(page):
    return page.name


def program(page):
    """The page's Python blocks, with each line at its own number, for the sake of tracebacks.

    A block that imports an optional package is left out where that is missing.
    """
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        indent, language, lines = block.groups()
        imported = re.findall(r"(?m)^ *(?:import|from) (\w+)", lines)
        if language == "python" and not any(map(is_missing, imported)):
            code += "\n" * (text.count("\n", 0, block.start(3)) - code.count("\n"))
            code += re.sub(f"(?m)^{indent}", "", lines)
    return code


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", list(filter(program, PAGES)), ids=name)
@pytest.mark.slow
def test_the_code_runs(page, tmp_path):
    """In a process of its own: a page must import what it uses, and may patch torchvision."""
    script = tmp_path / "page.py"
    script.write_text(program(page), encoding="utf-8")
    settings = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run(
        [sys.executable, "-c", RUN_OFFLINE, script], cwd=tmp_path, env=settings, check=True
    )


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_relative_links_lead_somewhere(page):
    without_code = re.sub(r"`[^`]*`", "", prose(page))
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)", without_code):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
