import itertools
from functools import partial

import pytest
import torch
from torch import tensor
from torchvision import ops as vision

from boxops import box_area, box_convert, box_iou
from boxops_numpy._formats import ROTATED_FORMATS
from tests import generators as make
from tests.backends import assert_same

DTYPES = (*make.FLOATS, *make.SIGNED, torch.uint8)
PAIRS = list(itertools.product(make.FORMATS, repeat=2))
ROTATED_PAIRS = list(itertools.product(ROTATED_FORMATS, repeat=2))


def rotated(fmt, *shape):
    """Overlapping float64 boxes at any angle, all of whose coordinates int8 holds."""
    numbers = make.seeded(3).uniform([40, 40, 9, 9, -120], [70, 70, 40, 40, 120], (*shape, 5))
    return vision.box_convert(tensor(numbers), "cxcywhr", fmt)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(0,), (20,), (2, 3, 5)], ids=str)
def test_values_and_types_are_torchvisions(shape, dtype):
    layout = "clusters" if dtype in (torch.float32, torch.float64) else "lattice"
    for in_fmt, out_fmt in PAIRS:
        boxes = make.boxes(make.seeded(0), *shape, layout=layout, dtype=dtype, fmt=in_fmt)
        assert_same(box_area(boxes, in_fmt), vision.box_area(boxes, in_fmt))
        assert_same(box_convert(boxes, in_fmt, out_fmt), vision.box_convert(boxes, in_fmt, out_fmt))


@pytest.mark.parametrize(
    "dtype, box, area, area_type",
    [
        (torch.float16, [0, 0, 300, 300], 90_000, torch.float32),
        (torch.uint8, [0, 0, 255, 255], 255**2, torch.int32),
        (torch.int8, [-128, -128, 127, 127], 255**2, torch.int32),
        (torch.int16, [-30_000, -30_000, 30_000, 30_000], 60_000**2, torch.int64),
        (torch.uint16, [0, 0, 65_535, 65_535], 65_535**2, torch.int64),
        (torch.int32, [0, 0, 100_001, 100_001], 100_001**2, torch.int64),
        (torch.int32, [-(2**31), -(2**31), 2**30, 2**30], 9 * 2**60, torch.float64),
        (torch.int64, [2**62, 0, 2**62 + 3, 5], 15, torch.int64),
        (torch.int64, [0, 0, 2**40, 2**40], 2**80, torch.float64),
        (torch.uint64, [2**63, 0, 2**63 + 3, 5], 15, torch.int32),
    ],
)
def test_areas_never_overflow(dtype, box, area, area_type):
    got = box_area(tensor([box], dtype=dtype))
    assert (got.tolist(), got.dtype) == ([area], area_type)


@pytest.mark.parametrize(
    "dtype, box, in_fmt, out_fmt, converted",
    [
        (torch.uint8, [200, 200, 100, 100], "xywh", "xyxy", [200, 200, 300, 300]),
        (torch.uint8, [200, 200, 250, 251], "xyxy", "cxcywh", [225, 225.5, 50, 51]),
        (torch.uint8, [9, 9, 4, 4], "xyxy", "xywh", [9, 9, -5, -5]),
        (torch.uint64, [9, 9, 4, 4], "xyxy", "xywh", [9, 9, -5, -5]),
        (torch.int8, [-100, 0, 100, 1], "xyxy", "xywh", [-100, 0, 200, 1]),
        (torch.int64, [2**62, 0, 2**62, 1], "xywh", "xyxy", [2**62, 0, 2**63, 1]),
        (torch.uint8, [5, 5, 20, 2, 0], "cxcywhr", "xywhr", [-5, 4, 20, 2, 0]),
        (torch.int64, [-(2**63), 0, 2**62, 0, 0], "cxcywhr", "xywhr", [-5 * 2**61, 0, 2**62, 0, 0]),
        (torch.float16, [40_000, 0, 40_064, 2], "xyxy", "cxcywh", [40_032, 1, 64, 2]),
        (torch.float32, [2.0**127, 0, 2.0**127, 2], "xyxy", "cxcywh", [2**127, 1, 0, 2]),
    ],
)
def test_conversions_never_overflow(dtype, box, in_fmt, out_fmt, converted):
    assert box_convert(tensor([box], dtype=dtype), in_fmt, out_fmt).tolist() == [converted]


