"""`box_iou` with `metric`, `aligned` and `eps`, and the losses, for axis-aligned boxes."""

import itertools

import pytest
import torch

from tests import generators as make
from tests.backends import assert_same

every_metric = pytest.mark.parametrize("metric", make.METRICS)


@every_metric
def test_layouts(backend, metric):
    rng = make.seeded(0)
    for layout, dtype in itertools.product(make.LAYOUTS, make.EXPONENTS):
        fmt = make.pick(rng, make.FORMATS)
        boxes = make.boxes(rng, 45, layout=layout, dtype=dtype, fmt=fmt)
        backend.check("box_iou", boxes[:20], boxes, fmt, metric)


@every_metric
def test_sizes_around_vectors_tiles_and_threads(backend, metric):
    boxes = make.boxes(make.seeded(1), 1100, layout="all_sizes")
    for rows, columns in ((0, 5), (5, 0), (1, 1), (7, 9), (17, 33), (2, 513), (515, 3), (200, 201)):
        backend.check("box_iou", boxes[:rows], boxes[550 : 550 + columns], "xyxy", metric)
    for count in (0, 1, 7, 8, 17, 513):
        backend.check("box_iou", boxes[:count], boxes[550 : 550 + count], "xyxy", metric, True)


@every_metric
def test_special_coordinates_and_scales(backend, metric):
    values = torch.tensor([torch.nan, -torch.inf, -0.0, 1, torch.inf])
    special = torch.cartesian_prod(values, values, values, values)
    backend.check("box_iou", special[::7], special, "xyxy", metric)
    for dtype, exponents in make.SCALES:
        boxes = make.planted_pairs(make.seeded(2), 8, 0.6, dtype, exponents=exponents)
        backend.check("box_iou", boxes, boxes, "xyxy", metric, False, 0.0)


@every_metric
def test_dtypes_and_views(backend, metric):
    rng = make.seeded(3)
    boxes = make.boxes(rng, 2, 2, 19, layout="lattice")
    for i, dtype in enumerate(make.FLOATS + make.INTEGERS):
        first = make.pick(rng, make.VIEWS.values())(boxes[0].to(dtype))
        second = make.pick(rng, make.VIEWS.values())(boxes[1].to(make.pick(rng, make.FLOATS)))
        backend.check("box_iou", first, second, "xywh", metric, i % 3 == 0, 0.25)


@every_metric
def test_aligned_is_the_diagonal(backend, metric):
    boxes1, boxes2 = make.boxes(make.seeded(4), 2, 70, layout="degenerate")
    matrix = backend.run("box_iou", boxes1, boxes2, "xyxy", metric)
    assert_same(backend.run("box_iou", boxes1, boxes2, "xyxy", metric, True), matrix.diagonal())


@pytest.mark.parametrize(
    "shape1, shape2",
    [
        *(((9,), (1,)), ((1,), (600,)), ((0,), (1,)), ((3, 9), (9,)), ((2, 1, 9), (3, 1))),
        *(((0, 9), (9,)), ((300, 2), (300, 2)), ((50_001,), (50_001,))),
    ],
    ids=str,
)
def test_aligned_boxes_broadcast(backend, shape1, shape2):
    rng = make.seeded(5)
    boxes1, boxes2 = (make.boxes(rng, *shape, layout="all_sizes") for shape in (shape1, shape2))
    backend.check("box_iou", boxes1, boxes2, "xyxy", "iof", True)
    backend.check("box_iou_loss", boxes1, boxes2, "giou")


@pytest.mark.parametrize("metric", make.LOSSES)
def test_losses(backend, metric):
    rng = make.seeded(6)
    for layout, eps in itertools.product(("lattice", "degenerate", "nested"), (1e-7, 0.0, 0.3)):
        dtype = make.pick(rng, make.FLOATS + make.INTEGERS * (layout == "lattice"))
        boxes = make.boxes(rng, 12, layout=layout, dtype=dtype)
        backend.check("box_iou_loss", boxes[:, None], boxes, metric, eps)
