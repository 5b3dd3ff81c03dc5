"""Compares every back end with the oracle on seeded random calls.

    python -m tests.fuzz --cases 1000 --seed 0 [--backends cuda]

To add an op, write a function that draws its arguments and list it in `DRAWS`.
"""

import argparse
import math
import sys
import time

import torch

from tests import generators as make
from tests import heads, pairings
from tests.backends import BACKENDS, ask_oracle, judge
from tests.generators import pick

TAME_LAYOUTS = ("clusters", "lattice", "equal", "disjoint", "chain")


def draw_size(rng, most):
    """From 0 to `most`, evenly on a logarithmic scale."""
    return int((most + 2) ** rng.random()) - 1


def draw_threshold(rng):
    return pick(rng, (0.0, 0.2, 0.25, 1 / 3, 0.5, 0.7, 1.0, *rng.random(4).tolist()))


def draw_limit(rng, most):
    return pick(rng, (None, draw_size(rng, most)))


def draw_view(rng, tensor):
    return pick(rng, make.VIEWS.values())(tensor) if rng.random() < 0.5 else tensor


def draw_boxes(rng, shape, fmt):
    dtype = pick(rng, (torch.float32,) * 8 + make.FLOATS * 2 + make.INTEGERS)
    layout = pick(rng, make.LAYOUTS) if dtype.is_floating_point else "lattice"
    boxes = make.boxes(rng, *shape, layout=layout, dtype=dtype, fmt=fmt)
    if dtype in make.EXPONENTS and rng.random() < 0.3:
        boxes = boxes * boxes.new_tensor([2.0**e for e in pick(rng, make.EXPONENTS[dtype]) * 2])
    return draw_view(rng, boxes)


def draw_scores(rng, *shape):
    kind, dtype = pick(rng, make.SCORES), pick(rng, make.FLOATS)
    return draw_view(rng, make.scores(rng, *shape, kind=kind, dtype=dtype))


def draw_tame_boxes(rng, shape, fmt):
    """For what has a tolerance: no rounding error grows large on these."""
    layout, dtype = pick(rng, TAME_LAYOUTS), pick(rng, make.EXPONENTS)
    generator = make.rotated_boxes if fmt in make.ROTATED else make.boxes
    return draw_view(rng, generator(rng, *shape, layout=layout, dtype=dtype, fmt=fmt))


def draw_untied(rng, shape, fmt):
    """Rotated boxes with no edge along another's, where the gradient is a matter of choice."""
    return draw_view(rng, make.rotated_boxes(rng, *shape, dtype=pick(rng, make.EXPONENTS), fmt=fmt))


