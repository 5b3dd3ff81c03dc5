"""The `try_` ops: they give the bits of the plain PyTorch forms, and stand back where they must."""

import math
from contextlib import contextmanager
from itertools import permutations
from unittest import mock

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor

import boxops
from tests import generators as make
from tests.backends import assert_same, cpu_settings
from tests.generators import pick

pytestmark = pytest.mark.filterwarnings(r"ignore:`torch\.jit\.", "error::torch.jit.TracerWarning")

DTYPES = (*make.FLOATS, *make.INTEGERS)
WIDTHS = dict.fromkeys(make.FORMATS, 4) | {"cxcywhr": 5, "xywhr": 5, "xyxyxyxy": 8}
CONVERSIONS = [*permutations(make.FORMATS, 2), *permutations(make.ROTATED, 2)]
SETTINGS = [(target, n) for target in boxops.build_info()["simd_targets"] for n in (1, 3)]
VIEWS = (*make.VIEWS.values(), torch.clone, torch.clone, lambda x: x[:1].expand_as(x))
ONES = torch.ones(3, 4)
ops = torch.ops.boxops


def plainly(function, *args):
    with mock.patch(f"{function.__module__}.has_shortcut", lambda *tensors: False):
        return function(*args)


def draw_numbers(rng, shape, dtype):
    """Ordinary numbers, with or without some at the edges of the type and of the kernels' steps."""
    share = pick(rng, (0, 0.002, 0.1))
    if dtype.is_floating_point:
        numbers = rng.normal(size=shape) * pick(rng, (3, 300))
        tiny = torch.finfo(dtype).tiny
        edges = (*make.SPECIAL, torch.finfo(dtype).max, tiny, -tiny / 3, 90, 180)
        chosen = torch.tensor(rng.choice(edges, shape))
    else:
        limits = torch.iinfo(dtype)
        numbers = rng.integers(0, 30, shape) + 30 * (torch.arange(shape[-1]).numpy() % 4 > 1)
        power = 2 ** pick(rng, (7, 8, 14, 15, 16, 26, 31, 32, 51, 53, 63, 64))
        edges = [
            min(max(x, limits.min), limits.max) for x in (-power - 1, -power, power - 1, power)
        ]
        chosen = torch.tensor([(x + 2**63) % 2**64 - 2**63 for x in edges])[
            rng.integers(4, size=shape)
        ]
    mixed = torch.where(torch.tensor(rng.random(shape) < share), chosen, torch.tensor(numbers))
    return pick(rng, VIEWS)(mixed.to(dtype))


def draw_leading(rng):
    few, many = int(rng.integers(4)), int(rng.integers(1200))
    return pick(rng, ((), (few,), (many,), (many,), (few, many), (many, few), (2, few, 1, 5)))


def draw_regression(rng, leading, dtype, width):
    sides = [leading, leading]
    if rng.random() < 0.5:
        sides = [[pick(rng, (n, n, 1)) for n in leading[rng.integers(2) :]] for _ in sides]
    first = draw_numbers(rng, (*sides[0], width), dtype)
    anchors = draw_numbers(rng, (*sides[1], 4), pick(rng, (dtype, pick(rng, DTYPES))))
    return first, anchors, pick(rng, ((1, 1, 1, 1), (10.0, 9.0, 5.5, 0.3)))


def draw_calls(rng, dtype, draw_leading=draw_leading):
    for fmt, width in WIDTHS.items():
        yield boxops.box_area, (draw_numbers(rng, (*draw_leading(rng), width), dtype), fmt)
    for formats in CONVERSIONS:
        boxes = draw_numbers(rng, (*draw_leading(rng), WIDTHS[formats[0]]), dtype)
        yield boxops.box_convert, (boxes, *formats)
    for classes in (1, pick(rng, (0, 2, 7))):
        yield boxops.encode_boxes, draw_regression(rng, draw_leading(rng), dtype, 4)
        decoding = draw_regression(rng, draw_leading(rng), dtype, 4 * classes)
        yield boxops.decode_boxes, (*decoding, pick(rng, (0.0, 4.1, math.inf)))


