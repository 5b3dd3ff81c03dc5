"""Public data sets against the results of their own tools."""

import json

import pytest
from PIL import Image

from boxops.evaluation import Source, evaluate

TOY_DETECTIONS = [
    ("dets_coco_format", None, False),
    *(
        (f"dets_{label}_{folder}", layout, folder.startswith("rel"))
        for label in ("classid", "classname")
        for folder, layout in (
            ("abs_xywh", "xywh"),
            ("abs_xyx2y2", "xyxy"),
            ("rel_xcycwh", "cxcywh"),
        )
    ),
]


@pytest.fixture
def data(shared_data):
    def open_set(name):
        folder = shared_data / "evaluation" / name
        return folder, json.loads((folder / "expected.json").read_text())

    return open_set


def column(report, key, names):
    return {name: report.per_class[name][key] for name in names}


def assert_coco(report, expected):
    stats = {key: None if value == -1 else value for key, value in expected["stats"].items()}
    assert report.stats == pytest.approx(stats, abs=1e-12)
    for key in ("tp", "fp", "fn"):
        assert sum(row[key] for row in report.per_class.values()) == expected["at_iou50"][key]


def assert_voc(report, expected):
    assert report.mAP == pytest.approx(expected["mAP"], abs=1e-12)
    for key, values in (("AP", expected["AP"]), ("tp", expected["true_positives"])):
        assert column(report, key, values) == pytest.approx(values, abs=1e-12)


def test_coco_val2014(data):
    folder, expected = data("coco_val2014_fake100")
    assert_coco(evaluate(folder / "gt.json", folder / "dt.json"), expected["coco"])


def test_cartucho(data):
    folder, expected = data("cartucho")
    sides = folder / "ground-truth", folder / "detection-results"
    assert_coco(evaluate(*sides), expected["coco"])
    assert_voc(evaluate(*sides, "voc"), expected["voc"])


@pytest.mark.parametrize(
    ("file", "pairs", "mean_iou", "agree", "located", "joint"),
    [("2007_000027.txt", 13, 0.406742, 8, 8, 6), ("", 433, 0.361824, 299, 301, 260)],
)
def test_cartucho_diagnosis(data, file, pairs, mean_iou, agree, located, joint):
    folder, _ = data("cartucho")
    sides = folder / "ground-truth" / file, folder / "detection-results" / file
    found = evaluate(*sides, "voc", diagnose=True).diagnosis
    assert (found["pairs"], found["class_accuracy"]) == (pairs, agree / pairs)
    assert found["mean_iou"] == pytest.approx(mean_iou, abs=1e-6)
    assert (found["localization"]["tp"], found["joint"]["tp"]) == (located, joint)


@pytest.mark.parametrize("detections", ["abs_xyx2y2", "abs_xywh", "coco_format"])
def test_voc100(data, detections):
    folder, expected = data("padilla_voc100")
    layout = "xywh" if detections == "abs_xywh" else None
    found = Source(folder / "dets" / detections, layout, names=folder / "voc.names")
    assert_voc(evaluate(folder / "gts/pascalvoc_format", found, "voc"), expected["voc"])
    for truth in ("pascalvoc_format", "coco_format_v1", "coco_format_v2"):
        assert_coco(evaluate(folder / "gts" / truth, found), expected["coco"])


def test_voc100_as_yolo(data, tmp_path):
    folder, expected = data("padilla_voc100")
    yolo = folder / "gts/yolo_format"
    truth = Source(yolo / "obj_train_data", "yolo", names=yolo / "obj.names")
    for image in json.loads((folder / "gts/coco_format_v2/instances_v2.json").read_text())[
        "images"
    ]:
        Image.new("1", (image["width"], image["height"])).save(tmp_path / image["file_name"])
    report = evaluate(truth, folder / "dets/coco_format", image_sizes=tmp_path)
    assert report.stats["AP50"] == pytest.approx(expected["coco"]["stats"]["AP50"], abs=1e-12)
    # The export's six decimals move a few pairs that lie exactly on a threshold.
    assert report.mAP == pytest.approx(expected["coco"]["stats"]["AP"], abs=1e-3)


@pytest.mark.parametrize("truth", ["gts_coco_format", "gts_vocpascal_format"])
@pytest.mark.parametrize(("detections", "layout", "relative"), TOY_DETECTIONS)
def test_toy_cats(data, truth, detections, layout, relative):
    folder, expected = data("padilla_toy_cats")
    sides = folder / truth, Source(folder / detections, layout, relative, folder / "voc.names")
    if not relative:
        assert_coco(evaluate(*sides), expected["coco"])
    for protocol, by_iou in expected["published_percent_by_iou"].items():
        # The published values are for whole pixels, which the relative files miss by up to 0.5.
        for iou, percent in by_iou.items() if not relative else [("0.5", by_iou["0.5"])]:
            assert (
                round(100 * evaluate(*sides, protocol, iou_thresholds=float(iou)).mAP, 2) == percent
            )


@pytest.mark.parametrize(("suffix", "layout"), [("", "xywh"), ("_rel", "cxcywh")])
def test_person7(data, suffix, layout):
    folder, expected = data("padilla_person7")
    sides = [
        Source(folder / (s + suffix), layout, bool(suffix)) for s in ("groundtruths", "detections")
    ]
    for protocol, by_iou in expected["published_by_iou"].items():
        for iou, value in by_iou.items():
            if (protocol, iou) == ("voc07", "0.1"):
                # The recall ends at 9/15, with a precision of 9/23. The published tool's point
                # 0.6 is 0.6000000000000001, which that misses.
                value += 9 / 23 / 11
            report = evaluate(*sides, protocol, iou_thresholds=float(iou), image_sizes=(200, 200))
            assert report.mAP == pytest.approx(value, abs=1e-9)
