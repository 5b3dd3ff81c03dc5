import itertools

import pytest
import torch

from tests import generators as make


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32], ids=str)
def test_sizes_around_vector_widths(backend, dtype):
    boxes = make.boxes(make.seeded(0), 130, layout="lattice", dtype=dtype)
    widths = (0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 65)
    for rows, columns in itertools.product((0, 1, 2, 5, 17, 33), widths):
        backend.check("box_iou", boxes[:rows], boxes[65 : 65 + columns])


@pytest.mark.parametrize(
    "rows, columns",
    [
        *((199, 201), (200, 200), (511, 513), (513, 511), (512, 512), (33, 1025), (1025, 33)),
        *((3, 15_001), (15_001, 3), (1, 70_001), (70_001, 1)),
    ],
)
def test_sizes_around_tiles_and_threads(backend, rows, columns):
    boxes = make.boxes(make.seeded(1), rows + columns, layout="all_sizes")
    backend.check("box_iou", boxes[:rows], boxes[rows:])


@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_layouts_in_each_format_and_float_type(backend, layout):
    for fmt, dtype in itertools.product(make.FORMATS, make.FLOATS):
        boxes = make.boxes(make.seeded(2), 70, layout=layout, dtype=dtype, fmt=fmt)
        backend.check("box_iou", boxes[:45], boxes, fmt)


@pytest.mark.parametrize("dtype", make.EXPONENTS, ids=str)
def test_scales_that_underflow_and_overflow(backend, dtype):
    for exponents in make.EXPONENTS[dtype]:
        boxes = make.planted_pairs(make.seeded(3), 30, 0.6, dtype, exponents=exponents)
        backend.check("box_iou", boxes, boxes)


@pytest.mark.parametrize("dtype", make.EXPONENTS, ids=str)
def test_each_mix_of_special_coordinates(backend, dtype):
    values = torch.tensor([torch.nan, -torch.inf, -0.0, 1, torch.inf], dtype=dtype)
    boxes = torch.cartesian_prod(values, values, values, values)
    backend.check("box_iou", boxes, boxes)


@pytest.mark.parametrize("first", make.FLOATS + make.INTEGERS, ids=str)
def test_each_pair_of_dtypes(backend, first):
    rng = make.seeded(4)
    boxes = make.boxes(rng, 30, layout="lattice", dtype=torch.float64) + make.scores(rng, 30, 4)
    for second in make.FLOATS + make.INTEGERS:
        backend.check(
            "box_iou", boxes[:11].to(first), boxes.to(second), make.pick(rng, make.FORMATS)
        )


@pytest.mark.parametrize("dtype", make.INTEGERS, ids=str)
def test_integers_at_the_ends_of_their_range(backend, dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    ends = (low, high // 2 + 1, high)
    boxes = torch.tensor(list(itertools.product(ends, repeat=4)), dtype=dtype)
    for fmt in make.FORMATS:
        backend.check("box_iou", boxes, boxes, fmt)


@pytest.mark.parametrize(
    "shape1, shape2",
    [
        ((3, 5), (3, 9)),
        ((3, 5), (9,)),
        ((5,), (2, 3, 9)),
        ((2, 1, 5), (1, 3, 9)),
        ((2, 1, 3, 1), (4, 1, 2)),
        ((2, 1, 2, 1, 2, 1, 2, 2, 3), (2, 2, 2, 2, 2, 2, 1, 2, 3)),
        ((0, 5), (1, 9)),
        ((2, 0), (2, 9)),
        ((2, 5), (2, 0)),
        ((2, 150), (2, 530)),
        ((700, 8), (700, 9)),
        ((70_000, 1), (2,)),
    ],
    ids=str,
)
def test_batches_broadcast(backend, shape1, shape2):
    rng = make.seeded(5)
    boxes1, boxes2 = (make.boxes(rng, *shape, layout="all_sizes") for shape in (shape1, shape2))
    backend.check("box_iou", boxes1, boxes2)


@pytest.mark.parametrize("dtype", [*make.FLOATS, torch.uint8], ids=str)
def test_views(backend, dtype):
    boxes1, boxes2 = make.boxes(make.seeded(6), 2, 2, 3, 19, layout="lattice", dtype=dtype)
    for view in make.VIEWS.values():
        backend.check("box_iou", view(boxes1), boxes2)
        backend.check("box_iou", boxes1, view(boxes2))
    backend.check("box_iou", boxes1[:1].expand(2, 3, 19, 4), boxes2[:, :, :1].expand(2, 3, 9, 4))
    backend.check("box_iou", boxes1[..., :1].expand(2, 3, 19, 4), boxes2, "xywh")


def test_autocast_changes_nothing(backend):
    boxes = make.boxes(make.seeded(7), 40)
    with torch.autocast(backend.device, dtype=torch.float16):
        backend.check("box_iou", boxes, boxes)
        backend.check("nms", boxes, make.scores(make.seeded(7), 40), 0.5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16], ids=str)
@pytest.mark.parametrize("metric", ["iou", "iof", "giou"])
def test_a_few_boxes_against_a_grid_that_they_mostly_miss(backend, metric, dtype):
    corners = 8.0 * torch.cartesian_prod(torch.arange(50), torch.arange(40))
    grid = torch.cat((corners, corners + 8), 1).to(dtype)
    grid[700, 3], grid[1300], grid[1900, 2] = torch.nan, grid[0].flip(0), torch.inf
    few = [
        [3, 3, 20, 20],
        [104, 0, 112, 9],
        [9, 9, 0, 0],
        [-9, -9, 0, 0],
        [900, 900, 910, torch.nan],
    ]
    few = torch.tensor(few, dtype=dtype)
    backend.check("box_iou", few, grid, metric=metric)
    backend.check("box_iou", grid, few, metric=metric)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_half_precision_number_is_read_as_its_float(backend, dtype):
    boxes = torch.zeros(2**16, 4, dtype=dtype)
    boxes[:, 2], boxes[:, 3] = torch.arange(-(2**15), 2**15).short().view(dtype), 1
    backend.check("box_iou", boxes, torch.tensor([[-1.0, 0, 1, 1]]), metric="giou")
