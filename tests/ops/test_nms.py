"""`nms` and `batched_nms`."""

import itertools
import math

import pytest
import torch

from boxops import reference
from tests import generators as make
from tests.backends import assert_same, oracle

# Around vector widths, the counting sort, a batch, the first index and its leaves.
SMALL_SIZES = [*range(10), *(n + d for n in (16, 32, 64, 112, 224, 256, 288) for d in (-1, 0, 1))]


def check_both(backend, boxes, scores, labels, *options):
    backend.check("nms", boxes, scores, *options)
    backend.check("batched_nms", boxes, scores, labels, *options)


def scene(seed, count, **box_options):
    rng = make.seeded(seed, count)
    return make.boxes(rng, count, **box_options), make.scores(rng, count), make.labels(rng, count)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_small_sizes(backend, dtype):
    for count in SMALL_SIZES:
        boxes, scores, labels = scene(0, count, dtype=dtype)
        check_both(backend, boxes, scores.to(dtype), labels, 0.5)


# The index holds all but the first 32 boxes, splits into leaves after 5,120, gains a level after
# 16,384 and uses threads from 100,000.
@pytest.mark.parametrize(
    "count",
    [511, 513, 544, 545, 1056, 1057, 1499, 1500, 2049, 4097, 5152, 5153, 16_416, 16_417, 101_000],
)
def test_large_sizes(backend, count):
    rng = make.seeded(1)
    boxes = torch.tensor(make.clusters(rng, count, objects=70)).float()
    labels = make.labels(rng, count, "few" if count < 5000 else "one")
    check_both(backend, boxes, make.scores(rng, count), labels, 0.4)


@pytest.mark.parametrize("objects", [1, 3, 12, 20])
def test_few_objects_with_many_boxes(backend, objects):
    rng = make.seeded(2)
    boxes = torch.tensor(make.clusters(rng, 2000, objects)).float()
    backend.check("nms", boxes, make.scores(rng, 2000), 0.6)


