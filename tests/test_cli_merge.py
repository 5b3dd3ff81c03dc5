"""`boxops nms --merge` and `tune --merge`."""

import json
from pathlib import Path

import pytest

from boxops_numpy.cli import main
from tests.evaluation.samples import write

XML = "<annotation>{}</annotation>"
OBJECT = "<object><name>bus</name><score>{}</score><bndbox>{}</bndbox></object>"
CORNERS = "<xmin>{}</xmin><ymin>10</ymin><xmax>{}</xmax><ymax>30</ymax>"
PARTS = [
    OBJECT.format(s, CORNERS.format(*x)) for s, *x in ((0.5, 10, 50), (1, 20, 70), (1, 10, 70))
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def merged(name, contents, options):
    write(Path(name), contents)
    assert main(f"nms {name} --iou 0.3 -o out {options}".split()) == 0
    return Path("out").read_text()


@pytest.mark.parametrize(
    "name, options, before, after",
    [
        (
            "a.txt",
            "",
            "big bus .5 10 10 50 30\ncar .7 10.0 10 50 30\nbig bus 1 20 10.0 70 30\n",
            "car .7 10.0 10 50 30\nbig bus 1 10 10.0 70 30\n",
        ),
        ("a.txt", "--detection-layout xywh", "a .5 10 5 40 20\na 1 20 5 50 20", "a 1 10 5 60 20"),
        (
            "a.txt",
            "--detection-layout yolo",
            "0 .3 .2 .4 .2 .5\n0 .45 .2 .5 .2 .9\n",
            "0 0.4 .2 0.6 .2 .9\n",
        ),
        (
            "a.txt",
            "--detection-layout yolo --metric diou --image-size 640 480",
            "0 .3 .2 .4 .2 .5\n0 .45 .2 .5 .2 .9\n1 .1234567890123456 .2 .1 .2 .9",
            "0 0.4 .2 0.6 .2 .9\n1 .1234567890123456 .2 .1 .2 .9",
        ),
        (
            "comp4_det_test_bus.txt",
            "",
            "a .5 10 10 50 30\nb .5 10 10 50 30\na 1 20 10 70 30\n",
            "b .5 10 10 50 30\na 1 10 10 70 30\n",
        ),
        (
            "a.csv",
            "",
            "image;w;h;x;y;label;score;id\na;40;20;10,5;5;bus;0,5;1\na;50;20;20;5;bus;1;2\n",
            "image;w;h;x;y;label;score;id\na;59,5;20;10,5;5;bus;1;2\n",
        ),
        ("a.xml", "", XML.format(PARTS[0] + PARTS[1]), XML.format(PARTS[2])),
    ],
)
def test_only_the_numbers_that_change_are_rewritten(name, options, before, after):
    assert merged(name, before, f"--merge enclose {options}") == after


RAW = [
    {"image_id": 1, "category_id": 1, "bbox": [0, 0, 40, 20], "score": 0.25, "area": 800},
    {"image_id": 1, "category_id": 1, "bbox": [20, 0, 40, 20], "score": 0.75, "area": 800, "id": 7},
]


@pytest.mark.parametrize("method, box", [("enclose", [0, 0, 60, 20]), ("mean", [15, 0, 40, 20])])
def test_json(method, box):
    whole = RAW[1] | {"bbox": box, "area": box[2] * box[3]}
    assert json.loads(merged("a.json", RAW, f"--merge {method}")) == [whole]


def test_tune(capsys):
    write(Path("raw.json"), RAW)
    write(Path("truth.json"), {"annotations": [RAW[0] | {"bbox": [0, 0, 60, 20]}]})
    command = "tune truth.json raw.json --metric ios --merge enclose --thresholds 0.4,0.6 --json"
    assert main(command.split()) == 0
    merging, apart = json.loads(capsys.readouterr().out)["trials"]
    assert (merging["mAP"], merging["kept"], apart["kept"]) == (1, 1, 2) and apart["mAP"] < 0.5


@pytest.mark.parametrize(
    "options, words", [("--soft linear", "choose one"), ("", "a.txt:1: a polygon cannot")]
)
def test_refusals_write_nothing(options, words, capsys):
    write(Path("a.txt"), "0 .1 .1 .5 .1 .5 .5 .9\n0 .1 .1 .6 .1 .6 .5 .8")
    assert main(f"nms a.txt --detection-layout yolo --merge mean -o out {options}".split()) == 2
    assert words in capsys.readouterr().err and not Path("out").exists()
