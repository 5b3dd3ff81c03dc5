import copy

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxops.evaluation import Evaluator, evaluate
from tests.evaluation.samples import NAMES, as_tensors, outcome, random_coco, write


def pycocotools(truth, results, **parameters):
    dataset = COCO()
    dataset.dataset = copy.deepcopy(truth)
    dataset.createIndex()
    peer = COCOeval(dataset, dataset.loadRes(copy.deepcopy(results)), "bbox")
    vars(peer.params).update(parameters)
    peer.evaluate()
    peer.accumulate()
    peer.summarize()
    return peer


def assert_close(ours, theirs):
    assert [-1 if value is None else value for value in ours] == pytest.approx(theirs, abs=1e-12)


def report_on(truths, detections, protocol="coco", **options):
    """One image. Truths are (box, label, flags) and detections (box, label, score)."""
    evaluator = Evaluator(protocol, **options)
    flags = {key: [key in row[2] for row in truths] for key in ("iscrowd", "difficult")}
    found, wanted = (
        {"boxes": [row[0] for row in rows], "labels": [row[1] for row in rows]}
        for rows in (detections, truths)
    )
    evaluator.update([{**found, "scores": [row[2] for row in detections]}], [wanted | flags])
    return evaluator.compute()


@pytest.mark.parametrize("seed", range(40))
def test_coco_equals_pycocotools(seed, tmp_path):
    truth, results = random_coco(seed)
    peer = pycocotools(truth, results)
    evaluator = Evaluator()
    evaluator.update(*as_tensors(truth, results))
    report = evaluate(write(tmp_path / "t.json", truth), write(tmp_path / "d.json", results))
    assert_close(report.stats.values(), peer.stats)
    assert_close(evaluator.compute().stats.values(), peer.stats)
    by_class = peer.eval["precision"][:, :, :, 0, -1].mean((0, 1))
    assert_close([report.per_class[name]["AP"] for name in NAMES], by_class)


@pytest.mark.parametrize("crowded", [False, True])
@pytest.mark.parametrize(("thresholds", "cap"), [([0.1, 0.3, 1.0], 3), ([0.75], 12), ([0.5], 99)])
def test_thresholds_and_cap_equal_pycocotools(thresholds, cap, crowded):
    truth, results = random_coco(1, images=60 if crowded else 12)
    for box in truth["annotations"] + results if crowded else ():
        box["image_id"] = truth["images"][0]["id"]
    peer = pycocotools(truth, results, iouThrs=np.array(thresholds), maxDets=[1, 2, cap])
    evaluator = Evaluator(iou_thresholds=thresholds, max_detections=cap)
    evaluator.update(*as_tensors(truth, results))
    report = evaluator.compute()
    precision = peer.eval["precision"][..., 0, -1]
    ours = [report.stats[key] for key in ("AP", "AP50", "AP75", f"AR{cap}", "ARm")]
    assert_close(ours, [precision[precision >= 0].mean(), *peer.stats[[1, 2, 8, 10]]])


def test_a_large_set_is_the_same_on_any_number_of_threads(tmp_path):
    truth, results = random_coco(2, images=320)
    files = write(tmp_path / "t.json", truth), write(tmp_path / "d.json", results)
    threads, reports = torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            reports.append(evaluate(*files).to_dict())
    finally:
        torch.set_num_threads(threads)
    assert len(results) > 4096 and reports[0] == reports[1]
    assert_close(reports[0]["stats"].values(), pycocotools(truth, results).stats)


def test_a_raised_cap_keeps_a_perfect_score():
    report = report_on([([0, 0, 9, 9], 0, ())], [([0, 0, 9, 9], 0, 0.5)], max_detections=1000)
    assert report.mAP == report.stats["AR1000"] == 1
    assert report.stats["APl"] is None


def test_the_default_cap_gives_way_to_a_crowded_image():
    boxes = [[20 * i, 0, 20 * i + 9, 9] for i in range(300)]
    sides = [(box, 0, ()) for box in boxes], [(box, 0, 0.5) for box in boxes]
    report = report_on(*sides)
    assert (report.mAP, report.stats["ARall"], report.max_detections) == (1, 1, None)
    assert "no cap" in str(report).splitlines()[0]
    assert report_on(*sides, max_detections=100).mAP == pytest.approx(34 / 101)
    spread = [[(box, i % 3, rest) for i, (box, _, rest) in enumerate(side)] for side in sides]
    assert "at most 100" in str(report_on(*spread)).splitlines()[0]


@pytest.mark.parametrize("found", range(1, 11))
def test_a_recall_reaches_the_voc07_point_that_it_equals(found):
    boxes = [[20 * i, 0, 20 * i + 9, 9] for i in range(10)]
    report = report_on([(b, 0, ()) for b in boxes], [(b, 0, 1) for b in boxes[:found]], "voc07")
    assert report.mAP == pytest.approx((found + 1) / 11)


