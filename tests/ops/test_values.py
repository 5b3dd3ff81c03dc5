"""Answers worked out by hand. They hold for the oracle as for each back end."""

import math

import pytest
import torch
from torch import tensor

from boxops import reference
from tests import generators as make
from tests.backends import BACKENDS, Backend, as_parameters, assert_same

NAN, INF = math.nan, math.inf

pytestmark = pytest.mark.parametrize(
    "backend", as_parameters([Backend("oracle", reference), *BACKENDS])
)


def floats(values):
    return tensor(values, dtype=torch.float32)


def falling(count):
    return torch.linspace(0.9, 0.1, count)


@pytest.mark.parametrize(
    "first, second, iou",
    [
        ([20, 30, 40, 50], [30, 40, 50, 60], 1 / 7),
        ([20, 30, 40, 50], [15, 25, 35, 45], 9 / 23),
        ([5, 5, 5, 5], [5, 5, 5, 5], 0),
        ([0, 0, 1, 1], [1, 0, 2, 1], 0),
        ([0, 0, 1, 1], [2, 2, 3, 3], 0),
        ([9, 9, 0, 0], [9, 9, 0, 0], 0),
        ([9, 0, 0, 9], [0, 0, 3, 3], 0),
        ([0, 0, 1e-30, 1e-30], [0, 0, 1e-30, 1e-30], 0),
        ([0, 0, 1, NAN], [5, 5, 6, 6], NAN),
        ([0, 0, INF, INF], [1, 1, 2, 2], 0),
        ([0, 0, INF, 0], [0, 0, INF, 0], 0),
        ([INF, 0, INF, 1], [INF, 0, INF, 1], 0),
        ([0, 0, INF, INF], [0, 0, INF, INF], NAN),
        ([0, 0, 1e30, 1e30], [0, 0, 1e30, 1e30], NAN),
    ],
)
def test_iou(backend, first, second, iou):
    assert_same(backend.run("box_iou", floats([first]), floats([second])), floats([[iou]]))
    assert_same(backend.run("box_iou", floats([second]), floats([first])), floats([[iou]]))


@pytest.mark.parametrize(
    "first, second, overlaps",
    [
        # In the order of make.METRICS. In the first, v is 0.16783 and alpha 0.18285.
        ([0, 0, 4, 2], [3, 0, 4, 2], [1 / 4, 1, 1 / 4, 1 / 4, 11 / 80, 0.106813]),
        ([0, 0, 1, 1], [2, 2, 3, 3], [0, 0, 0, -7 / 9, -4 / 9, -4 / 9]),
        ([5, 5, 5, 5], [5, 5, 5, 5], [0] * 6),
        ([0, 0, 1, NAN], [5, 5, 6, 6], [NAN] * 6),
    ],
)
def test_metrics(backend, first, second, overlaps):
    pair = floats([first]), floats([second])
    got = [backend.run("box_iou", *pair, "xyxy", metric, False, 0.0) for metric in make.METRICS]
    assert torch.cat(got).flatten().tolist() == pytest.approx(overlaps, abs=1e-6, nan_ok=True)


def test_a_rotated_sliver_covers_next_to_nothing(backend):
    boxes = floats([[130, 400, 1e-5, 2000, 45], [150, 430, 300, 310, 10]])
    iou = backend.run("box_iou", boxes, boxes, "cxcywhr")
    assert 0 < iou[0, 1] < 1e-6 and 0 < iou[1, 0] < 1e-6


def test_angles_are_counter_clockwise_degrees(backend):
    upwards, above = floats([[0, 0, 4, 1, 90]]), floats([[0, -4, 1, 2, 0]])
    assert backend.run("box_iou", upwards, above, "xywhr").item() == pytest.approx(0.5)
    square, diamond = floats([[0, 0, 2, 2, 0]]), floats([[0, 0, 2, 2, 45]])
    assert backend.run("box_iou", square, diamond, "cxcywhr").item() == pytest.approx(0.5**0.5)


