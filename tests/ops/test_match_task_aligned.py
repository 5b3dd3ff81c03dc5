import itertools
import math

import pytest
import torch
from torch import tensor

from tests import generators as make
from tests import heads

OP = "match_task_aligned"


def on_a_line(backend, scores, boxes, truths, labels, **options):
    """One image whose anchor i is at (i + 0.5, 0.5). Boxes are spans of x, and all 1 high."""

    def spans(pairs):
        return tensor([[[left, 0, right, 1] for left, right in pairs]], dtype=torch.float32)

    points = tensor([[i + 0.5, 0.5] for i in range(len(boxes))])
    inputs = tensor([scores]), spans(boxes), points, spans(truths), tensor([labels])
    matches, weights = backend.check(OP, *inputs, **options)
    return matches[0].tolist(), weights[0].tolist()


def test_the_best_candidates_and_their_weights(backend):
    scores = [[1.0], [0.04], [0.64], [0.16], [1.0]]
    matches, weights = on_a_line(backend, scores, [(1, 4)] * 5, [(1, 4)], [0], topk=2)
    assert matches == [-1, -1, 0, 0, -1]
    assert weights == pytest.approx([0, 0, 1, 0.5, 0])


def test_of_equal_candidates_the_first_are_claimed(backend):
    for topk in (1, 5, 32, 33, 70):
        matches, _ = on_a_line(backend, [[0.5]] * 150, [(0, 150)] * 150, [(0, 150)], [0], topk=topk)
        assert matches == [0] * topk + [-1] * (150 - topk)


def test_a_point_on_the_edge_is_outside_until_the_truth_grows(backend):
    inputs = [[0.5]] * 5, [(1.5, 3.5)] * 5, [(1.5, 3.5)], [0]
    for min_size in (0.0, 2.0):
        assert on_a_line(backend, *inputs, min_size=min_size)[0] == [-1, -1, 0, -1, -1]
    matches, weights = on_a_line(backend, *inputs, min_size=4.0)
    assert matches == [-1, 0, 0, 0, -1]
    assert weights == pytest.approx([0, 1, 1, 1, 0])  # the overlap is that of the truth as given


def test_a_metric_of_zero_is_not_claimed(backend):
    scores = [[0.0], [-0.5], [math.nan], [0.5], [0.5], [0.5]]
    boxes = [(0, 6)] * 4 + [(20, 26), (0, math.nan)]
    assert on_a_line(backend, scores, boxes, [(0, 6)], [0])[0] == [-1, -1, -1, 0, -1, -1]


def test_a_contested_anchor_goes_to_the_closest_truth_even_if_that_did_not_claim_it(backend):
    scores = [[0.9, 0.1], [0.0, 0.9], [0.0, 0.0]]
    truths = [(0, 5), (0, 4), (0, 3), (0, 3), (0, 3)]
    inputs = scores, [(0, 3)] * 3, truths, [0, 0, -1, 1, 1]
    assert on_a_line(backend, *inputs, topk=1)[0] == [3, 3, -1]
    assert on_a_line(backend, *inputs, topk=1, final_topk=1)[0] == [-1, 3, -1]
    # With a single claim on it, the anchor stays where it is.
    assert on_a_line(backend, *inputs[:3], [0, -1, -1, 1, 2], topk=1)[0] == [0, 3, -1]


def test_a_label_that_is_no_class_is_padding(backend):
    for label in (-1, -(2**63), 1, 2**32, 2**63 - 1):
        truths = [(0, 2), (0, 3), (0, 3)]
        assert on_a_line(backend, [[0.5]], [(0, 2)], truths, [label, 0, 0])[0] == [1]


@pytest.mark.parametrize(
    "sizes",
    [
        *((0, 9, 3, 2), (2, 0, 3, 2), (2, 9, 0, 2), (2, 9, 3, 0), (1, 1, 1, 1), (5, 17, 4, 3)),
        *((2, 513, 9, 80), (1, 130, 70, 2), (2, 8400, 30, 3), (1, 70_000, 3, 1)),
    ],
    ids=str,
)
def test_sizes(backend, sizes):
    inputs = heads.scene(make.seeded(0), *sizes)
    backend.check(OP, *inputs)
    backend.check(OP, *inputs, 7, 0.5, 6.0, 16.0, 1)
    backend.check(OP, *heads.scene(make.seeded(0), *sizes, fmt="cxcywhr"), fmt="cxcywhr")


@pytest.mark.parametrize(
    "topk, final_topk", [(0, None), (3, 0), (32, None), (33, 32), (80, 33), (2**62, 2**62)]
)
def test_counts(backend, topk, final_topk):
    inputs = heads.scene(make.seeded(1), 1, 600, 4, 2)
    matches, _ = backend.check(OP, *inputs, topk, min_size=50.0, final_topk=final_topk)
    assert (matches >= 0).any() == (topk != 0 and final_topk != 0)


