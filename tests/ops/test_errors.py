"""Each bad argument is refused with its name, what is accepted and what it was."""

import math
import re

import pytest
import torch
from torch import zeros

GOOD = {
    "box_iou": {"boxes1": zeros(2, 3, 4), "boxes2": zeros(2, 5, 4), "fmt": "xyxy"},
    "box_iou_loss": {"boxes1": zeros(2, 3, 4), "boxes2": zeros(2, 3, 4), "metric": "giou"},
    "box_iou_backward": {
        "gradient": zeros(2, 3, 5),
        "boxes1": zeros(2, 3, 4),
        "boxes2": zeros(2, 5, 4),
        **{"fmt": "xyxy", "metric": "iou", "aligned": False, "eps": 0.0},
        **{"loss": False, "by_second": False},
    },
    "linear_assignment": {"cost": zeros(2, 3)},
    "match_queries": {
        **{"logits": zeros(7, 2, 3, 5), "boxes": zeros(7, 2, 3, 4)},
        **{"truths": zeros(2, 6, 4), "labels": zeros(2, 6).long()},
    },
    "match_anchors": {
        "truths": zeros(2, 4),
        "anchors": zeros(3, 4),
        "high_threshold": 0.5,
        "low_threshold": 0.5,
    },
    "match_task_aligned": {
        **{"scores": zeros(2, 3, 5), "boxes": zeros(2, 3, 4), "points": zeros(3, 2)},
        **{"truths": zeros(2, 6, 4), "labels": zeros(2, 6).long(), "topk": 2},
    },
    "soft_nms": {"boxes": zeros(3, 4), "scores": zeros(3), "iou_threshold": 0.5, "sigma": 0.5},
    "merge_boxes": {"boxes": zeros(3, 4), "scores": zeros(3), "iou_threshold": 0.5},
    "nms": {"boxes": zeros(3, 4), "scores": zeros(3), "iou_threshold": 0.5},
    "batched_nms": {
        "boxes": zeros(3, 4),
        "scores": zeros(3),
        "idxs": zeros(3).long(),
        "iou_threshold": 0.5,
    },
    "multiclass_nms": {
        "boxes": zeros(2, 3, 4),
        "scores": zeros(2, 3, 5),
        "score_threshold": 0.1,
        "iou_threshold": 0.5,
    },
}
NMS = ("nms", "batched_nms")
ALL_NMS = (*NMS, "multiclass_nms", "soft_nms")
PAIRS = ("box_iou", "box_iou_loss", "box_iou_backward")
NOT_FRACTIONS = [-0.1, -1e-300, 1 + 2**-52, 50, math.inf, math.nan]


def call(backend, op, **changes):
    arguments = GOOD[op] | changes
    tensors = [arguments.pop(name) for name, good in GOOD[op].items() if torch.is_tensor(good)]
    return backend.run(op, *tensors, **arguments)


def refused(name, accepted, got):
    pattern = f"{name} must .*{re.escape(accepted)}.*, got .*{re.escape(str(got))}"
    return pytest.raises(ValueError, match=pattern)


