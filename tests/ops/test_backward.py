"""The gradient kernels, against autograd through the oracle."""

import itertools

import pytest
import torch

from tests import generators as make
from tests.backends import assert_same

every_metric = pytest.mark.parametrize("metric", make.METRICS)

# Equal, touching, sharing sides, equally large, a point, lines, and inverted on one axis or both.
AWKWARD = torch.tensor(
    [
        *([0.0, 0, 4, 2], [4, 0, 6, 2], [4, 2, 5, 5], [0, 0, 2, 2], [1, 0, 3, 4], [1, 1, 1, 1]),
        *([1, 0, 1, 3], [1, 1, 1, 5], [0, 1, 3, 1], [3, 0, 1, 2], [4, 1, 0, 5], [3, 3, 0, 1]),
    ]
)


def calls(boxes1, boxes2, fmt, metric, aligned=False, eps=1e-7, loss=False):
    """The call for each side's gradient, with random weights coming in."""
    rows, columns = boxes1.shape[:-1], boxes2.shape[:-1]
    if not aligned:
        rows, columns = (*rows, 1), (*columns[:-1], 1, columns[-1])
    weights = make.scores(make.seeded(0), *torch.broadcast_shapes(rows, columns)) - 0.3
    for by_second in (False, True):
        yield (
            "box_iou_backward",
            weights,
            boxes1,
            boxes2,
            fmt,
            metric,
            aligned,
            eps,
            loss,
            by_second,
        )


def check(torch_backend, *args, **keywords):
    return [torch_backend.check(*call) for call in calls(*args, **keywords)]


@every_metric
def test_formats_and_tied_coordinates(torch_backend, metric):
    rng = make.seeded(1)
    for fmt, dtype in itertools.product(make.FORMATS, make.EXPONENTS):
        for layout, aligned in (("clusters", False), ("lattice", False), ("lattice", True)):
            sides = make.boxes(rng, 2, 19, layout=layout, dtype=dtype, fmt=fmt)
            check(torch_backend, *sides, fmt, metric, aligned)


@every_metric
@pytest.mark.parametrize("eps", [1e-7, 0.0, 0.3])
def test_awkward_pairs(torch_backend, metric, eps):
    for dtype, loss in itertools.product(make.EXPONENTS, {False, metric in make.LOSSES}):
        boxes = AWKWARD.to(dtype)
        for gradient in check(
            torch_backend, boxes[:, None], boxes, "xyxy", metric, True, eps, loss
        ):
            assert gradient.isfinite().all()


@every_metric
def test_nan_reaches_the_gradient(torch_backend, metric):
    broken = torch.tensor([0.0, 0, 2, 2]).repeat(4, 1).fill_diagonal_(torch.nan)
    for call in calls(broken, AWKWARD[:4], "xyxy", metric, True):
        assert torch_backend.check_against_cpu(*call).isnan().any(1).all()


@pytest.mark.parametrize(
    "shape1, shape2",
    [
        *(((0,), (5,)), ((0, 3), (5,)), ((1,), (1,)), ((64,), (65,)), ((513,), (17,))),
        *(((3,), (2500,)), ((2, 1, 5), (3, 70)), ((200, 3), (200, 2)), ((2,), (70_001,))),
        ((1100,), (600,)),
    ],
    ids=str,
)
def test_sizes_and_batches(torch_backend, shape1, shape2):
    rng = make.seeded(2)
    sides = [make.boxes(rng, *shape, layout="lattice").double() for shape in (shape1, shape2)]
    for call in calls(*sides, "xyxy", "giou"):
        assert_same(torch_backend.check(*call), torch_backend.run(*call))


@pytest.mark.parametrize(
    "shape1, shape2",
    [((0,), (1,)), ((1,), (600,)), ((3, 9), (9,)), ((2, 1, 9), (3, 1)), ((20_001,), (20_001,))],
    ids=str,
)
def test_aligned_boxes_broadcast(torch_backend, shape1, shape2):
    rng = make.seeded(3)
    sides = [make.boxes(rng, *shape) for shape in (shape1, shape2)]
    check(torch_backend, *sides, "xyxy", "ciou", aligned=True, loss=True)


@pytest.mark.parametrize("dtype", [*make.FLOATS, torch.int32], ids=str)
def test_dtypes_and_views(torch_backend, dtype):
    rng = make.seeded(4)
    first, second = make.boxes(rng, 2, 2, 19, layout="lattice")
    for view, other in zip(make.VIEWS.values(), itertools.cycle(make.FLOATS)):
        for op, weights, *rest in calls(view(first.to(dtype)), second.to(other), "xywh", "diou"):
            torch_backend.check(op, view(weights.to(other)), *rest)