@pytest.mark.parametrize(
    "options, kept, scores",
    [
        ({}, [0, 2, 1], [0.9, 0.5, 0.8 * math.exp(-0.5)]),
        ({"sigma": 1.0}, [0, 1, 2], [0.9, 0.8 * math.exp(-0.25), 0.5]),
        ({"method": "linear"}, [0, 2, 1], [0.9, 0.5, 0.4]),
        ({"method": "linear", "iou_threshold": 0.5}, [0, 1, 2], [0.9, 0.8, 0.5]),
        ({"method": "linear", "score_threshold": 0.4}, [0, 2], [0.9, 0.5]),
    ],
    ids=str,
)
def test_soft_nms(backend, options, kept, scores):
    boxes = floats([[0, 0, 10, 10], [0, 0, 10, 5], [20, 20, 30, 30], [40, 40, 50, 50]])
    got = backend.run("soft_nms", boxes, tensor([0.9, 0.8, 0.5, NAN]), **options)
    assert (got[0].tolist(), got[1].tolist()) == (kept, pytest.approx(scores))


def test_match_anchors(backend):
    truths = floats([[90, 90, 99, 99], [0, 0, 10, 10], [20, 0, 30, 10]])
    anchors = floats([[0, 0, 10, 8], [0, 0, 10, 5], [20, 0, 30, 1], [50, 50, 60, 60]])
    for lenient, matches in ((False, [1, -2, -1, -1]), (True, [1, -2, 2, -1])):
        got = backend.run("match_anchors", truths, anchors, 0.7, 0.3, lenient)
        assert_same(got, (tensor(matches), floats([0.8, 0.5, 0.1, 0])))
    got = backend.run("match_anchors", truths[:0], anchors, 0.0, 0.0, True)
    assert_same(got, (tensor([-1] * 4), torch.zeros(4)))


def test_iou_in_other_formats(backend):
    for fmt, rows in (
        ("xywh", [[20, 30, 20, 20], [30, 40, 20, 20]]),
        ("cxcywh", [[30, 40, 20, 20], [40, 50, 20, 20]]),
    ):
        iou = backend.run("box_iou", floats(rows), floats(rows), fmt)
        assert_same(iou, floats([[1, 1 / 7], [1 / 7, 1]]))


def test_uint8_does_not_wrap(backend):
    boxes = tensor([[0, 0, 10, 10], [200, 200, 250, 250]], dtype=torch.uint8)
    assert_same(backend.run("box_iou", boxes, boxes), torch.eye(2))
    assert_same(backend.run("box_iou", boxes, boxes, "xywh"), torch.eye(2))


def test_integers_compute_in_float64(backend):
    boxes = tensor([[0, 0, 2, 2], [1, 0, 3, 2]]) + 2**40
    assert_same(backend.run("box_iou", boxes, boxes), floats([[1, 1 / 3], [1 / 3, 1]]))


def test_float16_does_not_overflow(backend):
    boxes = tensor([[0, 0, 300, 300]] * 2, dtype=torch.float16)
    assert backend.run("nms", boxes, falling(2), 0.5).tolist() == [0]
    assert_same(backend.run("box_iou", boxes, boxes), torch.ones(2, 2))