@pytest.mark.parametrize(
    "ops, name, accepted, shapes",
    [
        (PAIRS, "boxes1", "[..., N, 4]", [[], [4], [3, 5], [0, 3], [1] * 10 + [4]]),
        (["box_iou"], "boxes2", "[..., M, 4]", [[], [4], [4, 3], [2, 5, 0]]),
        (["box_iou"], "boxes2", "broadcast", [[3, 5, 4], [0, 5, 4], [2, 3, 5, 4]]),
        (["box_iou_loss"], "boxes2", "aligned", [[2, 2, 4], [0, 4], [4, 4]]),
        (["box_iou_backward"], "gradient", "[2, 3, 5]", [[], [3, 5], [2, 5, 3], [1, 2, 3, 5]]),
        (["linear_assignment"], "cost", "[..., N, M]", [[], [0], [3], [1] * 11]),
        (["match_queries"], "logits", "[..., B, Q, C]", [[], [3, 5], [1] * 11]),
        (["match_queries"], "boxes", "[7, 2, 3, 4]", [[0], [2, 3, 4], [1, 2, 3, 4], [7, 2, 3, 5]]),
        (["match_queries"], "truths", "[B, G, 4]", [[0], [6, 4], [1, 6, 4], [2, 6, 5]]),
        (["match_queries"], "labels", "[2, 6]", [[], [6], [2, 5], [1, 6], [2, 6, 1]]),
        (["match_anchors"], "truths", "[N, 4]", [[], [4], [2, 5], [1, 2, 4]]),
        (["match_anchors"], "anchors", "[A, 4]", [[], [4], [3, 5], [1, 3, 4]]),
        (["match_task_aligned"], "scores", "[B, A, C]", [[], [2, 3], [2, 3, 5, 1]]),
        (["match_task_aligned"], "boxes", "[2, 3, 4]", [[0], [3, 4], [1, 3, 4], [2, 3, 5]]),
        (["match_task_aligned"], "points", "[3, 2]", [[], [2, 3], [3, 4], [2, 3, 2]]),
        (["match_task_aligned"], "truths", "[B, G, 4]", [[0], [6, 4], [1, 6, 4], [2, 6, 5]]),
        (["match_task_aligned"], "labels", "[2, 6]", [[], [6], [2, 5], [1, 6], [2, 6, 1]]),
        (
            [*NMS, "soft_nms", "merge_boxes"],
            "boxes",
            "[N, 4]",
            [[], [4], [3, 5], [4, 3], [1, 3, 4]],
        ),
        ([*NMS, "soft_nms", "merge_boxes"], "scores", "[3]", [[], [0], [2], [4], [3, 1], [1, 3]]),
        (["batched_nms"], "idxs", "[3]", [[], [0], [2], [4], [3, 1]]),
        (["multiclass_nms"], "boxes", "[B, N, C, 4]", [[], [3, 4], [2, 3, 5], [2, 3, 5, 1, 4]]),
        (
            ["multiclass_nms"],
            "scores",
            "[B, N, C]",
            [[], [2, 3], [1, 3, 5], [2, 5, 3], [2, 3, 5, 1]],
        ),
    ],
)
def test_shapes(backend, ops, name, accepted, shapes):
    for op in (op for op in ops if op in backend.names):
        for shape in shapes:
            with refused(name, accepted, shape):
                call(backend, op, **{name: GOOD[op][name].new_zeros(shape)})


def test_boxes_and_scores_with_different_classes(backend):
    with refused("scores", "[2, 3, 6, 4]", [2, 3, 5]):
        call(backend, "multiclass_nms", boxes=zeros(2, 3, 6, 4))


@pytest.mark.parametrize("op", GOOD)
def test_dtypes(torch_backend, op):
    never = {torch.bool: "Bool", torch.complex64: "ComplexFloat", torch.float8_e5m2: "Float8_e5m2"}
    also = {"scores": {torch.int64: "Long"}, "idxs": {torch.float32: "Float"}}
    also["gradient"] = also["cost"] = also["logits"] = also["scores"]
    also["labels"] = also["idxs"]
    for name, good in GOOD[op].items():
        if torch.is_tensor(good):
            for dtype, spelled in (never | also.get(name, {})).items():
                with refused(name, "integer" if name in ("idxs", "labels") else "float32", spelled):
                    call(torch_backend, op, **{name: good.to(dtype)})


