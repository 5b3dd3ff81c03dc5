"""Rotated boxes. Shapely judges the kernels and the oracle alike."""

import itertools
from functools import cache

import numpy as np
import pytest
import torch

from boxops import reference
from tests import generators as make
from tests.backends import assert_same

every_format = pytest.mark.parametrize("fmt", make.ROTATED)


def hard_pairs(kind, count=150):
    """Two cxcywhr arrays, to be compared row by row."""
    rng = make.seeded(0)
    first = rng.uniform([0, 0, 5, 5, -180], [1000, 1000, 200, 200, 180], (count, 5))
    first[::3, 4] = 15 * rng.integers(-24, 25, len(first[::3]))
    second, noise = first.copy(), rng.normal(size=first.shape)
    if kind == "nearly_equal":
        second += noise * 10 ** rng.uniform(-13, -2, (count, 1))
    elif kind == "shared_edges":
        step = (
            first[:, 2] * rng.choice((0.25, 0.5, 1), count) * np.exp(np.radians(first[:, 4]) / 1j)
        )
        second[:, :2] += np.stack((step.real, step.imag), 1)
    elif kind == "slivers":
        first[:, 2:4] = np.stack((10 ** rng.uniform(-5, -1, count), np.full(count, 2000)), 1)
        second[::2] = first[::2] + noise[::2] * first[::2, 2:3] * [0.2, 0.2, 0.1, 1, 0.02]
    elif kind == "quarter_turns":
        second[:, 4] += 90 * rng.integers(-5, 6, count)
        second[::2, 2:4] = first[::2, 3:1:-1]
    elif kind == "far":
        first[:, :2] *= 10 ** rng.uniform(1, 5, (count, 1)) * rng.choice((-1, 1), (count, 2))
        second = first + 10 * noise * [1, 1, 0, 0, 1]
    elif kind == "crossing":
        second += noise * [40, 40, 0, 0, 90]
    return first, second


def quadrilaterals(count):
    """Simple ones of either winding, about half of them concave: a corner in each quadrant."""
    rng = make.seeded(1)
    turns = (np.arange(4) + rng.random((count, 4))) / 4 * rng.choice((-1, 1), (count, 1))
    corners = np.exp(2j * np.pi * (turns + rng.random((count, 1)))) * rng.uniform(1, 30, (count, 4))
    return torch.tensor(corners.view(float) + np.tile(rng.uniform(0, 40, (count, 2)), 4))


def by_shapely(first, second, fmt):
    """Each metric of two arrays of boxes that broadcast."""
    shapely = pytest.importorskip("shapely")

    def polygons(boxes):
        boxes = boxes.double().numpy()
        if fmt == "xyxyxyxy":
            return shapely.polygons(boxes.reshape(*boxes.shape[:-1], 4, 2))

        def polygon(row):
            x, y, width, height, degrees = row
            box = shapely.box(0, 0, width, height)
            if fmt == "cxcywhr":
                box = shapely.box(-width / 2, -height / 2, width / 2, height / 2)
            return shapely.affinity.translate(shapely.affinity.rotate(box, -degrees, (0, 0)), x, y)

        return np.apply_along_axis(polygon, -1, boxes)

    a, b = polygons(first), polygons(second)
    # Without a grid to snap to, GEOS can miss the whole overlap of boxes whose edges nearly meet.
    grid = 1e-14 * float(first.abs().max())
    shared = shapely.area(shapely.intersection(a, b, grid_size=grid))
    a, b = shapely.area(a), shapely.area(b)
    return {"iou": shared / (a + b - shared), "ios": shared / np.minimum(a, b), "iof": shared / a}


KINDS = ("equal", "nearly_equal", "shared_edges", "slivers", "quarter_turns", "far", "crossing")


@cache
def sides(kind, fmt, dtype):
    if kind == "concave":
        return quadrilaterals(300).to(dtype).chunk(2)
    return [make.in_rotated_format(side, fmt).to(dtype) for side in hard_pairs(kind)]


CASES = [
    *itertools.product(KINDS, make.ROTATED, [torch.float64]),
    *itertools.product(KINDS, ["cxcywhr"], [torch.float32]),
    ("concave", "xyxyxyxy", torch.float32),
]