def draw_sides(rng, most, fmt, aligned, draw):
    batch = [draw_size(rng, 3) for _ in range(draw_size(rng, 2))]
    rows, sides = draw_size(rng, most // 4), []
    for _ in range(2):
        own_batch = [pick(rng, (size, 1)) for size in batch[draw_size(rng, 2) :]]
        count = pick(rng, (rows, rows, rows, 1)) if aligned else draw_size(rng, most // 4)
        sides.append(draw(rng, (*own_batch, count), fmt))
    return sides


def draw_eps(rng):
    return pick(rng, (1e-7, 1e-7, 0.0, 0.3))


def draw_box_iou(rng, most):
    fmt, aligned = pick(rng, make.FORMATS * 3 + make.ROTATED), bool(rng.random() < 0.3)
    metric = pick(rng, make.ROTATED_METRICS if fmt in make.ROTATED else make.METRICS)
    draw = draw_tame_boxes if fmt in make.ROTATED or metric == "ciou" else draw_boxes
    return *draw_sides(rng, most, fmt, aligned, draw), fmt, metric, aligned, draw_eps(rng)


def draw_box_iou_loss(rng, most):
    metric = pick(rng, make.LOSSES)
    draw = draw_tame_boxes if metric == "ciou" else draw_boxes
    return *draw_sides(rng, most, "xyxy", True, draw), metric, draw_eps(rng)


def draw_box_iou_backward(rng, most):
    loss, aligned, by_second = (rng.random(3) < (0.25, 0.3, 0.5)).tolist()
    fmt, metric = pick(rng, make.FORMATS), pick(rng, make.METRICS)
    if loss:
        fmt, metric, aligned = "xyxy", pick(rng, make.LOSSES), True
    draw = draw_tame_boxes
    if not loss and rng.random() < 0.25:
        fmt, metric, draw = pick(rng, make.ROTATED), pick(rng, make.ROTATED_METRICS), draw_untied
    sides = draw_sides(rng, most, fmt, aligned, draw)
    shape = ask_oracle("box_iou", *sides, fmt, aligned=aligned).shape
    gradient = draw_view(rng, torch.tensor(rng.normal(size=shape)).float())
    return gradient, *sides, fmt, metric, aligned, draw_eps(rng), loss, by_second


def draw_match_anchors(rng, most):
    truths, anchors = (draw_boxes(rng, (draw_size(rng, n),), "xyxy") for n in (most // 4, most))
    low, high = sorted(draw_threshold(rng) for _ in range(2))
    return truths, anchors, high, low, bool(rng.random() < 0.7)


def draw_match_task_aligned(rng, most):
    sizes = draw_size(rng, 4), draw_size(rng, most // 2), draw_size(rng, 40), draw_size(rng, 6)
    fmt, layout = pick(rng, heads.FORMATS), pick(rng, TAME_LAYOUTS)
    scores, *geometry, labels = heads.scene(rng, *sizes, layout=layout, fmt=fmt)
    if rng.random() < 0.5:
        scores = make.scores(rng, *scores.shape, kind=pick(rng, ("tied", "constant")))
    dtypes = (torch.float32,) * 12 + make.FLOATS + (torch.int32,)
    tensors = [scores.to(pick(rng, make.FLOATS)), *(x.to(pick(rng, dtypes)) for x in geometry)]
    tensors.append(labels.to(pick(rng, make.INTEGERS)))
    topk, final_topk = pick(rng, (10, draw_size(rng, 100))), draw_limit(rng, 40)
    exponents = pick(rng, (0.5, 1.0, 0.0, 0.3)), pick(rng, (6.0, 2.0, 0.0, 1.7))
    options = topk, *exponents, pick(rng, (0.0, 4.0, 16.0)), final_topk, fmt
    return *(draw_view(rng, tensor) for tensor in tensors), *options


def draw_linear_assignment(rng, most):
    batch = [draw_size(rng, 3) for _ in range(draw_size(rng, 2))]
    rows = draw_size(rng, most // 20)
    shape = rng.permutation((rows, pick(rng, (rows, draw_size(rng, most // 4))))).tolist()
    kind, dtype = pick(rng, pairings.COSTS), pick(rng, make.FLOATS)
    cost = draw_view(rng, pairings.costs(rng, *batch, *shape, kind=kind, dtype=dtype))
    return cost, bool(rng.random() < 0.3), pick(rng, (None, None, None, 0.5, rng.normal()))


def draw_match_boxes(rng, most):
    count, truths = rng.permutation((draw_size(rng, most // 2), draw_size(rng, most // 16)))
    method = pick(rng, ("best_truth", "best_detection", "greedy", "optimal", "optimal"))
    fmt, threshold, draw = pick(rng, make.FORMATS), draw_threshold(rng), draw_boxes
    if method == "optimal" and rng.random() < 0.3:
        # The oracle's overlaps round differently, which no tie may depend on.
        fmt, threshold, draw = pick(rng, make.ROTATED), rng.random() / 2, draw_tame_boxes
    boxes = draw(rng, (count + truths,), fmt)
    return boxes[:count], boxes[count:], method, threshold, draw_scores(rng, count), fmt


def draw_match_queries(rng, most):
    layers = [1 + draw_size(rng, 1) for _ in range(draw_size(rng, 2))]
    sizes = (draw_size(rng, top) for top in (4, most // 8, 100, most // 16))
    fmt = pick(rng, make.FORMATS)
    *floats, labels = pairings.head(rng, layers, *sizes, fmt, pick(rng, TAME_LAYOUTS))
    tensors = *(one.to(pick(rng, make.FLOATS)) for one in floats), labels
    # Near p = 1 a rounding of the sigmoid is a large part of 1 - p, and so of the focal cost.
    tensors[0].clamp_(max=3)
    weights, class_cost = rng.uniform(0, 5, 3).tolist(), pick(rng, ("focal", "softmax"))
    focal = rng.random(), pick(rng, (2.0, 1.5, 3 * rng.random()))
    return *(draw_view(rng, one) for one in tensors), *weights, class_cost, *focal, fmt


def draw_nms(rng, most):
    count = pick(rng, (draw_size(rng, most), int(rng.integers(most))))
    threshold, fmt, metric = draw_threshold(rng), "xyxy", pick(rng, ("iou", "iou", "ios", "diou"))
    if rng.random() < 0.15:
        # A threshold that no overlap ties with, as the oracle's overlaps round differently.
        threshold, fmt = rng.random() ** pick(rng, (1, 8)), pick(rng, make.ROTATED)
        metric = pick(rng, ("iou", "ios", "probiou"))
        boxes = draw_tame_boxes(rng, (count // 4,), fmt)
    elif rng.random() < 0.3:
        dtype = pick(rng, make.EXPONENTS)
        offset = pick(rng, (0, 1, -1)) * 10 ** rng.uniform(-4, 0) / torch.finfo(dtype).eps
        exponents = pick(rng, make.EXPONENTS[dtype])
        boxes = make.planted_pairs(rng, count // 2, threshold, dtype, offset, exponents)
    else:
        fmt = pick(rng, make.FORMATS)
        boxes = draw_boxes(rng, (count,), fmt)
    return boxes, draw_scores(rng, len(boxes)), threshold, draw_limit(rng, count), fmt, metric


def draw_labels(rng, count):
    return draw_view(rng, make.labels(rng, count, pick(rng, make.LABELS), pick(rng, make.INTEGERS)))


def draw_batched_nms(rng, most):
    boxes, scores, *options = draw_nms(rng, most)
    return boxes, scores, draw_labels(rng, len(boxes)), *options


def draw_merge_boxes(rng, most):
    count = pick(rng, (draw_size(rng, most), int(rng.integers(most // 2))))
    boxes, scores = draw_boxes(rng, (count,), "xyxy"), draw_scores(rng, count)
    labels = pick(rng, (None, draw_labels(rng, count)))
    options = pick(rng, ("iou", "ios", "diou")), pick(rng, ("enclose", "mean"))
    return boxes, scores, draw_threshold(rng), labels, *options


def draw_fuse_boxes(rng, most):
    counts = [draw_size(rng, most // 6) for _ in range(1 + draw_size(rng, 3))]
    boxes = draw_boxes(rng, (sum(counts),), "xyxy").split(counts)
    boxes = [pick(rng, (own, own, own, own.float())) for own in boxes]
    scores = [draw_scores(rng, count) for count in counts]
    labels = draw_labels(rng, sum(counts)).split(counts)
    weights = pick(rng, (None, [pick(rng, (1.0, 2.0, 0.01 + rng.random())) for _ in counts]))
    return boxes, scores, list(labels), weights, draw_threshold(rng)


def draw_soft_nms(rng, most):
    count, method = draw_size(rng, most // 2), pick(rng, ("linear", "gaussian"))
    # Gaussian scores have a tolerance, so they must not be so close that it decides their order.
    apart = make.scores(rng, count, dtype=torch.float64)
    scores = draw_scores(rng, count) if method == "linear" else apart
    floor = pick(rng, (0.001, 0.25, *(0.0, -0.3, -torch.inf) * (method == "linear")))
    options = draw_threshold(rng), pick(rng, (0.5, 0.01, 30.0)), floor, method
    labels = pick(rng, (None, draw_labels(rng, count)))
    return draw_boxes(rng, (count,), "xyxy"), scores, *options, labels, draw_limit(rng, count)


def draw_multiclass_nms(rng, most):
    shape = pick(rng, (1, draw_size(rng, 4))), draw_size(rng, most), draw_size(rng, 40)
    fmt, metric = pick(rng, make.FORMATS), pick(rng, ("iou", "iou", "ios", "diou"))
    draw, threshold = draw_boxes, draw_threshold(rng)
    if rng.random() < 0.15:  # as in `draw_nms`
        fmt, metric = pick(rng, make.ROTATED), pick(rng, ("iou", "ios", "probiou"))
        draw, threshold, shape = draw_tame_boxes, rng.random(), (shape[0], shape[1] // 4, shape[2])
    boxes = draw(rng, shape if rng.random() < 0.2 else shape[:2], fmt)
    thresholds = pick(rng, (-torch.inf, 0.0, 0.5, 0.7, rng.random())), threshold
    modes = (rng.random(2) < 0.5).tolist()
    limits = draw_size(rng, most // 10), *modes, draw_limit(rng, 10 * most)
    return boxes, draw_scores(rng, *shape), *thresholds, *limits, fmt, metric


DRAWS = {
    "box_iou": draw_box_iou,
    "box_iou_loss": draw_box_iou_loss,
    "box_iou_backward": draw_box_iou_backward,
    "linear_assignment": draw_linear_assignment,
    "match_anchors": draw_match_anchors,
    "match_boxes": draw_match_boxes,
    "match_queries": draw_match_queries,
    "match_task_aligned": draw_match_task_aligned,
    "merge_boxes": draw_merge_boxes,
    "fuse_boxes": draw_fuse_boxes,
    "soft_nms": draw_soft_nms,
    "nms": draw_nms,
    "batched_nms": draw_batched_nms,
    "multiclass_nms": draw_multiclass_nms,
}


def draw_case(seed, case, most):
    """An op's name and its arguments, with up to about `most` boxes an image."""
    rng = make.seeded(seed, case)
    op = pick(rng, DRAWS)
    return op, DRAWS[op](rng, most)


def describe(value):
    if isinstance(value, list):
        return f"[{', '.join(map(describe, value))}]"
    if torch.is_tensor(value):
        return f"{value.dtype}{list(value.shape)} with strides {value.stride()}"
    return repr(value)


def main(argv=None):
    parser = argparse.ArgumentParser(
        prog="python -m tests.fuzz", description=__doc__.split("\n")[0]
    )
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--boxes", type=int, default=5000, help="the most boxes an image")
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop after this long")
    names = [backend.id for backend in BACKENDS]
    parser.add_argument("--backends", nargs="+", choices=names, default=names)
    options = parser.parse_args(argv)
    backends = [backend for backend in BACKENDS if backend.id in options.backends]

    runs = failures = 0
    end = time.monotonic() + 60 * options.minutes
    for case in range(options.first, options.first + options.cases):
        if time.monotonic() > end:
            print(f"out of time before case {case}")
            break
        op, args = draw_case(options.seed, case, options.boxes)
        expected = ask_oracle(op, *args)
        for backend in backends:
            if not backend.fits(op, *args):
                continue
            runs += 1
            try:
                judge(backend.run(op, *args), expected, op, *args)
            except (AssertionError, RuntimeError, ValueError) as error:
                failures += 1
                print(f"case {case}, {backend.id}: {op}({', '.join(map(describe, args))})\n{error}")
    print(f"{failures} failures in {runs} runs on {', '.join(backend.id for backend in backends)}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
