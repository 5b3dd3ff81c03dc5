import itertools

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from boxops import box_iou, match_boxes, reference
from tests import generators as make
from tests.backends import assert_same

METHODS = ("best_truth", "best_detection", "greedy", "optimal")


def scattered(count, extent, seed):
    random = torch.Generator().manual_seed(seed)
    corners = torch.randint(extent, (count, 2), generator=random).double()
    return torch.cat((corners, corners + torch.randint(2, 12, (count, 2), generator=random)), 1)


def check_all(backend, detections, truths, threshold=0.0, fmt="xyxy"):
    scores = make.scores(make.seeded(0), len(detections), kind="tied")
    for method in METHODS:
        backend.check("match_boxes", detections, truths, method, threshold, scores, fmt)


@pytest.mark.parametrize(
    "count, truths", [(0, 0), (0, 3), (3, 0), (1, 1), (5, 17), (16, 2), (49, 49), (300, 60)]
)
def test_sizes(backend, count, truths):
    boxes = make.boxes(make.seeded(0), count + truths, layout="lattice")
    for threshold in (0.0, 0.25):
        check_all(backend, boxes[:count], boxes[count:], threshold)


@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_layouts_and_formats(backend, layout):
    for fmt, dtype in zip(make.FORMATS, itertools.cycle(make.EXPONENTS)):
        boxes = make.boxes(make.seeded(1), 150, layout=layout, dtype=dtype, fmt=fmt)
        check_all(backend, boxes[::2], boxes[1::3], fmt=fmt)


def test_dtypes_and_views(backend):
    boxes = make.boxes(make.seeded(2), 60, layout="lattice", fmt="xywh")
    for dtype, view in zip(make.FLOATS + make.INTEGERS, itertools.cycle(make.VIEWS.values())):
        check_all(backend, view(boxes[:35].to(dtype)), boxes[35:].half(), 1 / 3, "xywh")


@pytest.mark.parametrize("fmt", make.ROTATED)
@pytest.mark.parametrize("layout", ["clusters", "lattice", "equal", "thin", "degenerate"])
def test_rotated_boxes_match_by_the_bits_of_box_iou(backend, monkeypatch, layout, fmt):
    monkeypatch.setattr(reference, "box_iou", box_iou)
    for dtype, threshold in zip(make.EXPONENTS, (0.0, 0.25), strict=True):
        with np.errstate(invalid="ignore"):
            boxes = make.rotated_boxes(make.seeded(3), 130, layout=layout, dtype=dtype, fmt=fmt)
        detections, truths = boxes[::2], make.VIEWS["transposed"](boxes[1::2])
        options = threshold, make.scores(make.seeded(4), 65), fmt
        for method in METHODS[:3]:
            found = backend.run("match_boxes", detections, truths, method, *options)
            assert_same(found, reference.match_boxes(detections, truths, method, *options))
        backend.check("match_boxes", detections, truths, "optimal", *options)


@pytest.mark.parametrize("jitter", [0, 0.5], ids=["with ties", "without"])
@pytest.mark.parametrize("extent", [10, 40, 90, 600], ids=["pile", "dense", "sparse", "groups"])
def test_optimal_totals_are_those_of_scipy(backend, extent, jitter):
    first, second = scattered(700, extent, 0), scattered(600, extent, 1)
    first += jitter * make.scores(make.seeded(5), 700, 4)
    ious = box_iou(first, second).numpy()
    best = ious[linear_sum_assignment(-ious)].sum()
    for sides in ((first, second), (second, first)):
        pairs, values = backend.check_against_cpu("match_boxes", *sides)
        assert len(pairs[:, 0].unique()) == len(pairs[:, 1].unique()) == len(pairs)
        assert values.equal(box_iou(sides[0][pairs[:, 0]], sides[1][pairs[:, 1]], aligned=True))
        assert values.sum() == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_connected_scene_needs_no_matrix(method):
    """The matrix would take 80 GB."""
    torch.manual_seed(0)
    truths = scattered(100_000, 2000, 0) + torch.rand(100_000, 4)
    pairs, ious = match_boxes(truths.flip(0), truths, method, scores=torch.ones(100_000))
    assert (pairs.sum(1) == 99_999).all() and ious.tolist() == [1] * 100_000


