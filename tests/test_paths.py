"""The file commands, with paths and line ends as each system writes them."""

import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from boxops_numpy.cli import main

FOLDER, IMAGE, LABEL = "Données de 猫", "été 1", "猫"
LINES = [f"{LABEL} 0.9 0 0 10 10", f"{LABEL} 0.8 0 0 10 9", f"{LABEL} 0.7 20 20 30 30"]


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path / FOLDER
    for side, lines in (("truth", [f"{LABEL} 0 0 10 10"]), ("found", LINES)):
        (root / side).mkdir(parents=True)
        (root / side / f"{IMAGE}.txt").write_bytes("\r\n".join([*lines, ""]).encode())
    monkeypatch.chdir(tmp_path)
    return root


@pytest.fixture(params=["absolute", "relative", "forward slashes"])
def spell(request, root):
    """On Windows the first has a drive letter, and the first two have backslashes."""
    return {
        "absolute": lambda name: str(root / name),
        "relative": lambda name: os.path.join(".", FOLDER, name, ""),
        "forward slashes": lambda name: (root / name).as_posix(),
    }[request.param]


def run(capsys, *words):
    assert main([*words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_eval_and_tune(capsys, root, spell):
    assert run(capsys, "eval", spell("truth"), spell("found"), "--csv", spell("é.csv"))["mAP"] == 1
    table = (root / "é.csv").read_bytes().decode("utf-8-sig")
    assert LABEL in table and "\r\r" not in table
    assert run(capsys, "tune", spell("truth"), spell("found"))["best"]["mAP"] == 1


@pytest.mark.parametrize("exists", [False, True])
def test_nms_writes_a_new_or_an_empty_folder(capsys, root, spell, exists):
    if exists:
        (root / "kept").mkdir()
    assert run(capsys, "nms", spell("found"), "-o", spell("kept"))["kept"] == 2
    assert (root / "kept" / f"{IMAGE}.txt").read_text("utf-8").splitlines() == LINES[::2]


@pytest.mark.filterwarnings("ignore:Glyph")  # there may be no font for a class's script
def test_draw(capsys, root, spell):
    (root / "photos").mkdir()
    Image.new("RGB", (40, 40)).save(root / "photos" / f"{IMAGE}.png")
    sources = spell("found"), "--truth", spell("truth"), "--images", spell("photos")
    run(capsys, "draw", *sources, "--image", IMAGE, "-o", spell("dessiné.png"))
    assert (root / "dessiné.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_pipe_in_an_old_code_page(root):
    """As on Windows, where a redirected output is not UTF-8."""
    printed = subprocess.check_output(
        [sys.executable, "-m", "boxops", "eval", root / "truth", root / "found"],
        cwd=os.path.dirname(os.path.dirname(__file__)),
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert b"1.0000" in printed