def draw_grid(rng, dtype):
    grid = rng.integers(12, size=2).tolist()
    stride = pick(rng, (8, (3, 16), (2**40 + 1, 2**23 + 1)))
    sizes = (rng.integers(8, 999, rng.integers(1, 4)) / pick(rng, (1, 3))).tolist()
    return grid, stride, sizes, pick(rng, ((0.5, 1, 2), rng.uniform(0.2, 5, 2).tolist())), dtype


def compare(function, args):
    expected = plainly(function, *args)
    for settings in SETTINGS:
        with cpu_settings(*settings):
            assert_same(function(*args), expected)


def fuzz(dtype, seed):
    rng = make.seeded(seed, DTYPES.index(dtype))
    for call in draw_calls(rng, dtype):
        compare(*call)
    compare(boxops.anchor_grid, draw_grid(rng, dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_both_forms_give_the_same_bits(dtype):
    for seed in range(3):
        fuzz(dtype, seed)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32], ids=str)
def test_enough_boxes_for_threads(dtype):
    rng = make.seeded(0)
    for call in list(draw_calls(rng, dtype, lambda rng: (3, 12_001)))[::4]:
        compare(*call)
    compare(boxops.anchor_grid, ((130, 131), 8, (32, 50), (0.5, 2), dtype))


def everything(boxes):
    corners = boxops.box_convert(torch.cat((boxes, boxes[..., :1]), -1), "cxcywhr", "xyxyxyxy")
    anchors = boxops.anchor_grid((1, 1), 8, [32.0], [1.0], device=boxes.device)
    return (
        boxops.box_area(boxes),
        boxops.box_convert(boxes, "xyxy", "cxcywh"),
        corners,
        boxops.box_convert(corners, "xyxyxyxy", "cxcywhr"),
        boxops.encode_boxes(boxes, anchors),
        boxops.encode_boxes(anchors, boxes),
        boxops.decode_boxes(boxes, anchors),
        boxops.decode_boxes(anchors, boxes),
    )


@pytest.fixture(scope="module", params=["eager", "script"])
def function(request):
    return everything if request.param == "eager" else torch.jit.script(everything)


def some_boxes(dtype=torch.float64):
    return torch.tensor([[21, 22, 25, 29], [23, 21, 24, 23], [20, 22, 27, 28]], dtype=dtype)


