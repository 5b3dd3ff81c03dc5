"""`clip_boxes_to_image`, `remove_small_boxes` and `masks_to_boxes`, beside torchvision's."""

import pytest
import torch
from torchvision import ops as vision

import boxops
from tests import generators as make
from tests.backends import assert_same

pytestmark = pytest.mark.filterwarnings(r"ignore:`torch\.jit\.")

DTYPES = [*make.FLOATS, torch.int16, torch.int64]


def assert_agree(name, *arguments):
    expected, function = getattr(vision, name)(*arguments), getattr(boxops, name)
    for ours in (function, torch.jit.script(function)):
        torch.testing.assert_close(ours(*arguments), expected, rtol=0, atol=0, equal_nan=True)


def boxes_of(dtype, *shape):
    layout = "degenerate" if dtype.is_floating_point else "lattice"
    return make.boxes(make.seeded(0), *shape, layout=layout, dtype=dtype)


def masks_of(count, height=9, width=13):
    masks = torch.from_numpy(make.seeded(count).random((count, height, width))) < 0.02
    masks[:1], masks[1:2] = False, True
    return masks


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_clip_boxes_to_image(dtype):
    for shape in ((), (0,), (200,), (2, 3, 7)):
        boxes = boxes_of(dtype, *shape) if shape else boxes_of(dtype, 1)[0]
        before = boxes.clone()
        assert_agree("clip_boxes_to_image", boxes, (7, 11))
        assert_same(boxes, before)
    assert_agree("clip_boxes_to_image", boxes_of(dtype, 9).T.contiguous().T, (7, 11))


def test_clipped_coordinates_have_no_gradient():
    boxes = torch.tensor([[-1.0, 0, 5, 9], [2, 3, 12, 7]], requires_grad=True)
    ours, theirs = (
        torch.autograd.grad(module.clip_boxes_to_image(boxes, (8, 10)).sum(), boxes)
        for module in (boxops, vision)
    )
    assert_same(ours, theirs)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_remove_small_boxes(dtype):
    for count in (0, 1, 300):
        for min_size in (0.0, 2.0, 2.5):
            assert_agree("remove_small_boxes", boxes_of(dtype, count), min_size)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(torch.bool, 1), (torch.uint8, 255), (torch.int32, 256), (torch.half, -0.5)],
)
def test_masks_to_boxes(dtype, value):
    for masks in (masks_of(0), masks_of(30), masks_of(30, 1, 300), masks_of(5).transpose(1, 2)):
        assert_agree("masks_to_boxes", (masks * value).to(dtype))


def test_a_flat_empty_tensor_is_no_boxes():
    nothing = torch.tensor([])
    assert_agree("clip_boxes_to_image", nothing, (5, 5))
    assert_agree("masks_to_boxes", nothing)
    assert boxops.remove_small_boxes(nothing, 1.0).tolist() == []


def tidy(masks):
    boxes = boxops.clip_boxes_to_image(2 * boxops.masks_to_boxes(masks), masks.shape[1:])
    return boxes[boxops.remove_small_boxes(boxes, 2.0)]


@pytest.mark.parametrize("how", ["trace", "compile"])
def test_a_graph_follows_other_sizes(how):
    if how == "trace":
        graph = torch.jit.trace(tidy, masks_of(6))
    else:
        graph = torch.compile(tidy, backend="eager", fullgraph=True, dynamic=True)
    for masks in (masks_of(6), masks_of(20, 30, 17)):
        assert_same(graph(masks), tidy(masks))


def test_errors_name_the_argument():
    with pytest.raises(ValueError, match=r"boxes must have shape \[..., 4\], got \[3, 5\]"):
        boxops.clip_boxes_to_image(torch.ones(3, 5), (9, 9))
    with pytest.raises(TypeError, match="boxes must be a tensor, got list"):
        boxops.remove_small_boxes([[0, 0, 1, 1]], 1)
    with pytest.raises(ValueError, match=r"masks must have shape \[N, H, W\], got \[4, 4\]"):
        boxops.masks_to_boxes(torch.ones(4, 4))