@pytest.mark.parametrize("protocol", ["voc", "voc07"])
@pytest.mark.parametrize("box", [[0.1, 0.1, 0.3, 0.3], [-122.4, 37.7, -122.39, 37.71]])
def test_voc_s_pixel_is_refused_in_other_units(protocol, box):
    with pytest.raises(ValueError, match="fractions or degrees"):
        report_on([(box, 0, ())], [(box, 0, 1)], protocol)
    assert report_on([(box, 0, ())], [(box, 0, 1)]).mAP == 1


@pytest.mark.parametrize(("side", "area"), [(200, -1), (200, 0), (200, 1e12), (1e6, float("nan"))])
def test_every_truth_counts_whatever_its_area(side, area):
    evaluator, boxes = Evaluator(), {"boxes": [[0, 0, side, side]], "labels": [0]}
    evaluator.update([boxes | {"scores": [1]}], [boxes | {"area": [area]}])
    assert [evaluator.compute().stats[key] for key in ("AP", "APs", "APl")] == [1, None, 1]


def test_the_printed_score_keeps_the_same_detections():
    report = report_on([([0, 0, 9, 9], 0, ())], [([0, 0, 9, 9], 0, 0.12345678)])
    assert "score >= 0.12345678:" in str(report)


def test_areas_come_from_width_and_height():
    truths, found = [([253.7, 234.6, 34, 22], 0, ())], [([253.7, 234.6, 34, 11], 0, 1)]
    assert report_on(truths, found, fmt="xywh").stats["AP50"] == 1


def test_voc_counts_pixels_and_never_falls_back_to_a_second_truth():
    pair = [([0, 0, 9, 9], 0, ())], [([0, 0, 9, 4], 0, 1)]
    assert report_on(*pair, "voc").mAP == 1 and report_on(*pair).mAP == 0
    truths = [([0, 0, 20, 20], 0, ()), ([0, 0, 20, 22], 0, ())]
    twice = [([0, 0, 20, 20], 0, 0.9), ([0, 0, 20, 20], 0, 0.8)]
    assert outcome(report_on(truths, twice, "voc"), "0") == (0.5, 1, 1, 1)
    assert report_on(truths, twice, "voc07").mAP == pytest.approx(6 / 11)
    assert report_on(truths, twice).stats["AP50"] == 1


def test_difficult_truths_count_under_coco_alone():
    truths = [([0, 0, 9, 9], 0, ["difficult"]), ([50, 50, 59, 59], 0, ())]
    found = [([0, 0, 9, 9], 0, 0.9), ([0, 0, 9, 9], 0, 0.8), ([50, 50, 59, 59], 0, 0.7)]
    assert outcome(report_on(truths, found, "voc"), "0") == (1, 1, 0, 0)
    assert [report_on(truths, found).per_class["0"][key] for key in ("tp", "fp")] == [2, 1]


def test_curves_best_f1_confusions_and_diagnosis():
    a, b, c, d, e = ([x, 0, x + 10, 10] for x in range(0, 100, 20))
    truths = [(a, 0, ()), (b, 0, ()), (c, 1, ()), (d, 1, ()), (e, 1, ["iscrowd"])]
    found = [(a, 0, 0.9), (c, 0, 0.8), (b, 0, 0.7), (a, 1, 0.7), ([60, 0, 70, 2], 1, 0.1)]
    report = report_on(truths, found, names=["x", "y"], diagnose=True)
    curve = report.curves["x"]
    assert np.allclose(curve, [[0.9, 0.7], [1, 2 / 3], [0.5, 1]])
    assert report.best_f1 == {"score_threshold": 0.7, "f1": 0.5, "precision": 0.5, "recall": 0.5}
    assert report.confusion_matrix().tolist() == [[2, 0, 0], [1, 0, 1], [0, 1, 0]]
    assert {"truth": "y", "detection": None, "count": 1} in report.to_dict()["confusions"]
    assert report.diagnosis == {
        "pairs": 4,
        "mean_iou": pytest.approx(3.2 / 5),
        "class_accuracy": 0.75,
        "localization": {"tp": 3, "fp": 2, "fn": 1},
        "recognition": {"tp": 3, "fp": 2, "fn": 1},
        "joint": {"tp": 2, "fp": 3, "fn": 2},
    }


@pytest.mark.parametrize("protocol", ["coco", "voc"])
def test_best_f1_is_the_best_of_all_score_thresholds(protocol, tmp_path):
    truth, results = random_coco(3)
    files = write(tmp_path / "t.json", truth), write(tmp_path / "d.json", results)

    def f1(least):
        rows = evaluate(*files, protocol, min_score=least).per_class.values()
        tp, fp, fn = (sum(row[key] for row in rows) for key in ("tp", "fp", "fn"))
        return 2 * tp / (2 * tp + fp + fn)

    best = evaluate(*files, protocol).best_f1
    assert best["f1"] == f1(best["score_threshold"]) == max(f1(i / 16) for i in range(16))


@pytest.mark.parametrize(
    "options",
    [
        {"protocol": "lvis"},
        {"fmt": "yolo"},
        {"max_detections": 0},
        {"max_detections": 1.5},
        *({"iou_thresholds": t} for t in (0, 50, [], float("nan"), np.linspace(0.1, 1, 65))),
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        Evaluator(**options)