@pytest.mark.parametrize("alpha, beta", [(1, 6), (0, 2), (2.5, 0), (0, 0), (0.3, 1.7), (33, 0.01)])
def test_exponents(backend, alpha, beta):
    scores, *others = heads.scene(make.seeded(2), 1, 300, 5, 2)
    for dtype in make.EXPONENTS:
        backend.check(OP, (1.2 * scores).to(dtype), *others, 10, float(alpha), float(beta))


@pytest.mark.parametrize("layout", ["lattice", "equal", "disjoint", "chain", "thin", "outlier"])
def test_layouts(backend, layout):
    for fmt in heads.FORMATS:
        inputs = heads.scene(make.seeded(3), 1, 300, 8, 2, layout, fmt)
        backend.check(OP, *inputs, min_size=3.0, fmt=fmt)


def test_special_values(backend):
    rng = make.seeded(4)
    scores, boxes, points, truths, labels = heads.scene(rng, 2, 300, 12, 2, "degenerate")
    special = make.scores(rng, *scores.shape, kind="special")
    points[::7] = make.scores(rng, *points[::7].shape, kind="special")
    for own, alpha in itertools.product((scores, special), (0.5, 0.3)):
        inputs = own, boxes, points, truths, labels
        matches, weights = backend.check_against_cpu(OP, *inputs, 10, alpha, 6.0, 16.0, 5)
        assert (matches >= 0).any() and not weights[matches < 0].any()
    matches, _ = backend.check(OP, scores, boxes, points, truths, labels)
    assert (matches[:, points.isnan().any(1)] == -1).all()


def inside_a_rotated_truth(backend, truth, **options):
    """The whole points near the origin that are its candidates."""
    points = torch.cartesian_prod(*[torch.arange(-4.0, 5)] * 2)
    boxes = tensor([0.0, 0, 5, 5, 0]).expand(1, 81, 5)
    inputs = torch.ones(1, 81, 1), boxes, points, tensor([[truth]]), tensor([[0]])
    matches, _ = backend.check(OP, *inputs, 81, fmt="cxcywhr", **options)
    return sorted(map(tuple, points[matches[0] == 0].tolist()))


def test_a_rotated_truth_holds_the_points_along_it(backend):
    """Angles are counter-clockwise on a screen, where y points down."""
    assert inside_a_rotated_truth(backend, [0.0, 0, 4, 1, 45]) == [(-1, 1), (0, 0), (1, -1)]
    for degrees in (90, -90, 450):
        truth = [0.0, 0, 4, 2, degrees]
        assert inside_a_rotated_truth(backend, truth) == [(0, -1), (0, 0), (0, 1)]
        assert len(inside_a_rotated_truth(backend, truth, min_size=3.0)) == 9


def test_special_values_in_rotated_boxes(backend):
    rng = make.seeded(7)
    scores, boxes, points, truths, labels = heads.scene(rng, 2, 200, 40, 2, fmt="cxcywhr")
    for values in (boxes, points, truths):
        special = make.scores(rng, *values.shape, kind="special")
        values.copy_(special.where(make.scores(rng, *values.shape) < 0.1, values))
    truths[:, ::5, 4] = 10 ** (15 + 5 * make.scores(rng, 2, 8))
    for beta in (6.0, 0.0):  # 0 lets a truth claim even what it does not overlap
        inputs = scores, boxes, points, truths, labels
        matches, _ = backend.check_against_cpu(OP, *inputs, 10, 0.5, beta, 16.0, 5, "cxcywhr")
        assert (matches >= 0).any()


@pytest.mark.parametrize("fmt", ["xyxy", "cxcywhr"])
def test_dtypes_and_views(backend, fmt):
    inputs = heads.scene(make.seeded(5), 2, 70, 4, 3, fmt=fmt)
    kinds = make.FLOATS, *[(*make.FLOATS, torch.int16)] * 3, make.INTEGERS
    views = itertools.cycle(make.VIEWS.values())
    for place, dtypes in enumerate(kinds):
        for dtype in dtypes:
            changed = [x.to(dtype) if i == place else x for i, x in enumerate(inputs)]
            backend.check(OP, *(next(views)(x) for x in changed), fmt=fmt)


def test_images_that_share_their_memory(backend):
    scores, boxes, points, truths, labels = heads.scene(make.seeded(6), 1, 70, 4, 3)
    scores, boxes, truths = (x.expand(3, -1, -1) for x in (scores, boxes, truths))
    matches, _ = backend.check(OP, scores, boxes, points, truths, labels.expand(3, -1))
    assert (matches == matches[0]).all() and (matches >= 0).any()
