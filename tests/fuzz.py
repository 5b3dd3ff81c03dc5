"""Compares every back end with the oracle on seeded random calls.

    python -m tests.fuzz --cases 1000 --seed 0 [--device cuda]

To add an op, write a function that draws its arguments and list it in `DRAWS`.
"""

import argparse
import sys

import torch

from boxops import reference
from tests import generators as make
from tests.backends import BACKENDS, assert_same
from tests.generators import pick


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


def draw_box_iou(rng, most):
    fmt, batch = pick(rng, make.FORMATS), [draw_size(rng, 3) for _ in range(draw_size(rng, 2))]
    sides = []
    for _ in range(2):
        own_batch = [pick(rng, (size, 1)) for size in batch[draw_size(rng, 2) :]]
        sides.append(draw_boxes(rng, (*own_batch, draw_size(rng, most // 4)), fmt))
    return (*sides, fmt)


def draw_nms(rng, most):
    count = pick(rng, (draw_size(rng, most), int(rng.integers(most))))
    threshold, fmt = draw_threshold(rng), "xyxy"
    if rng.random() < 0.3:
        dtype = pick(rng, make.EXPONENTS)
        offset = pick(rng, (0, 1, -1)) * 10 ** rng.uniform(-4, 0) / torch.finfo(dtype).eps
        exponents = pick(rng, make.EXPONENTS[dtype])
        boxes = make.planted_pairs(rng, count // 2, threshold, dtype, offset, exponents)
    else:
        fmt = pick(rng, make.FORMATS)
        boxes = draw_boxes(rng, (count,), fmt)
    return boxes, draw_scores(rng, len(boxes)), threshold, draw_limit(rng, count), fmt


def draw_batched_nms(rng, most):
    boxes, scores, *options = draw_nms(rng, most)
    labels = make.labels(rng, len(boxes), pick(rng, make.LABELS), pick(rng, make.INTEGERS))
    return boxes, scores, draw_view(rng, labels), *options


def draw_multiclass_nms(rng, most):
    shape = pick(rng, (1, draw_size(rng, 4))), draw_size(rng, most), draw_size(rng, 40)
    fmt = pick(rng, make.FORMATS)
    boxes = draw_boxes(rng, shape if rng.random() < 0.2 else shape[:2], fmt)
    thresholds = pick(rng, (-torch.inf, 0.0, 0.5, 0.7, rng.random())), draw_threshold(rng)
    modes = (rng.random(2) < 0.5).tolist()
    limits = draw_size(rng, most // 10), *modes, draw_limit(rng, 10 * most)
    return boxes, draw_scores(rng, *shape), *thresholds, *limits, fmt


DRAWS = {
    "box_iou": draw_box_iou,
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
    parser.add_argument("--boxes", type=int, default=2000, help="the most boxes an image")
    parser.add_argument("--device", choices=("cpu", "cuda"), help="default: all back ends")
    options = parser.parse_args(argv)
    backends = [backend for backend in BACKENDS if options.device in (None, backend.device)]
    if not backends:
        parser.error(f"this machine has no {options.device} back end")

    runs = failures = 0
    for case in range(options.first, options.first + options.cases):
        op, args = draw_case(options.seed, case, options.boxes)
        expected = getattr(reference, op)(*args)
        for backend in backends:
            if not backend.fits(op, *args):
                continue
            runs += 1
            try:
                assert_same(backend.run(op, *args), expected)
            except (AssertionError, RuntimeError, ValueError) as error:
                failures += 1
                print(f"case {case}, {backend.id}: {op}({', '.join(map(describe, args))})\n{error}")
    print(f"{failures} failures in {runs} runs on {', '.join(backend.id for backend in backends)}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
