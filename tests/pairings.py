"""Matrices of costs, and how to judge a pairing where several may be equally good."""

import math
from fractions import Fraction

import numpy as np
import torch

from boxops import reference
from tests import generators as make


def _distances(rng, shape):
    *batch, rows, columns = shape
    return abs(rng.random((*batch, rows, 1, 2)) - rng.random((*batch, 1, columns, 2))).sum(-1)


def _product(rng, shape):
    """Each new row moves all the others along: the longest searches."""
    return np.broadcast_to(np.outer(*map(np.arange, shape[-2:])), shape).astype(float)


def _forbidden(share):
    def costs(rng, shape):
        never = rng.choice((math.nan, math.inf), shape)
        return np.where(rng.random(shape) < share, never, rng.integers(-9, 30, shape) / 8)

    return costs


def _crowded(rng, shape):
    """Half of the rows may take only the first few columns, so some must go without."""
    barred = (rng.random((*shape[:-1], 1)) < 0.5) & (np.arange(shape[-1]) > shape[-2] // 5)
    return np.where(barred, math.inf, rng.normal(size=shape))


COSTS = {
    **{kind: make.SCORES[kind] for kind in ("random", "tied", "constant", "special", "wide")},
    "distances": _distances,
    "product": _product,
    "some_forbidden": _forbidden(0.3),
    "most_forbidden": _forbidden(0.95),
    "crowded": _crowded,
    "huge": lambda rng, shape: rng.uniform(-1, 1, shape) * 1.79e308,
}


def costs(rng, *shape, kind="random", dtype=torch.float32):
    return torch.tensor(COSTS[kind](rng, shape)).to(dtype)


def head(rng, layers, images, queries, classes, truths, fmt="cxcywh", layout="clusters"):
    """The tensors of `match_queries`. Some labels are padding, on either side of the classes."""
    boxes = make.boxes(rng, images, queries + truths, fmt=fmt, layout=layout) / 128
    noise = torch.tensor(rng.normal(0, 0.02, (*layers, images, queries, 4))).float()
    logits = torch.tensor(rng.normal(-2, 3, (*layers, images, queries, classes))).float()
    labels = torch.tensor(rng.integers(-1, classes + 1, (images, truths)))
    return logits, boxes[:, :queries] + noise * (layout != "equal"), boxes[:, queries:], labels


def _paired_costs(matrix, columns, max_cost):
    rows = (columns != -1).nonzero()[:, 0]
    assert len(columns[rows].unique()) == len(rows) and (columns[rows] >= 0).all()
    paired = matrix[rows, columns[rows]].tolist()
    assert all(cost < max_cost for cost in paired), "a pair is not allowed"
    return [Fraction(cost) - Fraction(max_cost if max_cost < math.inf else 0) for cost in paired]


def assert_as_cheap(got, expected, costs, max_cost=math.inf, tolerance=1e-14):
    """Both hold each row's column. `tolerance` is for each pair, relative to the largest cost."""
    assert got.shape == expected.shape and got.dtype == torch.int64
    for index in np.ndindex(*got.shape[:-1]):
        ours, best = (_paired_costs(costs[index], one[index], max_cost) for one in (got, expected))
        assert len(ours) == len(best) or max_cost < math.inf, "it has too few pairs"
        sizes = costs[index][costs[index] < max_cost].abs().tolist()
        largest = max([*sizes, abs(max_cost) if math.isfinite(max_cost) else 0])
        assert abs(sum(ours) - sum(best)) <= Fraction(largest) * Fraction(tolerance * len(best))


def _judge_assignment(got, expected, *args, **keywords):
    assert_as_cheap(got, expected, *reference._costs_to_minimize(*args, **keywords))


def _judge_queries(got, expected, *args, **keywords):
    """The oracle's exponentials and logarithms round differently."""
    costs = reference._costs_to_minimize(reference._query_costs(*args, **keywords))[0]
    assert_as_cheap(got, expected, costs, tolerance=16 * torch.finfo(costs.dtype).eps)


def _judge_boxes(got, expected, detections, truths, *args, **keywords):
    options = dict(zip(("method", "iou_threshold", "scores", "fmt"), args, strict=False)) | keywords
    (pairs, ious), fmt = got, options.get("fmt", "xyxy")
    matrix = torch.ops.boxops.box_iou(detections, truths, fmt)
    assert pairs.tolist() == sorted(pairs.tolist()) and pairs.dtype == torch.int64
    assert len(pairs[:, 0].unique()) == len(pairs[:, 1].unique()) == len(pairs)
    torch.testing.assert_close(ious, matrix[pairs[:, 0], pairs[:, 1]], rtol=0, atol=0)
    assert ((ious > 0) & (ious >= ious.new_tensor(options.get("iou_threshold", 0.0)))).all()
    tolerance = 1e-6 if fmt in make.ROTATED else 1e-12
    torch.testing.assert_close(
        ious.double().sum(), expected[1].double().sum(), rtol=tolerance, atol=tolerance
    )


JUDGES = {
    "linear_assignment": _judge_assignment,
    "match_boxes": _judge_boxes,
    "match_queries": _judge_queries,
}


def may_tie(op, words):
    """`words` are the call's strings. The other methods of `match_boxes` have rules for ties."""
    return op in JUDGES and not words & {"best_truth", "best_detection", "greedy"}