@pytest.mark.parametrize("tiles", [10, 100, 1000])
def test_a_repeated_tile_keeps_the_same_boxes_everywhere(backend, tiles):
    tile, scores, labels = scene(3, 300, layout="lattice")
    shifts = 200 * torch.cartesian_prod(torch.arange(tiles // 10), torch.arange(10)).repeat(1, 2)
    boxes = (tile[:, None] + shifts).flatten(0, 1)
    all_scores, all_labels = scores.repeat_interleave(tiles), labels.repeat_interleave(tiles)

    def everywhere(kept):
        return (kept[:, None] * tiles + torch.arange(tiles)).flatten()

    for threshold in (0.1, 0.5):
        kept = backend.run("nms", boxes, all_scores, threshold)
        assert_same(kept, everywhere(oracle("nms", tile, scores, threshold)))
    kept = backend.run("batched_nms", boxes, all_scores, all_labels, 0.3)
    assert_same(kept, everywhere(oracle("batched_nms", tile, scores, labels, 0.3)))


@pytest.mark.parametrize("threshold", [0.0, 0.19, 0.2, 0.5, 0.9, 1.0])
@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_layouts(backend, layout, threshold):
    boxes, scores, _ = scene(4, 600, layout=layout)
    backend.check("nms", boxes, scores, threshold)


@pytest.mark.parametrize("kind", ["falling", "rising"])
def test_a_chain_in_which_each_decision_waits_for_the_last(backend, kind):
    rng = make.seeded(5)
    boxes, scores = make.boxes(rng, 2100, layout="chain"), make.scores(rng, 2100, kind=kind)
    assert len(backend.check("nms", boxes, scores, 0.5)) == 1050


@pytest.mark.parametrize("far", [False, True], ids=["near", "far"])
@pytest.mark.parametrize("dtype, exponents", make.SCALES, ids=str)
def test_pairs_planted_at_the_threshold(backend, dtype, exponents, far):
    offset = far * -0.01 / torch.finfo(dtype).eps
    for threshold in (1e-3, 0.2, 0.5, 0.7, 0.999):
        rng = make.seeded(6)
        boxes = make.planted_pairs(rng, 400, threshold, dtype, offset, exponents)
        scores = torch.tensor(rng.permutation(800)).float()
        # No two pairs meet, so each is decided alone: the worse box goes if they overlap too much.
        pairs = boxes.view(400, 2, 1, 4)
        iou = reference.box_iou(pairs[:, 0], pairs[:, 1]).flatten()
        is_worse = scores.view(400, 2) < scores.view(400, 2).flip(1)
        dropped = (is_worse & (iou > iou.new_tensor(threshold))[:, None]).flatten()
        order = scores.argsort(descending=True)
        assert_same(backend.run("nms", boxes, scores, threshold), order[~dropped[order]])


@pytest.mark.parametrize("dtype, exponents", make.SCALES, ids=str)
def test_the_index_finds_a_box_at_the_very_edge_of_reach(backend, dtype, exponents):
    """An index of nothing but copies of one box has exact bounds, and so forgives no rounding."""
    rng = make.seeded(17)
    scores = make.scores(rng, 240, kind="falling")
    for offset in (50, 1e-4 / torch.finfo(dtype).eps, -0.01 / torch.finfo(dtype).eps):
        for near in rng.uniform(0.2, 1, 16):
            pair = make.planted_pairs(rng, 1, near, dtype, offset, exponents)
            pair = pair[rng.permutation(2)]
            iou = reference.box_iou(pair[:1], pair[1:])[0, 0]
            boxes = torch.cat((pair.new_zeros(31, 4), pair[:1], pair[1].expand(208, 4)))
            just_below = make.with_neighbours(iou.nan_to_num(0))[0]
            assert (32 not in backend.run("nms", boxes, scores, just_below)) == (iou > 0)


@pytest.mark.parametrize("dtype", make.FLOATS, ids=str)
@pytest.mark.parametrize("pairs", [1, 130])
def test_a_threshold_at_an_iou_and_one_place_either_side(backend, dtype, pairs):
    boxes = make.planted_pairs(make.seeded(7), pairs, 0.6, dtype)
    scores = torch.tensor([1.0, 0.5]).repeat(pairs)
    iou = backend.run("box_iou", boxes[-2:-1], boxes[-1:])[0, 0]
    stays = [
        2 * pairs - 1 in backend.check("nms", boxes, scores, threshold)
        for threshold in make.with_neighbours(iou)
    ]
    assert stays == [False, True, True]


@pytest.mark.parametrize("dtype", make.FLOATS, ids=str)
@pytest.mark.parametrize("kind", make.SCORES)
def test_scores(backend, kind, dtype):
    boxes, _, labels = scene(8, 150)
    scores = make.scores(make.seeded(8), 150, kind=kind, dtype=dtype)
    check_both(backend, boxes, scores, labels, 0.4)


@pytest.mark.parametrize("count", [5, 64, 65, 1000, 2049, 59_999, 60_000])
@pytest.mark.parametrize("kind", ["random", "tied", "special", "wide", "bunched"])
def test_order_of_boxes_that_all_stay(backend, kind, count):
    boxes = make.boxes(make.seeded(9), count, layout="disjoint")
    for dtype in (torch.float32, torch.float64):
        scores = make.scores(make.seeded(9), count, kind=kind, dtype=dtype)
        order = torch.argsort(-scores, stable=True)
        assert_same(backend.run("nms", boxes, scores, 0.5), order)
        assert_same(backend.run("nms", boxes, scores, 0.5, 40), order[:40])


@pytest.mark.parametrize("fmt", make.FORMATS)
@pytest.mark.parametrize("dtype", make.FLOATS + make.INTEGERS, ids=str)
def test_box_dtypes_and_formats(backend, dtype, fmt):
    layout = "degenerate" if dtype.is_floating_point else "lattice"
    boxes, scores, _ = scene(10, 260, layout=layout, dtype=dtype, fmt=fmt)
    backend.check("nms", boxes, scores, 1 / 3, None, fmt)


@pytest.mark.parametrize("count", [50, 1600])
@pytest.mark.parametrize("kind", make.LABELS)
def test_labels(backend, kind, count):
    rng = make.seeded(11)
    boxes = torch.tensor(make.clusters(rng, count, objects=count // 50)).float()
    labels = make.labels(rng, count, kind)
    backend.check("batched_nms", boxes, make.scores(rng, count, kind="tied"), labels, 0.4)


@pytest.mark.parametrize("dtype", make.INTEGERS, ids=str)
def test_labels_at_the_ends_of_their_range(backend, dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    labels = torch.tensor([high, low, high - 1, low + 1, high // 2 + 1] * 20, dtype=dtype)
    boxes, scores, _ = scene(12, 100, layout="equal")
    assert len(backend.check("batched_nms", boxes, scores, labels, 0.5)) == 5


@pytest.mark.parametrize("kind", ["random", "rising", "constant", "tied", "special"])
@pytest.mark.parametrize("count, objects", [(100, 20), (3000, 4), (3000, 60), (12_000, 4)])
def test_max_output_gives_a_prefix(backend, count, objects, kind):
    rng = make.seeded(13)
    boxes = torch.tensor(make.clusters(rng, count, objects)).float()
    scores, labels = make.scores(rng, count, kind=kind), make.labels(rng, count)
    for op, *args in (("nms", boxes, scores), ("batched_nms", boxes, scores, labels)):
        full = backend.check(op, *args, 0.4)
        for limit in (0, 1, 31, 32, 33, len(full) - 1, len(full), len(full) + 1, 2**63 - 1):
            assert_same(backend.run(op, *args, 0.4, limit), full[:limit])


@pytest.mark.parametrize("dtype", make.FLOATS, ids=str)
def test_views(backend, dtype):
    boxes, scores, labels = scene(14, 300, dtype=dtype)
    inputs = [boxes, scores.to(dtype), labels.short()]
    for which, view in itertools.product(range(3), make.VIEWS.values()):
        viewed = [view(value) if i == which else value for i, value in enumerate(inputs)]
        check_both(backend, *viewed, 0.5)
    for which in range(3):
        expanded = [v[:1].expand_as(v) if i == which else v for i, v in enumerate(inputs)]
        check_both(backend, *expanded, 0.5)


def test_columns_of_one_table(backend):
    boxes, scores, labels = scene(15, 300)
    table = torch.cat((labels[:, None], boxes, scores[:, None]), 1)
    check_both(backend, table[:, 1:5], table[:, 5], labels, 0.5)


def test_thresholds_that_round_to_0_and_1(backend):
    boxes, scores, _ = scene(16, 300, layout="lattice")
    for dtype in (torch.float32, torch.float64):
        for threshold in (-0.0, 5e-324, 1e-40, 1 - 1e-7, math.nextafter(1, 0)):
            backend.check("nms", boxes.to(dtype), scores, threshold)