@pytest.mark.parametrize("kind, fmt, dtype", CASES, ids=str)
@pytest.mark.slow
def test_shapely_agrees(kind, fmt, dtype):
    first, second = sides(kind, fmt, dtype)
    for metric, expected in by_shapely(first, second, fmt).items():
        for box_iou in (torch.ops.boxops.box_iou, reference.box_iou):
            got = box_iou(first, second, fmt, metric, True)
            np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("kind", [*KINDS, "concave"])
def test_hard_pairs(backend, kind):
    for case, metric in itertools.product(CASES, make.ROTATED_METRICS):
        if case[0] == kind and metric != "probiou":  # which has its own judge
            overlap = backend.check("box_iou", *sides(*case), case[1], metric, True)
            assert ((overlap >= 0) & (overlap <= 1)).all()


@every_format
def test_sizes_and_batches(backend, fmt):
    rng = make.seeded(2)
    shapes = ((0,), (3,)), ((3,), (0,)), ((1,), (1,)), ((2, 1, 5), (3, 9)), ((3,), (515,))
    for pair, metric in zip((*shapes, ((70,), (33,))), itertools.cycle(make.ROTATED_METRICS)):
        first, second = (make.rotated_boxes(rng, *shape, fmt=fmt) for shape in pair)
        backend.check("box_iou", first, second, fmt, metric)


@every_format
def test_dtypes_and_views(backend, fmt):
    boxes = make.rotated_boxes(make.seeded(3), 17, fmt=fmt)
    dtypes = (*make.FLOATS, torch.int16, torch.int64)
    for dtype, view in zip(dtypes, make.VIEWS.values(), strict=True):
        backend.check("box_iou", view(boxes.to(dtype)), boxes, fmt)
        backend.check("nms", view(boxes.to(dtype)), torch.ones(17), 0.3, None, fmt)


def test_any_first_corner_and_either_winding(backend):
    boxes = quadrilaterals(20)
    expected = backend.check("box_iou", boxes, boxes, "xyxyxyxy")
    for shift in range(4):
        turned = boxes.view(-1, 4, 2).roll(shift, 1).flip(1).flatten(1)
        torch.testing.assert_close(backend.run("box_iou", turned, boxes, "xyxyxyxy"), expected)


@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr"])
@pytest.mark.parametrize("metric", make.ROTATED_METRICS)
def test_empty_and_inverted_boxes_overlap_nothing_and_nan_shows(backend, fmt, metric):
    sizes = ((9, 9), (0, 9), (9, 0), (0, 0), (-9, 9), (9, -9), (-9, -9))
    boxes = torch.tensor([[1.0, 2, *size, 30] for size in sizes])
    boxes = torch.cat((boxes, boxes[:5].clone().fill_diagonal_(torch.nan)))
    expected = torch.zeros(12, 12)
    expected[0, 0], expected[7:], expected[:, 7:] = 1, torch.nan, torch.nan
    assert_same(backend.check("box_iou", boxes, boxes, fmt, metric), expected)


def assert_greedy(kept, suppresses, order):
    """A box is kept exactly if no better box that is kept suppresses it."""
    is_kept = torch.isin(order, kept)
    assert_same(kept, order[is_kept])
    assert torch.equal(is_kept, ~suppresses[order][:, order].triu(1)[is_kept].any(0))


@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_nms_agrees_with_box_iou(backend, layout):
    rng = make.seeded(4, list(make.LAYOUTS).index(layout))
    scores, labels = make.scores(rng, 260), make.labels(rng, 260, "lopsided")
    order = scores.argsort(descending=True, stable=True)
    for metric in ("iou", "ios", "probiou"):
        fmt, dtype = make.pick(rng, make.ROTATED), make.pick(rng, make.EXPONENTS)
        with np.errstate(invalid="ignore"):
            boxes = make.rotated_boxes(rng, 260, layout=layout, dtype=dtype, fmt=fmt)
        overlap = backend.check_against_cpu("box_iou", boxes, boxes, fmt, metric)
        for threshold in (0.0, 0.5, 1.0):
            kept = backend.run("nms", boxes, scores, threshold, None, fmt, metric)
            assert_greedy(kept, overlap > threshold, order)
        kept = backend.run("batched_nms", boxes, scores, labels, 0.25, None, fmt, metric)
        assert_greedy(kept, (overlap > 0.25) & (labels == labels[:, None]), order)