@contextmanager
def no_plain_form():
    """Each of them multiplies."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        yield
    names = {event.name for event in profile.events()}
    assert "aten::mul" not in names and names >= {f"boxops::{op}" for op in boxops._shortcuts.OPS}


def test_ordinary_calls_take_the_shortcut(function):
    with no_plain_form():
        for dtype in DTYPES:
            function(some_boxes(dtype))
        with torch.no_grad():
            function(some_boxes().requires_grad_())
        boxes = some_boxes()
        with torch.inference_mode():
            assert_same(function(boxes), function(some_boxes()))


def test_gradients_of_every_kind(function):
    boxes = some_boxes().requires_grad_()
    assert torch.autograd.gradcheck(function, boxes, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, boxes, fast_mode=True)


def test_forward_mode_and_torch_func(function):
    boxes, tangent = some_boxes(), some_boxes().flip(0)
    expected = torch.autograd.functional.jvp(everything, boxes, tangent)
    torch.testing.assert_close(torch.func.jvp(function, (boxes,), (tangent,)), expected)
    with torch.no_grad(), forward_ad.dual_level():
        results = function(forward_ad.make_dual(boxes, tangent))
        tangents = tuple(forward_ad.unpack_dual(result).tangent for result in results)
    torch.testing.assert_close(tangents, expected[1])
    batched = torch.vmap(everything)(boxes.expand(2, 3, 4))
    assert_same(tuple(result[1] for result in batched), expected[0])


def test_a_script_under_vmap():
    boxes, script = some_boxes(), torch.jit.script(boxops.encode_boxes)
    assert_same(torch.vmap(script)(boxes, boxes.flip(0)), script(boxes, boxes.flip(0)))


class Marked(torch.Tensor):
    pass


def test_subclasses_and_other_types(function):
    boxes = some_boxes(torch.float32)
    assert_same(tuple(one.b for one in function(TwoTensor(boxes + 1, boxes))), function(boxes))
    assert [one.shape for one in function(boxes.to("meta"))] == [x.shape for x in function(boxes)]
    deep = function(boxes.view(*[1] * 12, 3, 4))
    assert_same(tuple(one[(0,) * 12] for one in deep), function(boxes))
    coarse = boxes.to(torch.float8_e4m3fn)
    assert_same(boxops.box_area(coarse), boxops.box_area(coarse.float()))
    assert type(boxops.box_area(boxes.as_subclass(Marked))) is Marked


class Everything(torch.nn.Module):
    def forward(self, boxes):
        return everything(boxes)


def test_no_captured_graph_holds_a_shortcut():
    boxes, graphs = some_boxes(), []
    torch.compile(
        everything, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True
    )(boxes)
    graphs += [make_fx(everything, pre_dispatch=early)(boxes) for early in (False, True)]
    graphs += [
        torch.export.export(Everything(), (boxes,)).module(),
        torch.jit.trace(everything, boxes),
    ]
    for graph in graphs:
        assert "boxops.try" not in graph.code


@pytest.mark.parametrize(
    "op, args, message",
    [
        (ops.try_box_area, (ONES, "yxyx"), "fmt must be .*got 'yxyx'"),
        (ops.try_box_area, (ONES[0, 0], "xyxy"), r"boxes must have shape \[..., 4\], got \[\]"),
        (ops.try_box_convert, (ONES, "xywhr", "cxcywhr"), r"shape \[..., 5\], got \[3, 4\]"),
        (ops.try_box_convert, (ONES, "xyxy", "xywhr"), "both rotated, got 'xyxy' and 'xywhr'"),
        (ops.try_encode_boxes, (ONES.T, ONES, [1] * 4), r"boxes must have shape .*got \[4, 3\]"),
        (ops.try_encode_boxes, (ONES, ONES.T, [1] * 4), r"anchors must have shape .*got \[4, 3\]"),
        (ops.try_encode_boxes, (ONES, None, [1] * 4), "anchors must be a tensor, got None"),
        (ops.try_encode_boxes, (ONES[:2], ONES, [1] * 4), r"broadcast .*\[2, 4\], got \[3, 4\]"),
        (ops.try_encode_boxes, (ONES, ONES, [1] * 3), "weights must be 4 numbers, got 3"),
        (ops.try_decode_boxes, (ONES, ONES, [1, 0, 1, 1], 1), "weights must be positive.*got 0"),
        (ops.try_decode_boxes, (ONES.T, ONES, [1] * 4, 1), r"deltas must .*got \[4, 3\]"),
        (ops.try_decode_boxes, (ONES, ONES, [1] * 4, math.nan), "clamp must .*got nan"),
        (ops.try_anchor_grid, (ONES, [1], [1, 1], [9], [1]), r"grid_size must .*got \[1\]"),
        (ops.try_anchor_grid, (ONES, [1, 1], [1, 0], [9], [1]), "stride must .* from 1 up"),
        (ops.try_anchor_grid, (ONES, [1, 1], [1, 1], [math.inf], [1]), "sizes must .*got inf"),
        (ops.try_anchor_grid, (ONES, [1, 1], [1, 1], [9], [-1]), "aspect_ratios must .*got -1"),
    ],
)
def test_the_ops_check_their_own_arguments(op, args, message):
    with pytest.raises(ValueError, match=message):
        op(*args)


def test_absurd_sizes():
    wide = ONES[0].expand(2**40, 4)
    with pytest.raises(RuntimeError, match="can't allocate"):
        boxops.encode_boxes(wide, wide[:, None])
    with pytest.raises(RuntimeError, match="can't allocate"):
        boxops.anchor_grid((2**40, 2**40), 8, [32])
    assert ops.try_anchor_grid(ONES, [2, 2], [2**62, 1], [9], [1]) is None
    assert ops.try_anchor_grid(ONES, [2, 2], [1, 1], [1e300], [1e-300]) is None
    assert ops.try_anchor_grid(ONES, [2, 2], [1, 1], [], []).shape == (0, 4)
