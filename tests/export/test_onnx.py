"""ONNX Runtime must give the kernels' answers."""

import sys
from itertools import product

import pytest
import torch
from torch.export import Dim

import boxops
from tests import generators as generate
from tests.export.onnx_runtime import export, runner

ANY = Dim.DYNAMIC
COUNTS = (0, 1, 2, 37, 600)
LAYOUTS = ("degenerate", "lattice")  # inverted, NaN and negative; IoUs that equal a threshold


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, *inputs):
        return self.function(*inputs)


def assert_exports(function, cases, dynamic=None, **options):
    """Exports with the last case as the example."""
    model = export(Calls(function), cases[-1], dynamic_shapes=dynamic and (dynamic,), **options)
    run = runner(model)
    for inputs in cases:
        expected = list(function(*inputs))
        torch.testing.assert_close(run(*inputs), expected, rtol=0, atol=0, equal_nan=True)


@pytest.fixture
def rng():
    return generate.seeded(0)


def test_nms_and_batched_nms(rng):
    def calls(boxes, scores, labels):
        near_ties = scores.double() + labels % 3 * 2.0**-40
        return (
            boxops.nms(boxes, scores, 0.3),
            boxops.nms(boxes, near_ties, 0.0, fmt="cxcywh"),
            boxops.nms(boxes, scores, 0.5, 5, "xywh"),
            boxops.nms(boxes, scores, 1.0, 0),
            boxops.batched_nms(boxes, scores, labels, 0.5),
            boxops.batched_nms(boxes, scores, labels.to(torch.uint8), 0.25, 20, "cxcywh"),
        )

    cases = [
        (
            generate.boxes(rng, count, layout=layout),
            generate.scores(rng, count, kind=kind),
            generate.labels(rng, count, grouping),
        )
        for count, layout, kind, grouping in product(
            COUNTS, LAYOUTS, generate.SCORES, generate.LABELS
        )
    ]
    planted = generate.planted_pairs(rng, 300, 0.3)
    cases.append((planted, generate.scores(rng, 600), generate.labels(rng, 600)))
    assert_exports(calls, cases, ({0: ANY},) * 3)


def test_multiclass_nms(rng):
    def calls(boxes, per_class, scores):
        return (
            *boxops.multiclass_nms(boxes, scores, 0.5, 0.5),
            *boxops.multiclass_nms(boxes, scores, -torch.inf, 0.3, 9, True, True, fmt="xywh"),
            *boxops.multiclass_nms(per_class, scores.double(), -0.1, 0.25, 50, True, False, 60),
            *boxops.multiclass_nms(per_class, scores, 0.0, 0.0, 4, False, True, 3, "cxcywh"),
        )

    shapes = [(0, 5, 3), (1, 9, 1), (2, 4, 0), *((3, count, 5) for count in COUNTS)]
    cases = [
        (
            generate.boxes(rng, *shape[:2], layout=layout),
            generate.boxes(rng, *shape, layout=layout),
            generate.scores(rng, *shape, kind=kind),
        )
        for shape, layout, kind in product(shapes, LAYOUTS, ("random", "special", "tied"))
    ]
    cases[-1][2][1] = torch.nan  # an image without candidates, between two others
    every = {0: ANY, 1: ANY, 2: ANY}
    assert_exports(calls, cases, ({0: ANY, 1: ANY}, every, every))


def test_box_iou(rng):
    def calls(first, second, integers):
        return (
            boxops.box_iou(first, second),
            boxops.box_iou(second, first, "xywh"),
            boxops.box_iou(first.double(), second, "cxcywh"),
            boxops.box_iou(integers, integers),
            boxops.box_iou(first, second, metric="ios"),
            boxops.box_iou(first, second, metric="iof"),
            boxops.generalized_box_iou(first, second),
            boxops.distance_box_iou(first / 2**16, second / 2**16, eps=1e-9),
            boxops.box_iou(first, first[:1].flip(1), metric="diou", aligned=True),
            boxops.box_iou(second, integers, metric="giou", aligned=True),
        )

    cases = [
        (
            generate.boxes(rng, 2, n, layout=layout),
            generate.boxes(rng, m, layout=layout),
            generate.boxes(rng, m, layout="lattice", dtype=torch.uint8),
        )
        for (n, m), layout in product(((0, 3), (3, 0), (1, 1), (200, 300)), LAYOUTS)
    ]
    assert_exports(calls, cases, ({1: ANY}, {0: ANY}, {0: ANY}))


def test_half_precision_with_fixed_shapes_at_the_oldest_opset(rng):
    def calls(boxes, scores):
        return (
            boxops.box_iou(boxes, boxes),
            boxops.nms(boxes[0], scores[0, :, 0], 0.5),
            *boxops.multiclass_nms(boxes, scores, 0.3, 0.5, 20),
            *boxops.multiclass_nms(boxes, scores, 0.3, 0.5, 0),
        )

    cases = [
        (
            10 * generate.boxes(rng, 1, 40, layout=layout, dtype=torch.float16),
            generate.scores(rng, 1, 40, 3, dtype=torch.float16),
        )
        for layout in LAYOUTS
    ]
    assert_exports(calls, cases, opset_version=18)


def test_uneven_groups_need_no_padded_table():
    """A table of labels by boxes would take 160 GB here."""
    count = 200_000
    labels = torch.arange(count).clamp(min=count // 2)
    inputs = (torch.tensor([0.0, 0, 9, 9]).repeat(count, 1), torch.rand(count), labels)
    assert_exports(lambda *tensors: [boxops.batched_nms(*tensors, 0.5)], [inputs])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b, s: boxops.nms(b.double(), s, 0.5), "boxes must have dtype .* got float64"),
        (lambda b, s: boxops.batched_nms(b.int(), s, s.long(), 0.5), "boxes must .* got int32"),
        (lambda b, s: boxops.batched_nms(b, s, s, 0.5), "idxs must have an integer dtype"),
        (lambda b, s: boxops.nms(b, s, 1.5), r"iou_threshold must be in \[0, 1\]"),
        (lambda b, s: boxops.nms(b, s, 0.5, metric="ios"), "metric must be 'iou' .* got 'ios'"),
        (lambda b, s: boxops.complete_box_iou(b, b), "metric must be .* got 'ciou'"),
        (lambda b, s: boxops.nms(b.repeat(1, 2), s, 0.5, fmt="xyxyxyxy"), "fmt must .* 'xyxyxyxy'"),
        (lambda b, s: boxops.soft_nms(b, s), "No ONNX function found for .*boxops.soft_nms"),
    ],
)
def test_refusals_name_the_argument(call, message):
    with pytest.raises(torch.onnx.OnnxExporterError, match=message):
        export(Calls(call), (torch.rand(5, 4), torch.rand(5)))


def test_missing_onnxscript_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ImportError, match=r"boxops\[onnx\]"):
        boxops.onnx.translation_table()