@pytest.mark.parametrize(
    "boxes, threshold, kept",
    [
        ([[20, 30, 40, 50], [22, 32, 42, 52], [100, 100, 120, 130]], 0.5, [0, 2]),
        ([[0, 0, 10, 10], [0, 0, 10, 3]], 0.3, [0, 1]),
        ([[0, 0, 10, 10], [0, 0, 10, 3]], 0.3 - 1e-12, [0, 1]),
        ([[0, 0, 10, 10], [0, 0, 10, 3]], 0.2999999, [0]),
        ([[0, 0, 10, 10], [3, 0, 13, 10], [6, 0, 16, 10]], 0.5, [0, 2]),
        ([[0, 0, 10, 10], [10, 0, 20, 10], [9, 9, 10, 10]], 0.0, [0, 1]),
        ([[0, 0, 10, 10], [0, 0, 10, 10]], 1.0, [0, 1]),
        ([[0, 0, 10, NAN], [0, 0, 10, 10], [0, 0, 10, NAN]], 0.0, [0, 1, 2]),
        ([[9, 9, 0, 0], [9, 9, 0, 0], [0, 0, 9, 9]], 0.0, [0, 1, 2]),
    ],
)
def test_nms(backend, boxes, threshold, kept):
    assert backend.run("nms", floats(boxes), falling(len(boxes)), threshold).tolist() == kept


def test_a_nan_score_loses(backend):
    boxes = floats([[0, 0, 9, 9]] * 2)
    assert backend.run("nms", boxes, tensor([0.9, NAN]), 0.5).tolist() == [0]
    assert backend.run("nms", boxes, tensor([NAN, -INF]), 0.5).tolist() == [1]


@pytest.mark.parametrize("dtype", make.FLOATS, ids=str)
def test_order(backend, dtype):
    scores = tensor([-NAN, -0.0, 0.0, -INF, INF, NAN, -0.0, 1, -1, 1], dtype=dtype)
    kept = backend.run("nms", torch.zeros(10, 4), scores, 0.5)
    assert kept.tolist() == [4, 7, 9, 1, 2, 6, 8, 3, 0, 5]


def test_labels_never_shift_coordinates(backend):
    boxes = floats([[-100, -100, 10, 10], [-111, -111, -1, -1]])
    assert backend.run("batched_nms", boxes, falling(2), tensor([0, 1]), 0.5).tolist() == [0, 1]
    boxes = floats([[0, 0, 4000, 4000], [10.2, 10.2, 11.9, 11.9], [10.6, 10.2, 12.3, 11.9]])
    labels = tensor([0, 9000, 9000])
    assert backend.run("batched_nms", boxes, falling(3), labels, 0.5).tolist() == [0, 1]


def test_ties_keep_their_order(backend):
    rng = make.seeded(0)
    boxes, labels = make.boxes(rng, 2000, layout="disjoint"), make.labels(rng, 2000)
    kept = backend.run("batched_nms", boxes, torch.ones(2000), labels, 0.5)
    assert kept.tolist() == list(range(2000))


@pytest.mark.parametrize(
    "options, detections",
    [
        ({}, [(0, 0), (1, 1), (2, 1)]),
        ({"class_agnostic": True}, [(0, 0), (2, 1)]),
        ({"multi_label": True}, [(0, 0), (0, 1), (2, 1)]),
        ({"multi_label": True, "class_agnostic": True}, [(0, 0), (2, 1)]),
        ({"multi_label": True, "max_candidates": 3}, [(0, 0), (0, 1)]),
        ({"max_candidates": 0}, []),
    ],
    ids=str,
)
def test_multiclass_nms(backend, options, detections):
    boxes = floats([[0, 0, 10, 10], [1, 0, 11, 10], [50, 50, 60, 60], [80, 80, 90, 90]])
    scores = tensor([[0.9, 0.9], [0.4, 0.9], [NAN, 0.5], [0.3, 0.1]])
    got = backend.run("multiclass_nms", boxes[None], scores[None], 0.3, 0.5, 4, **options)

    padding = 4 - len(detections)
    expected = (
        floats([[boxes[box].tolist() for box, _ in detections] + [[0] * 4] * padding]),
        floats([[scores[pair].item() for pair in detections] + [0] * padding]),
        tensor([[label for _, label in detections] + [-1] * padding]),
        tensor([[box for box, _ in detections] + [-1] * padding]),
        tensor([len(detections)]),
    )
    assert_same(got, expected)
