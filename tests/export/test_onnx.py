"""ONNX Runtime and OpenVINO must give the kernels' answers."""

import sys
from itertools import product

import numpy as np
import pytest
import torch
from onnx import numpy_helper
from torch.export import Dim

import boxops
from tests import generators as generate
from tests.export.runtimes import RUNTIMES, export, runner

pytestmark = pytest.mark.slow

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


def assert_runs(model, runtime, function, cases, reorder=list):
    run = runner(model, runtime)
    for inputs in cases:
        expected = list(function(*inputs))
        torch.testing.assert_close(reorder(run(*inputs)), expected, rtol=0, atol=0, equal_nan=True)


def assert_exports(function, cases, dynamic=None, **options):
    """Exports with the last case as the example."""
    model = export(Calls(function), cases[-1], dynamic_shapes=dynamic and (dynamic,), **options)
    assert_runs(model, "onnxruntime", function, cases)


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


def with_ties_in_order(outputs):
    """The fields of several `Detections`, in which equal scores go by box and then by class."""
    ordered = []
    for start in range(0, len(outputs), 5):
        boxes, scores, labels, indices, counts = outputs[start : start + 5]
        tiers = (scores != scores.roll(1, 1)).cumsum(1)
        order = torch.from_numpy(np.lexsort((labels, indices, tiers, labels < 0)))
        ordered.append(boxes.take_along_dim(order[..., None], 1))
        ordered += [field.gather(1, order) for field in (scores, labels, indices)] + [counts]
    return ordered


def without_denormals(values):
    """OpenVINO reads them as 0."""
    return values.masked_fill(values.abs() < 1e-37, 0)


