import itertools
import math

import pytest
import torch

from tests import generators as make
from tests import pairings

CLASS_COSTS = ("focal", "softmax")


def check_both(backend, *tensors, **options):
    return [backend.check("match_queries", *tensors, class_cost=c, **options) for c in CLASS_COSTS]


@pytest.mark.parametrize(
    "sizes",  # layers, images, queries, classes, truths
    [
        *(((), 0, 5, 3, 2), ((0,), 2, 5, 3, 2), ((), 2, 0, 3, 2), ((), 2, 5, 0, 2)),
        *(((2,), 2, 5, 3, 0), ((), 1, 1, 1, 9), ((2, 1, 2), 3, 17, 16, 4), ((2,), 2, 33, 92, 33)),
        *(((), 2, 7, 17, 120), ((), 1, 300, 80, 70)),
    ],
    ids=str,
)
def test_sizes(backend, sizes):
    logits, *others, labels = pairings.head(make.seeded(0), *sizes)
    real = (labels >= 0) & (labels < logits.shape[-1])
    for queries in check_both(backend, logits, *others, labels):
        assert ((queries >= 0).sum(-1) == real.sum(-1).clamp(max=logits.shape[-2])).all()


@pytest.mark.parametrize("fmt", make.FORMATS)
@pytest.mark.parametrize("layout", ["lattice", "equal", "nested", "degenerate"])
def test_formats_and_layouts(backend, fmt, layout):
    logits, *others = pairings.head(make.seeded(1), (), 2, 40, 3, 25, fmt, layout)
    check_both(backend, logits.round(), *others, fmt=fmt)


@pytest.mark.parametrize("alpha, gamma", [(0.25, 2.0), (0.0, 1.5), (1.0, 0.0), (0.6, 0.7)])
def test_each_term_alone_and_together(backend, alpha, gamma):
    logits, *others = pairings.head(make.seeded(2), (), 2, 20, 5, 12)
    for weights in ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (3.0, -1.0, 0.5)):
        for class_cost in CLASS_COSTS:
            options = *weights, class_cost, alpha, gamma
            backend.check("match_queries", logits.double(), *others, *options)


def test_dtypes_and_views(backend):
    logits, boxes, truths, labels = pairings.head(make.seeded(3), (2,), 2, 19, 20, 6)
    for dtype, whole, view in zip(
        itertools.cycle(make.FLOATS), make.INTEGERS, itertools.cycle(make.VIEWS.values())
    ):
        own = logits.to(dtype), boxes.to(dtype), truths, labels.to(whole)
        check_both(backend, *map(view, own))
    check_both(backend, logits, boxes[:1].expand_as(boxes), (truths * 9).int(), labels)


def test_padding_changes_nothing_even_among_ties(backend):
    logits, boxes, truths, labels = pairings.head(make.seeded(4), (), 1, 9, 2, 40, layout="equal")
    labels[:, ::2] = torch.tensor([-(2**63), -1, 2, 2**32, 2**63 - 1] * 4)
    labels[:, 16:] = -1
    real, logits = (labels[0] == 0) | (labels[0] == 1), logits.sign()
    truths[:, ~real] = math.nan
    padded = check_both(backend, logits, boxes, truths, labels)
    plain = check_both(backend, logits, boxes, truths[:, real], labels[:, real])
    for first, second in zip(padded, plain, strict=True):
        assert first[:, real].equal(second) and (first[:, ~real] == -1).all()


def test_a_query_whose_cost_is_nan_is_never_taken(backend):
    logits, boxes, truths, labels = pairings.head(make.seeded(5), (), 1, 7, 1, 7)
    logits[0, :5, 0] = torch.tensor([math.nan, math.inf, -math.inf, 3e38, -3e38])
    boxes[0, 5, 2] = math.nan
    focal, softmax = check_both(backend, logits, boxes, truths, labels * 0)
    assert set(focal[0].tolist()) == {-1, 1, 2, 3, 4, 6}
    assert set(softmax[0].tolist()) == {-1, 3, 4, 6}