@pytest.mark.parametrize("in_fmt, out_fmt", PAIRS)
def test_gradients(in_fmt, out_fmt):
    boxes = make.boxes(make.seeded(1), 3, dtype=torch.float64, fmt=in_fmt).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda boxes: (box_area(boxes, in_fmt), box_convert(boxes, in_fmt, out_fmt)), boxes
    )


@pytest.mark.parametrize("in_fmt, out_fmt", PAIRS)
def test_the_result_is_a_copy(in_fmt, out_fmt):
    boxes = torch.ones(2, 4)
    box_convert(boxes, in_fmt, out_fmt).zero_()
    assert boxes.eq(1).all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.int16], ids=str)
@pytest.mark.parametrize("device", ["meta", *["cuda"] * torch.cuda.is_available()])
def test_other_devices(device, dtype):
    boxes = make.boxes(make.seeded(2), 5, layout="lattice", dtype=dtype)
    for function in (box_area, lambda boxes: box_convert(boxes, "xyxy", "xywh")):
        torch.testing.assert_close(function(boxes.to(device)), function(boxes).to(device))


@pytest.mark.parametrize("dtype", [*make.FLOATS, *make.SIGNED], ids=str)
@pytest.mark.parametrize("shape", [(0,), (), (2, 30)], ids=str)
def test_rotated_values_and_types_are_torchvisions(shape, dtype):
    for in_fmt, out_fmt in ROTATED_PAIRS:
        boxes = rotated(in_fmt, *shape).to(dtype)
        got = box_convert(boxes, in_fmt, out_fmt)
        assert got.dtype == vision.box_convert(boxes, in_fmt, out_fmt).dtype
        exact = vision.box_convert(boxes.double(), in_fmt, out_fmt)
        if dtype.is_floating_point:
            torch.testing.assert_close(got, exact.to(dtype))
        else:
            torch.testing.assert_close(got.double(), exact, rtol=0, atol=0.5 + 1e-9)


@pytest.mark.parametrize("in_fmt, out_fmt", ROTATED_PAIRS)
def test_a_rotated_conversion_keeps_areas_and_overlaps(in_fmt, out_fmt):
    boxes = rotated(in_fmt, 20)
    converted = box_convert(boxes, in_fmt, out_fmt)
    torch.testing.assert_close(box_area(converted, out_fmt), rotated("xywhr", 20)[:, 2:4].prod(1))
    expected = box_iou(boxes, boxes, in_fmt)
    torch.testing.assert_close(box_iou(converted, converted, out_fmt), expected)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("start", range(4))
def test_corners_may_start_anywhere_and_run_either_way(start, direction):
    order = (start + direction * torch.arange(4)) % 4
    corners = rotated("xyxyxyxy", 20).view(20, 4, 2)[:, order].flatten(1)
    converted = box_convert(corners, "xyxyxyxy", "cxcywhr")
    assert box_iou(converted, rotated("cxcywhr", 20), "cxcywhr", aligned=True).min() > 1 - 1e-9


@pytest.mark.parametrize(
    "dtype, box, fmt, area, area_type",
    [
        (torch.float16, [0, 0, 300, 300, 45], "cxcywhr", 90_000, torch.float32),
        (torch.uint8, [0, 0, 255, 255, 45], "xywhr", 255**2, torch.int32),
        (torch.uint8, [0, 0, 0, 255, 9, 9, 254, 0], "xyxyxyxy", 2290.5, torch.float32),
    ],
)
def test_rotated_areas(dtype, box, fmt, area, area_type):
    got = box_area(tensor([box], dtype=dtype), fmt)
    assert (got.tolist(), got.dtype) == ([area], area_type)


@pytest.mark.parametrize("in_fmt, out_fmt", ROTATED_PAIRS)
def test_rotated_gradients(in_fmt, out_fmt):
    assert torch.autograd.gradcheck(
        lambda boxes: (box_area(boxes, in_fmt), box_convert(boxes, in_fmt, out_fmt)),
        rotated(in_fmt, 2).requires_grad_(),
    )