@pytest.mark.parametrize("count", [0, 1, 2100, 17_000])
def test_nms_sizes_and_limits(backend, count):
    rng = make.seeded(5)
    objects = make.rotated_boxes(rng, 60)
    boxes = objects[rng.integers(60, size=count)] + 3 * make.scores(rng, count, 5)
    inputs = boxes, make.scores(rng, count), 0.4
    kept = backend.check("nms", *inputs, None, "cxcywhr")
    assert_same(backend.run("nms", *inputs, 10, "cxcywhr"), kept[:10])


@pytest.mark.parametrize("dtype", make.FLOATS, ids=str)
def test_a_threshold_at_an_overlap_and_one_place_either_side(backend, dtype):
    pairs = torch.tensor(np.stack(hard_pairs("crossing", 12), 1)).to(dtype)
    for pair, metric in zip(pairs, itertools.cycle(("iou", "ios", "probiou"))):
        overlap = backend.run("box_iou", pair[:1], pair[1:], "cxcywhr", metric)[0, 0]
        for threshold in make.with_neighbours(overlap):
            kept = backend.run("nms", pair, torch.ones(2), threshold, None, "cxcywhr", metric)
            assert (len(kept) == 1) == (overlap > threshold)


def test_boxes_that_touch_or_are_near_all_stay_at_threshold_0(backend):
    cells = torch.cartesian_prod(torch.arange(16.0), torch.arange(16.0))
    squares = torch.cat((6 * cells, torch.full((256, 2), 6), 90 * cells[:, :1]), 1)
    unit = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    slanted = ((cells[:, None] + unit) @ torch.tensor([[7.0, 3], [-3, 7]])).flatten(1)
    planks = torch.tensor([[0.0, 0, 300, 1, 37]]) + torch.outer(
        torch.arange(256.0), torch.eye(5)[0] * 1.7
    )
    for boxes, fmt in ((squares, "cxcywhr"), (slanted, "xyxyxyxy"), (planks, "xywhr")):
        for shift in (0, 1e5):
            moved = boxes.double()
            moved[:, : 8 if fmt == "xyxyxyxy" else 2] += shift
            assert_same(
                backend.run("nms", moved, torch.ones(256), 0.0, None, fmt), torch.arange(256)
            )


def test_corners_that_nearly_meet_overlap_nothing(backend):
    """The two lie on either side of y = -x, and their bounding boxes overlap."""
    rng = make.seeded(6)
    boxes = rng.uniform([0, 0, 5, 5, -40], [0, 0, 200, 200, 40], (2, 600, 5))
    boxes[1, :, 4] += 180
    boxes[1, :, :2] = 10 ** rng.uniform(-4, 0, (600, 1)) * [1, -1.1]
    assert not backend.check("box_iou", *torch.tensor(boxes), "xywhr", "iou", True).any()


@cache
def capture(folder):
    """The images with the fewest, the median and the most boxes."""
    with np.load(folder / "candidates" / "obb_yolo26_low.npz") as arrays:
        boxes, scores, labels = (torch.tensor(arrays[key]) for key in ("boxes", "scores", "labels"))
        spans = sorted(itertools.pairwise(arrays["offsets"]), key=lambda span: span[1] - span[0])
    boxes[:, 4] = -boxes[:, 4].rad2deg()
    chosen = (slice(*spans[i]) for i in (0, len(spans) // 2, -1))
    return [[column[span].clone() for column in (boxes, scores, labels)] for span in chosen]


@pytest.mark.slow
def test_a_real_detector(backend, shared_data):
    for image in capture(shared_data):
        boxes, scores, labels = (column[: backend.max_boxes] for column in image)
        backend.check_against_cpu("batched_nms", boxes, scores, labels, 0.5, None, "cxcywhr")
        kept = backend.check_against_cpu("nms", boxes, scores, 0.5, None, "cxcywhr")
        assert_same(backend.check("nms", boxes, scores, 0.5, 150, "cxcywhr"), kept[:150])


def test_shapely_agrees_on_a_real_detector(shared_data):
    boxes, scores, _ = capture(shared_data)[0]
    overlap = torch.tensor(by_shapely(boxes[:, None], boxes, "cxcywhr")["iou"]).float()
    torch.testing.assert_close(torch.ops.boxops.box_iou(boxes, boxes, "cxcywhr"), overlap)
    kept = torch.ops.boxops.nms(boxes, scores, 0.5, None, "cxcywhr")
    assert_greedy(kept, overlap > 0.5, scores.argsort(descending=True, stable=True))