@pytest.mark.parametrize(
    "ops, name, accepted, values",
    [
        (["box_iou", *NMS], "fmt", "'xywhr' or 'xyxyxyxy'", ["", "XYXY", "xyxy ", "yxyx"]),
        (["multiclass_nms"], "fmt", "'xywhr' or 'xyxyxyxy'", ["", "yxyx"]),
        (["multiclass_nms"], "metric", "'iou', 'ios' or 'diou'", ["", "iof", "probiou"]),
        (["box_iou"], "metric", "'iof', 'giou', 'diou' or 'ciou'", ["", "IoU", "eiou"]),
        (["box_iou_loss"], "metric", "'giou', 'diou' or 'ciou'", ["", "iou"]),
        ([*NMS, "merge_boxes"], "metric", "'iou', 'ios' or 'diou'", ["", "iof", "giou", "ciou"]),
        (PAIRS, "eps", "finite and 0 or more", [-1e-300, math.inf, math.nan]),
        (["match_anchors"], "high_threshold", "[0, 1]", NOT_FRACTIONS),
        (["match_anchors"], "low_threshold", "[0, 1]", NOT_FRACTIONS),
        (["match_anchors"], "low_threshold", "at most high_threshold, 0.5", [0.6]),
        *(
            (["match_task_aligned"], name, "finite and 0 or more", [-1e-300, math.inf, math.nan])
            for name in ("alpha", "beta", "min_size")
        ),
        (["match_task_aligned"], "topk", "0 or more", [-1, -(2**63)]),
        (["match_task_aligned"], "final_topk", "0 or more", [-1, -(2**63)]),
        (["match_task_aligned"], "fmt", "'cxcywh' or 'cxcywhr'", ["", "xywhr", "xyxyxyxy"]),
        (["merge_boxes"], "method", "'enclose' or 'mean'", ["", "union"]),
        (["linear_assignment"], "max_cost", "a number or None", [math.nan]),
        *(
            (["match_queries"], f"{term}_weight", "finite", [math.inf, -math.inf, math.nan])
            for term in ("class", "l1", "giou")
        ),
        (["match_queries"], "class_cost", "'focal' or 'softmax'", ["", "sigmoid"]),
        (["match_queries"], "alpha", "[0, 1]", NOT_FRACTIONS),
        (["match_queries"], "gamma", "finite and 0 or more", [-1, math.inf, math.nan]),
        (["match_queries"], "fmt", "'xyxy', 'xywh' or 'cxcywh'", ["", "cxcywhr"]),
        (["soft_nms"], "sigma", "above 0", [0, -1, math.nan]),
        (["soft_nms"], "method", "'gaussian' or 'linear'", ["", "hard"]),
        ([*ALL_NMS, "merge_boxes"], "iou_threshold", "[0, 1]", NOT_FRACTIONS),
        (ALL_NMS, "max_output", "0 or more", [-1, -(2**63)]),
        (["multiclass_nms"], "max_candidates", "0 or more", [-1, -(2**63)]),
        (["multiclass_nms", "soft_nms"], "score_threshold", "a number", [math.nan]),
    ],
)
def test_values(backend, ops, name, accepted, values):
    for op in (op for op in ops if op in backend.names):
        for value in values:
            with refused(name, accepted, value):
                call(backend, op, **{name: value})


@pytest.mark.parametrize("fmt, numbers", [("cxcywhr", 5), ("xywhr", 5), ("xyxyxyxy", 8)])
def test_rotated_boxes(backend, fmt, numbers):
    boxes = zeros(3, numbers)
    with refused("boxes2", f"[..., M, {numbers}]", [2, 5, 4]):
        call(backend, "box_iou", boxes1=boxes, fmt=fmt)
    for metric in ("giou", "diou", "ciou"):
        with refused("metric", "'iou', 'ios', 'iof' or 'probiou' for rotated boxes", metric):
            backend.run("box_iou", boxes, boxes, fmt, metric)
    if "box_iou_backward" in backend.names:
        with refused("metric", "'probiou' for rotated boxes", "giou"):
            call(backend, "box_iou_backward", boxes1=boxes, boxes2=boxes, fmt=fmt, metric="giou")
    with refused("metric", "for axis-aligned boxes", "probiou"):
        call(backend, "box_iou", metric="probiou")
    with refused("boxes", f"[B, N, {numbers}] or [B, N, C, {numbers}]", [2, 3, 4]):
        call(backend, "multiclass_nms", fmt=fmt)
    with refused("metric", "'probiou' for rotated boxes", "diou"):
        call(backend, "multiclass_nms", boxes=zeros(2, 3, numbers), fmt=fmt, metric="diou")
    for op in NMS:
        with refused("boxes", f"[N, {numbers}]", [3, 4]):
            call(backend, op, fmt=fmt)
        with refused("metric", "'iou', 'ios' or 'probiou' for rotated boxes", "diou"):
            call(backend, op, boxes=boxes, fmt=fmt, metric="diou")


