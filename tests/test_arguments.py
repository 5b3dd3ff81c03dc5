"""What the public functions make of arguments that never reach a kernel."""

import pytest
import torch

import boxops
from tests.backends import assert_same

BOXES = torch.tensor([[0.0, 0, 2, 2], [1, 1, 3, 3]])
CALLS = [
    (boxops.box_area, {"boxes": BOXES}, {}),
    (boxops.box_convert, {"boxes": BOXES}, {"in_fmt": "xyxy", "out_fmt": "xywh"}),
    (boxops.box_iou, {"boxes1": BOXES, "boxes2": BOXES}, {}),
    (boxops.generalized_box_iou_loss, {"boxes1": BOXES, "boxes2": BOXES}, {}),
    (boxops.encode_boxes, {"boxes": BOXES, "anchors": BOXES}, {}),
    (boxops.decode_boxes, {"deltas": BOXES, "anchors": BOXES}, {}),
    (
        boxops.match_anchors,
        {"truths": BOXES, "anchors": BOXES},
        {"high_threshold": 0.5, "low_threshold": 0.5},
    ),
    (
        boxops.multiclass_nms,
        {"boxes": BOXES[None], "scores": BOXES[None]},
        {"score_threshold": 0.5, "iou_threshold": 0.5},
    ),
    (boxops.soft_nms, {"boxes": BOXES, "scores": BOXES[:, 0]}, {}),
    (boxops.merge_boxes, {"boxes": BOXES, "scores": BOXES[:, 0]}, {"iou_threshold": 0.5}),
]


FIXED_SHAPES = CALLS[2:-2]
CALLS += [
    (boxops.nms, {"boxes": BOXES, "scores": BOXES[:, 0]}, {"iou_threshold": 0.5}),
    (
        boxops.batched_nms,
        {"boxes": BOXES, "scores": BOXES[:, 0], "idxs": torch.arange(2)},
        {"iou_threshold": 0.5},
    ),
    (boxops.match_boxes, {"detections": BOXES, "truths": BOXES}, {}),
]


@pytest.mark.parametrize("function, tensors, options", CALLS)
def test_what_is_no_tensor_gets_a_short_error(function, tensors, options):
    for name, tensor in tensors.items():
        for value in (tensor.tolist(), tensor.numpy()):
            message = (
                rf"^{name} must be a tensor, got {type(value).__name__}\. .* use boxops_numpy$"
            )
            with pytest.raises(TypeError, match=message):
                function(**tensors | {name: value}, **options)
        with pytest.raises(TypeError, match=f"{name} must be a tensor, got None"):
            function(**tensors | {name: None}, **options)


@pytest.mark.parametrize(
    "function, tensors, options", [c for c in CALLS if c[0] != boxops.multiclass_nms]
)
def test_a_flat_empty_tensor_is_no_boxes(function, tensors, options):
    flat = {name: torch.tensor([], requires_grad=True) for name in tensors}
    results = function(**flat, **options)
    assert_same(results, function(**{name: x[:0] for name, x in tensors.items()}, **options))
    if torch.is_tensor(results) and results.requires_grad:
        results.sum().backward()
        assert next(iter(flat.values())).grad.shape == (0,)


@pytest.mark.parametrize("function, tensors, options", FIXED_SHAPES)
def test_a_meta_tensor_among_real_ones_is_refused(function, tensors, options):
    for name, tensor in tensors.items():
        with pytest.raises(ValueError, match=f"{name} .*must be on one device"):
            function(**tensors | {name: tensor.to("meta")}, **options)


def test_a_lone_meta_box_is_refused():
    boxes = BOXES.to("meta")
    with pytest.raises(ValueError, match=r"boxes2 must have at least 2 dimensions, got \[4\]"):
        boxops.box_iou(boxes, boxes[0])
