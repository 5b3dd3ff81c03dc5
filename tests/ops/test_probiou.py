"""ProbIoU. The cases that it shares with the other rotated metrics are in test_rotated.py."""

import decimal
from decimal import Decimal
from functools import cache

import numpy as np
import pytest
import torch

from tests import generators as make
from tests import peers
from tests.backends import assert_same
from tests.ops.test_rotated import KINDS, assert_greedy, capture, hard_pairs, quadrilaterals


def exactly(first, second):
    """The definition for two cxcywhr boxes, with so many digits that slivers do not cancel."""

    def covariance(box):
        angle = np.radians(box[4] % 360)
        width, height, cos, sin = map(Decimal, (*box[2:4], np.cos(angle), -np.sin(angle)))
        turn = np.array([[cos, -sin], [sin, cos]])
        return turn @ np.diag([width**2 / 12, height**2 / 12]) @ turn.T

    def determinant(matrix):
        return matrix[0, 0] * matrix[1, 1] - matrix[0, 1] ** 2

    with decimal.localcontext(decimal.Context(prec=80)):
        a, b = covariance(first), covariance(second)
        s, (dx, dy) = a + b, (Decimal(first[i]) - Decimal(second[i]) for i in (0, 1))
        spread = (s[1, 1] * dx**2 - 2 * s[0, 1] * dx * dy + s[0, 0] * dy**2) / determinant(s)
        own = 4 * (determinant(a) * determinant(b)).sqrt()
        distance = spread / 4 + (determinant(s) / own).ln() / 2
        return float(1 - abs(1 - (-distance).exp()).sqrt())


@cache
def hard_answers(kind):
    return [exactly(*pair) for pair in zip(*hard_pairs(kind, 60), strict=True)]


@pytest.mark.parametrize("kind", KINDS)
def test_hard_pairs(backend, kind):
    for fmt in make.ROTATED:
        first, second = (make.in_rotated_format(side, fmt) for side in hard_pairs(kind, 60))
        got = backend.check_against_cpu("box_iou", first, second, fmt, "probiou", True)
        np.testing.assert_allclose(got, hard_answers(kind), rtol=0, atol=2e-7)
        assert_same(backend.run("box_iou", second, first, fmt, "probiou", True), got)
        assert_same(backend.run("box_iou", first, second, fmt, "probiou").diagonal(), got)
        assert (backend.run("box_iou", first, first, fmt, "probiou", True) == 1).all()


def test_any_quadrilateral_from_any_corner_in_either_direction(backend):
    boxes = quadrilaterals(20)
    expected = backend.check("box_iou", boxes, boxes, "xyxyxyxy", "probiou")
    for shift in range(4):
        turned = boxes.view(-1, 4, 2).roll(shift, 1).flip(1).flatten(1)
        got = backend.run("box_iou", turned, boxes, "xyxyxyxy", "probiou")
        torch.testing.assert_close(got, expected)


@pytest.mark.parametrize("exponent", [-400, -70, 90, 400])
def test_the_unit_does_not_matter(backend, exponent):
    rng = make.seeded(0)
    boxes, scores = make.rotated_boxes(rng, 100, dtype=torch.float64), make.scores(rng, 100)
    scaled = boxes * boxes.new_tensor([2.0**exponent] * 4 + [1])
    for call in (
        lambda some: backend.run("box_iou", some, some, "cxcywhr", "probiou"),
        lambda some: backend.run("nms", some, scores, 0.4, None, "cxcywhr", "probiou"),
    ):
        assert_same(call(scaled), call(boxes))


@pytest.mark.parametrize("dtype", make.EXPONENTS, ids=str)
def test_boxes_that_are_apart_suppress_at_any_threshold_below_their_overlap(backend, dtype):
    """A thin box and one that is far wider reach furthest for their bounds."""
    for gap in np.linspace(0, 50, 26):
        for width in (10, 1):
            pair = torch.tensor([[0, 0, 10, 7, 0], [gap, 0, width, 7, 0]], dtype=dtype)
            overlap = backend.run("box_iou", pair, pair, "cxcywhr", "probiou")[0, 1]
            assert overlap > 0 or gap > 30
            for threshold in (0.0, *make.with_neighbours(overlap)):
                kept = backend.run(
                    "nms", pair, torch.ones(2), threshold, None, "cxcywhr", "probiou"
                )
                assert (len(kept) == 1) == (overlap > threshold)


@pytest.mark.parametrize("layout", ["clusters", "all_sizes", "thin", "degenerate"])
def test_nms_agrees_with_box_iou_at_every_threshold(backend, layout):
    rng = make.seeded(1)
    with np.errstate(invalid="ignore"):
        boxes = make.rotated_boxes(rng, 300, layout=layout, dtype=torch.float64)
    boxes[::50, 2] *= 1e-12  # too thin for any bounds
    scores = make.scores(rng, 300)
    overlap = backend.check_against_cpu("box_iou", boxes, boxes, "cxcywhr", "probiou")
    for threshold in (0.0, 1e-15, 1e-9, 1e-3, 0.1, 0.7, 0.999):
        kept = backend.run("nms", boxes, scores, threshold, None, "cxcywhr", "probiou")
        assert_greedy(kept, overlap > threshold, scores.argsort(descending=True, stable=True))


def test_a_real_detector(backend, shared_data):
    for image in capture(shared_data):
        boxes, scores, labels = (column[: backend.max_boxes] for column in image)
        backend.check("batched_nms", boxes, scores, labels, 0.5, 20, "cxcywhr", "probiou")
        kept = backend.check_against_cpu("nms", boxes, scores, 0.5, None, "cxcywhr", "probiou")
        assert_same(backend.check("nms", boxes, scores, 0.5, 100, "cxcywhr", "probiou"), kept[:100])


@pytest.mark.slow
def test_ultralytics_agrees(shared_data):
    peers.require("ultralytics")
    from ultralytics.utils import metrics

    boxes = capture(shared_data)[1][0].double()
    clockwise = torch.cat((boxes[:, :4], -boxes[:, 4:].deg2rad()), 1)
    ours = torch.ops.boxops.box_iou(boxes, boxes, "cxcywhr", "probiou")
    torch.testing.assert_close(ours, metrics.batch_probiou(clockwise, clockwise), rtol=0, atol=1e-3)