@pytest.mark.parametrize(
    "fmt, box, point",
    [("xyxy", [0.0, 0, 8, 8], [4.0] * 4), ("cxcywhr", [4.0, 4, 8, 8, 30], [4.0, 4, 0, 0, 30])],
)
def test_empty_boxes_within_a_pile_are_never_looked_at(fmt, box, point):
    """Looking at each pair would take minutes."""
    pile, points = (torch.tensor(row).expand(300_000, -1) for row in (box, point))
    for sides in ((pile, points), (points, pile)):
        assert len(match_boxes(*sides, "best_truth", fmt=fmt)[0]) == 0


def test_identical_boxes_are_all_paired():
    boxes = torch.tensor([0.0, 0, 9, 9]).expand(1000, 4)
    pairs, _ = match_boxes(boxes, boxes)
    assert sorted(pairs[:, 1].tolist()) == pairs[:, 0].tolist() == list(range(1000))


@pytest.mark.parametrize("scores", list(itertools.permutations([0.9, 0.5, float("nan")])))
def test_of_identical_detections_the_best_score_gets_the_best_truth(scores):
    detections = torch.tensor([[0.0, 0, 10, 10]] * 3)
    truths = torch.tensor([[0.0, 0, 10, 5], [0, 0, 10, 9]])
    pairs, _ = match_boxes(detections, truths, scores=torch.tensor(scores))
    assert dict(pairs.tolist()) == {scores.index(0.9): 1, scores.index(0.5): 0}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nan_boxes_match_nothing(method, dtype):
    boxes = torch.tensor([[float("nan"), 0, 9, 9], [0, 0, 9, 9]], dtype=dtype, requires_grad=True)
    pairs, ious = match_boxes(boxes, boxes, method, 1.0, torch.ones(2))
    assert pairs.tolist() == [[1, 1]] and ious.tolist() == [1] and ious.dtype == torch.float32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "best"}, "method must be 'best_truth', .* or 'optimal', got 'best'"),
        ({"method": "greedy"}, "scores must be given for the method 'greedy', got None"),
        ({"scores": torch.ones(3)}, r"scores must have shape \[2\], one for each box, got \[3\]"),
        ({"iou_threshold": float("nan")}, "iou_threshold must be in"),
        ({"truths": torch.ones(4)}, r"truths must have shape \[N, 4\], got \[4\]"),
        ({"fmt": "obb"}, "fmt must be 'xyxy', .* or 'xyxyxyxy', got 'obb'"),
        ({"fmt": "cxcywhr"}, r"detections must have shape \[N, 5\], got \[2, 4\]"),
        ({"truths": torch.ones(2, 4) > 0}, "truths must have an integer dtype, or float16"),
        ({"detections": [[0, 0, 1, 1]]}, "detections must be a tensor, got list"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        match_boxes(**{"detections": torch.ones(2, 4), "truths": torch.ones(2, 4), **change})


@pytest.mark.parametrize("method", METHODS)
def test_unusual_arguments_give_the_usual_pairs(method):
    boxes, scores = torch.tensor([[0.0, 0, 10, 10], [20, 20, 30, 30]]), torch.ones(2)
    far, expected = boxes.double() + 1e9, [[0, 0], [1, 1]]

    def pairs(detections, truths, threshold=0.1):
        return match_boxes(detections, truths, method, threshold, scores)[0]

    for threshold in (0, np.float32(0.1), torch.tensor(0.1)):
        assert pairs(far, far + 1, threshold).tolist() == expected
    assert pairs(torch._neg_view(-boxes), boxes + 1).tolist() == expected
    gradient = torch.func.grad(lambda own: own[pairs(own, boxes[1:])[:, 0]].sum())(boxes)
    assert gradient.tolist() == [[0] * 4, [1] * 4]
