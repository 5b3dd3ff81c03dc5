import csv
import io

import numpy as np
import pytest
import torch
from matplotlib.text import Text
from matplotlib.transforms import Bbox
from PIL import Image

from boxops.evaluation import Evaluator, draw_matches, draw_nms
from boxops_numpy.plots import charts

NAMES = ["=cmd", "[bold]", "$x^$", "_hidden", "a\x1b[2J"]
BOXES = torch.tensor([[20.0 * i, 0, 20 * i + 10, 10] for i in range(5)])
TARGET = {"boxes": BOXES, "labels": torch.arange(5)}
PREDICTION = {"boxes": BOXES[:3], "labels": torch.tensor([0, 1, 3]), "scores": torch.ones(3)}


def report_with(names):
    evaluator = Evaluator(names=names, diagnose=True)
    evaluator.update([PREDICTION], [TARGET])
    return evaluator.compute()


def texts(figure):
    figure.draw_without_rendering()  # which fails on a label that is taken for mathematics
    return {text.get_text() for text in figure.findobj(Text)}


def test_labels_stay_text_in_the_table_and_the_csv():
    report = report_with(NAMES)
    assert [line.split()[0] for line in str(report).splitlines()[4:9]] == [*NAMES[:4], "a\\x1b[2J"]
    rows = list(csv.reader(io.StringIO(report.to_csv())))
    assert rows[1:3] == [[name, "1.0", "1", "0", "0", "1", "1.0"] for name in ("'=cmd", "[bold]")]


def test_wide_characters_keep_the_columns_aligned():
    lines = str(report_with(["犬犬犬", "abcdef", *"xyz"])).splitlines()
    assert lines[4].replace("犬犬犬", "abcdef") == lines[5]


def test_labels_stay_text_in_plots(monkeypatch):
    shown = {}
    monkeypatch.setattr(
        charts, "save", lambda figure, file: shown.update({file.stem: texts(figure)})
    )
    report_with(NAMES).save_plots("plots")
    assert set(NAMES[:4]) <= shown["ap"] & shown["confusion"]
    assert {"=cmd: AP 1.000", "$x^$: AP 0.000", "_hidden: AP 0.000"} <= shown["precision_recall"]
    assert "1.000 (1 truth)" in shown["ap"] and "best F1 0.500 at score ≥ 1.0" in shown["f1"]
    assert any("scores ≥ 1.0" in text for text in shown["confusion"])


def test_the_table_folds_classes_without_truths_and_says_what_it_counts():
    evaluator = Evaluator()
    nothing = {"boxes": [], "labels": [], "scores": []}
    one = {"boxes": BOXES[:1], "labels": [0]}
    evaluator.update([PREDICTION, nothing], [one, one])
    assert [" ".join(line.split()) for line in str(evaluator.compute()).splitlines()[:8]] == [
        "Box AP (coco, IoU 0.5 to 0.95), at most 100 detections for each image and class",
        "2 images, 1 with no detections",
        "",
        "class truths AP AP50 tp fp fn",
        "0 2 0.5050 0.5050 1 0 1",
        "(2 classes, no truths) 0 - - 0 2 0",
        "all 2 0.5050 0.5050 1 2 1",
        "tp, fp and fn count detections of all scores, at IoU 0.5",
    ]


def test_labels_cover_neither_each_other_nor_small_boxes():
    corners = np.random.default_rng(0).uniform(0, 600, (150, 2))
    crowd = {"boxes": np.hstack((corners, corners + 15)), "labels": [0] * 150, "scores": [1] * 150}
    figure = draw_matches(crowd, crowd, np.zeros((620, 620), np.uint8), names=["person"])
    figure.draw_without_rendering()
    axes = figure.axes[0]
    labels = [text.get_bbox_patch().get_window_extent() for text in axes.texts]
    boxes = [Bbox(axes.transData.transform(box.reshape(2, 2))) for box in crowd["boxes"]]
    assert len(labels) > 20
    assert all(label.count_overlaps([*labels, *boxes]) == 1 for label in labels)


@pytest.mark.filterwarnings("error")
def test_an_empty_report_has_plots(tmp_path):
    files = Evaluator().compute().save_plots(tmp_path / "new")
    assert [file.read_bytes()[1:4] for file in files] == [b"PNG"] * 4


def test_draw_nms_takes_a_mask():
    assert {"kept: 1", "suppressed: 4"} <= texts(draw_nms(BOXES.numpy(), torch.arange(5) == 3))


def test_draw_matches():
    shown = texts(draw_matches(PREDICTION, TARGET, names=NAMES))
    assert {"TP: 2", "FP: 1", "FN: 3", "=cmd 1.00", "$x^$"} <= shown


@pytest.mark.parametrize(
    "photo", [torch.rand(3, 20, 90), np.zeros((20, 90, 3), np.uint8), Image.new("L", (90, 20))]
)
def test_draw_nms_on_a_photo(photo):
    figure = draw_nms(BOXES, torch.tensor([0, 3]), photo)
    assert {"kept: 2", "suppressed: 3"} <= texts(figure)
    assert list(figure.axes[0].images[0].get_extent()) == [0, 90, 20, 0]
