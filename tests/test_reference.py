"""The oracle against a second opinion. Its worked values are in ops/test_values.py."""

import pytest
import torch
from torchvision import ops as vision

from boxops import reference
from tests import generators as make
from tests.backends import assert_same


@pytest.mark.parametrize("fmt", make.FORMATS)
def test_torchvision_agrees_on_ordinary_boxes(fmt):
    rng = make.seeded(0)
    boxes = make.boxes(rng, 300, dtype=torch.float64, fmt=fmt)
    scores, labels = make.scores(rng, 300, dtype=torch.float64), make.labels(rng, 300)
    corners = vision.box_convert(boxes, fmt, "xyxy")
    assert_same(reference.box_iou(boxes, boxes, fmt), vision.box_iou(corners, corners))
    assert_same(reference.nms(boxes, scores, 0.5, 30, fmt), vision.nms(corners, scores, 0.5)[:30])
    assert_same(
        reference.batched_nms(boxes, scores, labels, 0.5, fmt=fmt),
        vision.batched_nms(corners + 1000, scores, labels, 0.5),
    )


@pytest.mark.parametrize("fmt", make.FORMATS)
def test_gradients_match_finite_differences(fmt):
    boxes = make.boxes(make.seeded(1), 9, dtype=torch.float64, fmt=fmt).requires_grad_()
    assert torch.autograd.gradcheck(lambda b: reference.box_iou(b[:4], b[4:], fmt), boxes)


def test_empty_and_inverted_boxes_get_zero_gradients():
    boxes = torch.tensor([[5.0, 5, 5, 5], [9, 9, 0, 0], [9, 0, 0, 9], [0, 0, 9, 9]])
    reference.box_iou(boxes.requires_grad_(), boxes[:3]).sum().backward()
    assert torch.equal(boxes.grad, torch.zeros(4, 4))


@pytest.mark.parametrize(
    "wrong", [[0.0, 1 + 2**-23, torch.nan], [-0.0, 1, torch.nan], [0.0, 1, 1], [0.0, 1]], ids=str
)
def test_the_comparison_sees_every_difference(wrong):
    with pytest.raises(AssertionError):
        assert_same(torch.tensor(wrong), torch.tensor([0.0, 1, torch.nan]))