def test_soft_nms_labels(torch_backend):
    for labels, accepted, got in ((zeros(3), "integer", "Float"), (zeros(2).long(), "[3]", [2])):
        with refused("idxs", accepted, got):
            torch_backend.run("soft_nms", zeros(3, 4), zeros(3), 0.3, 0.5, 0.0, "linear", labels)


@pytest.mark.parametrize("op", GOOD)
def test_python_types(torch_backend, op):
    for name in (name for name, good in GOOD[op].items() if not isinstance(good, bool)):
        with pytest.raises(RuntimeError, match=f"argument '{name}'.* 'list'"):
            getattr(torch_backend.ops, op)(**GOOD[op] | {name: [1]})


# With None for its only tensor, a call has no device, and never reaches a kernel.
@pytest.mark.parametrize("op", [op for op in GOOD if op != "linear_assignment"])
def test_none_for_a_tensor(torch_backend, op):
    good = {
        name: torch_backend.move(x) if torch.is_tensor(x) else x for name, x in GOOD[op].items()
    }
    for name in (name for name in good if torch.is_tensor(good[name])):
        with torch.inference_mode(), refused(name, "be a tensor", None):
            getattr(torch_backend.ops, op)(**good | {name: None})


def test_empty_inputs_are_checked_too(backend):
    with refused("iou_threshold", "[0, 1]", 2):
        backend.run("nms", zeros(0, 4), zeros(0), 2.0)
    with refused("scores", "[0]", [1]):
        backend.run("nms", zeros(0, 4), zeros(1), 0.5, 0)


def test_too_many_candidates(backend):
    one = backend.move(zeros(1))
    with refused("boxes", "at most 2147483647", 2**31):
        backend.ops.nms(one.expand(2**31, 4), one.expand(2**31), 0.5)
    with refused("boxes", "at most 2147483647", 2**31):
        backend.ops.soft_nms(one.expand(2**31, 4), one.expand(2**31))
    with refused("truths", "at most 2147483647", 2**31):
        backend.ops.match_anchors(one.expand(2**31, 4), one.expand(1, 4), 0.5, 0.5)
    with refused("scores", "at most 2147483647", 2**32):
        backend.ops.multiclass_nms(one.expand(1, 2**16, 4), one.expand(1, 2**16, 2**16), 0.1, 0.5)


def test_a_result_too_large_to_address(backend):
    boxes = backend.move(zeros(1)).expand(2**40, 4)
    with pytest.raises(RuntimeError, match="overflow"):
        backend.ops.box_iou(boxes, boxes)
    with pytest.raises(RuntimeError, match="overflow"):
        call(backend, "multiclass_nms", max_output=2**62)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("op", GOOD)
def test_cuda_and_cpu_tensors_do_not_mix(op):
    for name, good in GOOD[op].items():
        if torch.is_tensor(good) and op != "linear_assignment":  # which has one tensor
            with pytest.raises(
                ValueError, match=r"must be on the device of (boxes|truths|scores|logits).*cuda:0"
            ):
                getattr(torch.ops.boxops, op)(**GOOD[op] | {name: good.cuda()})
