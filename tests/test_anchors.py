"""`anchor_grid`, `encode_boxes` and `decode_boxes`."""

import math

import pytest
import torch
from torch.testing import assert_close
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList

from boxops import anchor_grid, decode_boxes, encode_boxes
from tests import generators as make
from tests.backends import assert_same

pytestmark = pytest.mark.filterwarnings(r"ignore:`torch\.jit\.", "error::torch.jit.TracerWarning")

WEIGHTS = (10, 9, 5.5, 4)
ONES = torch.ones(3, 4)


def boxes(seed, *shape, dtype=torch.float64):
    return make.boxes(make.seeded(seed), *shape, dtype=dtype)


def deltas(*shape):
    return torch.tensor(make.seeded(0).normal(0, 10, shape))


@pytest.mark.parametrize("dtype", make.FLOATS, ids=str)
@pytest.mark.parametrize(
    "grid, stride, sizes, ratios",
    [
        ((3, 5), 8, (32,), (0.5, 1, 2)),
        ((4, 2), (16, 7), (33, 40.3, 51), (1 / 3, 1, 1.7)),
        ((1, 1), 64, (3, 5), (1,)),
    ],
)
def test_the_grid_is_torchvisions(grid, stride, sizes, ratios, dtype):
    pixels = (torch.tensor(grid) * torch.tensor(stride)).tolist()
    image = ImageList(torch.empty(1, 3, *pixels), [pixels])
    (expected,) = AnchorGenerator((sizes,), (ratios,))(image, [torch.empty(grid, dtype=dtype)])
    assert torch.equal(anchor_grid(grid, stride, sizes, ratios, dtype), expected)
    assert anchor_grid(grid, stride, sizes, ratios, dtype).dtype == dtype


def test_empty_inputs():
    assert anchor_grid((0, 5), 8, [32]).shape == (0, 4)
    assert encode_boxes(ONES[:0], ONES[:0]).shape == (0, 4)
    assert decode_boxes(torch.ones(0, 12), ONES[:0]).shape == (0, 12)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_encoding_is_torchvisions(dtype):
    pair = boxes(0, 50, dtype=dtype), boxes(1, 50, dtype=dtype)
    assert_close(encode_boxes(*pair), BoxCoder((1, 1, 1, 1)).encode_single(*pair))
    assert_close(encode_boxes(*pair, WEIGHTS), BoxCoder(WEIGHTS).encode_single(*pair))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("options", [(), (1.5,), (math.inf,)])
@pytest.mark.parametrize("classes", [1, 3])
def test_decoding_is_torchvisions(classes, options, dtype):
    pair = deltas(50, 4 * classes).to(dtype), boxes(1, 50, dtype=dtype)
    expected = BoxCoder(WEIGHTS, *options).decode_single(*pair)
    assert_close(decode_boxes(*pair, WEIGHTS, *options), expected)


def test_a_batch_shares_its_anchors_and_decoding_undoes_encoding():
    batch, anchors = boxes(0, 2, 9), boxes(1, 9)
    encoded = encode_boxes(batch, anchors, WEIGHTS)
    assert_close(encoded[1], encode_boxes(batch[1], anchors, WEIGHTS))
    assert_close(decode_boxes(encoded, anchors, WEIGHTS, math.inf), batch)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.uint8], ids=str)
@pytest.mark.parametrize("function", [encode_boxes, decode_boxes])
def test_narrow_types_compute_in_float32(function, dtype):
    first, anchors = torch.tensor([[[1, 2, 3, 5]], [[100, 90, 250, 201]]], dtype=dtype)
    assert_same(function(first, anchors), function(first.float(), anchors.float()))


def test_gradients():
    anchors = boxes(1, 3).requires_grad_()
    assert torch.autograd.gradcheck(encode_boxes, (boxes(0, 3).requires_grad_(), anchors, WEIGHTS))
    assert torch.autograd.gradcheck(decode_boxes, (deltas(3, 8).requires_grad_(), anchors, WEIGHTS))


def head(features):
    anchors = anchor_grid(features.shape[-2:], 8, [32.0], [1.0], device=features.device)
    decoded = decode_boxes(features.flatten(1).t(), anchors, (10.0, 10.0, 5.0, 5.0))
    return decoded, encode_boxes(decoded[:, :4], anchors)


@pytest.mark.parametrize(
    "record",
    [
        lambda: torch.jit.script(head),
        lambda: torch.jit.trace(head, deltas(8, 2, 2)),
        lambda: torch.compile(head, backend="eager", fullgraph=True, dynamic=True),
    ],
    ids=["script", "trace", "compile"],
)
def test_a_graph_takes_any_size(record):
    features = deltas(12, 3, 5)
    assert_close(record()(features), head(features))


@pytest.mark.parametrize("device", ["meta", *["cuda"] * torch.cuda.is_available()])
def test_other_devices(device):
    features = deltas(8, 3, 5)
    assert_close(head(features.to(device)), [one.to(device) for one in head(features)])


@pytest.mark.parametrize(
    "function, args, message",
    [
        (anchor_grid, ((1, 3, 2, 2), 8, [32]), r"grid_size must be a pair .*got \(1, 3, 2, 2\)"),
        (anchor_grid, ((2, -1), 8, [32]), "grid_size must .* from 0 up"),
        (anchor_grid, ((2.5, 2), 8, [32]), "grid_size must .* integers"),
        (anchor_grid, (2, 8, [32]), "grid_size must be a pair .*got 2"),
        (anchor_grid, ((2, 2), 0, [32]), "stride must .* from 1 up"),
        (anchor_grid, ((2, 2), 8, 32), "sizes must be a flat list .*got 32"),
        (anchor_grid, ((2, 2), 8, ((32,), (64,))), "sizes must be a flat list"),
        (anchor_grid, ((2, 2), 8, []), r"sizes must .*got \[\]"),
        (anchor_grid, ((2, 2), 8, [0.2]), r"longer than 1 pixel, got \[0.2\]"),
        (anchor_grid, ((2, 2), 8, [32], [math.nan]), r"aspect_ratios must .*got \[nan\]"),
        (encode_boxes, (torch.ones(3, 8), ONES), r"boxes must have shape .*got \[3, 8\]"),
        (encode_boxes, (ONES, ONES.T), r"anchors must have shape .*got \[4, 3\]"),
        (encode_boxes, (ONES[:2], ONES), r"boxes and anchors must broadcast, got \[2, 4\] and"),
        (encode_boxes, (ONES, ONES.to("meta")), "on one device, got cpu and meta"),
        (encode_boxes, (ONES, ONES, (1, 1)), r"weights must be 4 numbers.*got \(1, 1\)"),
        (decode_boxes, (ONES, ONES, (1, 1, 0, 1)), "weights must .* positive"),
        (decode_boxes, (torch.ones(3, 6), ONES), r"deltas must have shape .*got \[3, 6\]"),
        (decode_boxes, (torch.ones(()), ONES), r"deltas must have shape .*got \[\]"),
        (decode_boxes, (ONES.bool(), ONES), "deltas must have .*got torch.bool"),
        (decode_boxes, (ONES, ONES, WEIGHTS, math.nan), "clamp must be 0 or more, got nan"),
    ],
)
def test_bad_arguments(function, args, message):
    with pytest.raises(ValueError, match=message):
        function(*args)