@pytest.mark.filterwarnings(r"ignore:`torch\.jit\.")
@pytest.mark.parametrize("in_fmt", ROTATED_FORMATS)
@pytest.mark.parametrize("out_fmt", ["xyxy", "xywh", "cxcywh"])
def test_a_rotated_box_becomes_its_upright_bounds(in_fmt, out_fmt):
    corners = rotated("xyxyxyxy", 2, 9).unflatten(-1, (4, 2))
    expected = box_convert(torch.cat((corners.amin(-2), corners.amax(-2)), -1), "xyxy", out_fmt)
    convert = partial(box_convert, in_fmt=in_fmt, out_fmt=out_fmt)
    boxes = rotated(in_fmt, 2, 9)
    torch.testing.assert_close(convert(boxes), expected)
    torch.testing.assert_close(torch.jit.script(box_convert)(boxes, in_fmt, out_fmt), expected)
    assert convert(boxes[:, :0]).shape == (2, 0, 4)
    assert torch.autograd.gradcheck(convert, boxes[0, :2].requires_grad_())


def test_the_bounds_of_integer_boxes_are_rounded():
    bounds = box_convert(tensor([[50, 50, 40, 10, 90], [0, 0, 10, 10, 45]]), "cxcywhr", "xyxy")
    assert bounds.dtype == torch.int64 and bounds.tolist() == [[45, 30, 55, 70], [-7, -7, 7, 7]]


def there_and_back(boxes):
    corners = box_convert(boxes, "cxcywhr", "xyxyxyxy")
    return box_convert(corners, "xyxyxyxy", "cxcywhr"), box_area(corners, "xyxyxyxy")


@pytest.mark.filterwarnings(r"ignore:`torch\.jit\.", "error::torch.jit.TracerWarning")
def test_rotated_formats_in_torchscript():
    boxes = rotated("cxcywhr", 5)
    for graph in torch.jit.script(there_and_back), torch.jit.trace(there_and_back, boxes[:2]):
        torch.testing.assert_close(graph(boxes), there_and_back(boxes))


@pytest.mark.parametrize(
    "function, args, message",
    [
        (box_area, (torch.ones(2, 4), "yxyx"), "fmt must be 'xyxy', .*got 'yxyx'"),
        (box_area, (torch.ones(2, 5),), r"boxes must have shape \[..., 4\], got \[2, 5\]"),
        (box_area, (torch.ones(()),), r"boxes must have shape \[..., 4\], got \[\]"),
        (box_area, (torch.ones(2, 4).bool(),), "boxes must have an integer or .*got torch.bool"),
        (box_convert, (torch.ones(2, 4), "XYXY", "xyxy"), "in_fmt must be .*got 'XYXY'"),
        (box_convert, (torch.ones(2, 4), "xyxy", ""), "out_fmt must be .*got ''"),
        (box_convert, (torch.ones(4, 2), "xyxy", "xyxy"), r"boxes must .*got \[4, 2\]"),
        (box_area, (torch.ones(2, 5), "xyxyxyxy"), r"shape \[..., 8\], got \[2, 5\]"),
        (box_convert, (torch.ones(2, 4), "xywhr", "cxcywhr"), r"shape \[..., 5\], got \[2, 4\]"),
        (box_convert, (torch.ones(2, 5), "xywhr", "yxyx"), "out_fmt must be .*got 'yxyx'"),
        (box_convert, (torch.ones(2, 4), "xywh", "xywhr"), "be axis-aligned, .*got 'xywhr'"),
        (box_convert, (torch.ones(2, 4).cfloat(), "xyxy", "xywh"), "got torch.complex64"),
    ],
)
def test_bad_arguments(function, args, message):
    with pytest.raises(ValueError, match=message):
        function(*args)


@pytest.mark.parametrize("reach, dtype", [(16383, torch.int32), (23171, torch.int64)])
def test_an_int32_area_widens_only_when_it_must(reach, dtype):
    boxes = torch.tensor([[-reach, -reach, reach, reach]], dtype=torch.int32)
    for function in (box_area, torch.jit.script(box_area)):
        assert function(boxes).dtype == dtype and function(boxes).item() == 4 * reach**2
