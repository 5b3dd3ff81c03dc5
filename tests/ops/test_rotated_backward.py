"""The gradient kernels on rotated boxes."""

import itertools

import numpy as np
import pytest
import torch

from tests import generators as make
from tests.ops.test_backward import AWKWARD, calls, check
from tests.ops.test_rotated import KINDS, quadrilaterals, sides

every_metric = pytest.mark.parametrize("metric", make.ROTATED_METRICS)


def upright_as_cxcywhr(corners):
    low, high = corners.double().chunk(2, -1)
    return torch.cat(((low + high) / 2, high - low, 0 * low[..., :1]), -1)


@every_metric
def test_formats_dtypes_and_views(torch_backend, metric):
    rng = make.seeded(0)
    views, dtypes = itertools.cycle(make.VIEWS.values()), itertools.cycle(make.EXPONENTS)
    for fmt, aligned in itertools.product(make.ROTATED, (False, True)):
        first, second = make.rotated_boxes(rng, 2, 19, fmt=fmt, dtype=next(dtypes))
        gradients = check(torch_backend, next(views)(first), second, fmt, metric, aligned)
        assert all(gradient.any() for gradient in gradients)


@every_metric
def test_concave_quadrilaterals_of_either_winding(torch_backend, metric):
    check(torch_backend, *quadrilaterals(40).chunk(2), "xyxyxyxy", metric)


@pytest.mark.parametrize(
    "shape1, shape2", [((0,), (5,)), ((515,), (3,)), ((2, 1, 5), (3, 9))], ids=str
)
def test_sizes_and_batches(torch_backend, shape1, shape2):
    rng = make.seeded(1)
    first, second = make.rotated_boxes(rng, *shape1), make.rotated_boxes(rng, *shape2)
    for metric in ("iou", "probiou"):
        check(torch_backend, first, second, "cxcywhr", metric)


@pytest.mark.parametrize("kind", KINDS)
def test_hard_pairs_have_finite_gradients(torch_backend, kind):
    for fmt, metric in itertools.product(make.ROTATED, ("iou", "probiou")):
        for call in calls(*sides(kind, fmt, torch.float64), fmt, metric, True):
            gradient = torch_backend.check_against_cpu(*call)
            assert gradient.isfinite().all()
            assert kind != "equal" or gradient.abs().max() < 1e-9


@every_metric
@pytest.mark.parametrize("degrees", [0, 90, 31])
def test_awkward_pairs(torch_backend, metric, degrees):
    """Turned together, boxes share their edges as before, but only to within rounding."""
    upright = upright_as_cxcywhr(AWKWARD)
    turn = np.exp(-1j * np.radians(degrees))
    turned = upright + upright.new_tensor([0, 0, 0, 0, degrees])
    turned[:, :2] = torch.view_as_real(torch.complex(upright[:, 0], upright[:, 1]) * turn)
    empty = (upright[:, 2:4] <= 0).any(1)
    plain = upright[:, None, :4], upright[:, :4], "cxcywh"
    for ours, theirs in zip(
        calls(turned[:, None], turned, "cxcywhr", metric, True),
        calls(*plain, metric, True),
        strict=True,
    ):
        gradient = torch_backend.check_against_cpu(*ours)
        assert gradient.isfinite().all()
        assert not gradient[empty].any() and not gradient[:, empty].any()
        if metric in ("iou", "iof"):  # tied sides get half, as upright ones do
            torch.testing.assert_close(gradient[..., 2:4], torch_backend.run(*theirs)[..., 2:])


@every_metric
def test_nan_reaches_the_gradient(torch_backend, metric):
    boxes = torch.tensor([1.0, 1, 2, 2, 30]).repeat(5, 1)
    for call in calls(boxes.clone().fill_diagonal_(torch.nan), boxes, "cxcywhr", metric, True):
        assert torch_backend.check_against_cpu(*call).isnan().any(1).all()