def test_nms_and_batched_nms_in_openvino(rng):
    def calls(boxes, scores, labels):
        return (
            *(boxops.nms(boxes, scores, threshold) for threshold in (0.3, 0.5, 1.0)),
            boxops.nms(boxes.round(), scores, 0.0, 25, "xywh"),
            boxops.batched_nms(boxes, scores, labels, 0.5),
            boxops.batched_nms(boxes, scores, labels, 0.25, 20, "cxcywh"),
        )

    cases = [
        (
            generate.boxes(rng, count, layout=layout),
            without_denormals(generate.scores(rng, count, kind=kind)),
            generate.labels(rng, count, grouping),
        )
        for count, layout, kind, grouping in product(
            COUNTS, LAYOUTS, ("tied", "special", "bunched"), ("many", "lopsided")
        )
    ]
    planted = generate.planted_pairs(rng, 300, 0.3)
    cases.append((planted, generate.scores(rng, 600), generate.labels(rng, 600)))
    model = export(Calls(calls), cases[-1], dynamic_shapes=(({0: ANY},) * 3,))
    assert_runs(model, "openvino", calls, cases)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_ties_among_more_scores_than_one_sort_key_holds(runtime, rng):
    def calls(boxes, scores):
        return [boxops.nms(boxes, scores, 0.5)]

    count = 150_000
    places = torch.arange(count) // 2 % 40  # each box has a twin with its score
    boxes = places[:, None] + torch.tensor([0.0, 0, 1, 1])
    scores = torch.from_numpy(rng.permutation(count // 2)).float().repeat_interleave(2)
    scores[places >= 20] -= count * (places[places >= 20] - 19)  # some win in a late tier
    assert_runs(export(Calls(calls), (boxes, scores)), runtime, calls, [(boxes, scores)])


def test_multiclass_nms_in_openvino(rng):
    def calls(boxes, per_class, scores):
        return (
            *boxops.multiclass_nms(boxes, scores, 0.5, 0.5),
            *boxops.multiclass_nms(boxes, scores, 0.5, 0.5, 20, True),
            *boxops.multiclass_nms(boxes, scores, -torch.inf, 0.3, 9, True, True, fmt="xywh"),
            *boxops.multiclass_nms(per_class, scores, -0.1, 0.25, 50, True, False, 60),
            *boxops.multiclass_nms(per_class.round(), scores, 0.0, 0.0, 4, False, True, 3),
        )

    shapes = [(0, 5, 3), (1, 9, 1), *((3, count, 5) for count in COUNTS)]
    cases = [
        (
            generate.boxes(rng, *shape[:2], layout=layout),
            generate.boxes(rng, *shape, layout=layout),
            without_denormals(generate.scores(rng, *shape, kind=kind)),
        )
        for shape, layout, kind in product(shapes, LAYOUTS, ("random", "special", "tied"))
    ]
    every = {0: ANY, 1: ANY, 2: ANY}
    model = export(Calls(calls), cases[-1], dynamic_shapes=(({0: ANY, 1: ANY}, every, every),))
    assert_runs(model, "openvino", calls, cases, with_ties_in_order)


def test_one_class_and_a_limit_on_thousands_of_candidates(rng):
    def calls(boxes, scores):
        return [*boxops.multiclass_nms(boxes, scores, 0.1, 1.0, 4100, max_candidates=4000)]

    cases = [
        (
            generate.boxes(rng, images, count, layout="lattice"),
            without_denormals(generate.scores(rng, images, count, 1, kind=kind)),
        )
        for (images, count), kind in product(((0, 5), (1, 0), (2, 5000)), ("special", "tied"))
    ]
    cases[-1][1][0, 100:] = 0  # one image below the limit, and one above
    model = export(Calls(calls), cases[-1], dynamic_shapes=(({0: ANY, 1: ANY},) * 2,))
    assert_runs(model, "onnxruntime", calls, cases)
    assert_runs(model, "openvino", calls, cases, with_ties_in_order)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", ["dense_yolox", "dense_nanodet"])
def test_real_heads_whose_scores_tie_and_no_candidate_at_all(name, runtime, shared_data):
    def calls(boxes, scores):
        return (
            *boxops.multiclass_nms(boxes, scores, 0.25, 0.45),
            *boxops.multiclass_nms(boxes, scores, 0.001, 0.7, multi_label=True),
            *boxops.multiclass_nms(boxes, scores, 0.001, 0.7, 100, True, max_candidates=400),
        )

    def one_image(boxes, scores):
        best, labels = scores[0].amax(1), scores[0].argmax(1)
        above = torch.nonzero(best > 0.001)[:, 0]
        boxes, best, labels = boxes[0][above], best[above], labels[above]
        return boxops.nms(boxes, best, 0.5), boxops.batched_nms(boxes, best, labels, 0.5)

    with np.load(shared_data / "candidates" / f"{name}.npz") as file:
        boxes, scores = (torch.from_numpy(file[key][:4]).float() for key in ("boxes", "scores"))
    cases = [(boxes, scores), (boxes, scores * 0), (boxes.flip(0), scores.flip(0))]
    reorder = with_ties_in_order if runtime == "openvino" else list
    assert_runs(export(Calls(calls), cases[0]), runtime, calls, cases, reorder)
    assert_runs(export(Calls(one_image), cases[0]), runtime, one_image, cases)


# Those that we use of the operators in onnx-tensorrt's docs/operators.md for TensorRT 10.15.
IN_TENSORRT = """
    Add And ArgMax Cast Concat Constant CumSum Div Equal Expand Gather GatherElements GatherND
    Greater IsNaN Less LessOrEqual Max Min Mul NonMaxSuppression NonZero Or Pad Range ReduceMax
    ReduceSum Reshape ScatterElements Shape Slice Split Squeeze Sub TopK Transpose
    Unsqueeze Where
"""


def test_multiclass_nms_keeps_to_what_tensorrt_documents():
    def calls(boxes, per_class, scores):
        return (
            *boxops.multiclass_nms(boxes, scores, 0.25, 0.45, fmt="cxcywh"),
            *boxops.multiclass_nms(per_class, scores, 0.001, 0.7, 3839, True),
            *boxops.multiclass_nms(boxes, scores, 0.25, 0.45, 100, True, True, 3839),
        )

    inputs = torch.rand(2, 8400, 4), torch.rand(2, 8400, 3, 4), torch.rand(2, 8400, 3)
    graph = export(Calls(calls), inputs).graph
    assert {node.op_type for node in graph.node} <= set(IN_TENSORRT.split())
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "TopK":
            assert constants[node.input[1]] < 3840


def test_box_iou_in_openvino(rng):
    def calls(boxes):
        return [boxops.box_iou(boxes, boxes, metric=one) for one in ("iou", "ios", "giou", "diou")]

    boxes = generate.boxes(rng, 60, layout="lattice")
    boxes[0], boxes[1, 2] = boxes[0].flip(0), torch.nan
    run = runner(export(Calls(calls), (boxes,)), "openvino")
    torch.testing.assert_close(run(boxes), calls(boxes), equal_nan=True)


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
            *boxops.multiclass_nms(boxes, scores, 0.3, 0.5, 5, max_candidates=0),
            *boxops.multiclass_nms(boxes, scores, 0.3, 0.5, 50, True, max_candidates=30_000),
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
        (lambda b, s: boxops.multiclass_nms(b[None].double(), b[None], 0, 0), "got float64"),
        (lambda b, s: boxops.multiclass_nms(b[None], b[None], 0, 0, metric="ios"), "got 'ios'"),
        (
            lambda b, s: boxops.multiclass_nms(b.repeat(1, 1, 2), b[None], 0, 0, fmt="xyxyxyxy"),
            "fmt must .* 'xyxyxyxy'",
        ),
        (
            lambda b, s: boxops.multiclass_nms(b[None], b[None], 0, 0, metric="ios"),
            "metric must be 'iou' to export multiclass_nms to ONNX, got 'ios'",
        ),
        (
            lambda b, s: boxops.multiclass_nms(b.T[None], b.T[None], 0, 0, fmt="cxcywhr"),
            "fmt must be .* to export to ONNX, got 'cxcywhr'",
        ),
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
