"""Autograd through the public functions. The kernels' own cases are in ops/test_backward.py."""

from functools import partial

import pytest
import torch

import boxops
from boxops import reference
from tests import generators as make
from tests.backends import assert_same

pytestmark = pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])


def leaves(device, *shapes, dtype=torch.float64, fmt="xyxy"):
    """Boxes around one object, so that all of them overlap."""
    rng = make.seeded(0)
    one = make.boxes(rng, 1, dtype=torch.float64, fmt=fmt)
    sides = (one + 4 * make.scores(rng, *shape, 4) for shape in shapes)
    return [side.to(device, dtype).requires_grad_() for side in sides]


def gradients(function, *sides):
    result = function(*sides)
    weights = make.scores(make.seeded(1), *result.shape).to(result)
    return torch.autograd.grad(result, [side for side in sides if side.requires_grad], weights)


@pytest.mark.parametrize("metric", [metric for metric in make.METRICS if metric != "ciou"])
@pytest.mark.parametrize("fmt, aligned", [("xyxy", False), ("xywh", True), ("cxcywh", False)])
def test_gradcheck(device, metric, fmt, aligned):
    function = partial(boxops.box_iou, fmt=fmt, metric=metric, aligned=aligned)
    assert torch.autograd.gradcheck(function, leaves(device, (2, 3), (3,), fmt=fmt))


@pytest.mark.parametrize("loss", [boxops.generalized_box_iou_loss, boxops.distance_box_iou_loss])
def test_gradcheck_of_losses(device, loss):
    assert torch.autograd.gradcheck(partial(loss, eps=50.0), leaves(device, (4,), (4,)))


def test_gradcheck_of_ciou_with_alpha_frozen(device):
    def v(*sides):
        first, second = (torch.atan2(*(b[:, 2:] - b[:, :2]).unbind(1)) for b in sides)
        return (2 / torch.pi * (first[:, None] - second)) ** 2

    def alpha(*sides):
        return (v(*sides) / (1 - boxops.box_iou(*sides) + v(*sides) + 1e-7)).detach()

    sides = leaves(device, (3,), (4,))
    frozen = alpha(*sides)

    def ciou(*sides):
        """The added term and its gradient are 0 at `sides`. Nearby it holds alpha still."""
        return boxops.complete_box_iou(*sides) + (alpha(*sides) - frozen) * v(*sides)

    assert torch.autograd.gradcheck(ciou, sides, atol=1e-8, rtol=1e-5)


@pytest.mark.parametrize(
    "shape1, shape2, aligned",
    [
        *(((2, 1, 5), (3, 7), False), ((3,), (5000,), False), ((0,), (4,), False)),
        *(((2, 0), (2, 3), False), ((2, 1), (7,), True), ((0,), (1,), True)),
    ],
    ids=str,
)
def test_broadcasts_are_summed(device, shape1, shape2, aligned):
    sides = leaves(device, shape1, shape2)
    ours, theirs = (partial(m.box_iou, metric="ciou", aligned=aligned) for m in (boxops, reference))
    torch.testing.assert_close(gradients(ours, *sides), gradients(theirs, *sides))
    assert_same(gradients(ours, *sides), gradients(ours, *sides))


@pytest.mark.parametrize("first", make.FLOATS, ids=str)
def test_each_side_gets_its_own_dtype(device, first):
    for second in (*make.FLOATS, torch.int32):
        one, other = leaves(device, (5,), (5,), dtype=first)
        other = other.detach().to(second).requires_grad_(second.is_floating_point)
        ours = gradients(boxops.generalized_box_iou_loss, one, other)
        theirs = gradients(partial(reference.box_iou_loss, metric="giou"), one, other)
        torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("function", [boxops.box_iou, boxops.complete_box_iou_loss])
def test_one_side_only(device, function, side):
    sides = leaves(device, (5,), (5,))
    both = gradients(function, *sides)
    sides[1 - side].requires_grad_(False)
    assert_same(gradients(function, *sides), (both[side],))


@pytest.mark.parametrize("function", [boxops.box_iou, boxops.distance_box_iou_loss])
def test_a_second_derivative_is_refused(device, function):
    first, second = leaves(device, (2,), (2,))
    (gradient,) = torch.autograd.grad(function(first, second).sum(), first, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        (gradient.square().sum() + first.sum()).backward()


@pytest.mark.filterwarnings(r"ignore:`torch\.jit\.")
@pytest.mark.parametrize("function", [boxops.box_iou, boxops.distance_box_iou_loss])
def test_a_forward_derivative_is_refused(device, function):
    first, second = (side.detach() for side in leaves(device, (2,), (2,)))
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(partial(function, first), (second,), (second,))


def rotated_leaves(device, *shapes, fmt="cxcywhr", dtype=torch.float64):
    rng = make.seeded(2)
    sides = (rng.uniform([0, 0, 8, 8, -180], [9, 9, 30, 30, 180], (*shape, 5)) for shape in shapes)
    return [make.in_rotated_format(side, fmt).to(device, dtype).requires_grad_() for side in sides]


@pytest.mark.parametrize("metric", make.ROTATED_METRICS)
@pytest.mark.parametrize("fmt", make.ROTATED)
def test_gradcheck_of_rotated_boxes(device, metric, fmt):
    for aligned in (False, True):
        function = partial(boxops.box_iou, fmt=fmt, metric=metric, aligned=aligned)
        sides = rotated_leaves(device, (2, 3), (3,), fmt=fmt)
        assert torch.autograd.gradcheck(function, sides, atol=1e-8, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("fmt", ["cxcywhr", "xyxyxyxy"])
def test_the_fake_backward_of_rotated_boxes_is_like_the_real_one(device, fmt):
    sides = rotated_leaves(device, (2, 5), (7,), fmt=fmt, dtype=torch.float32)
    tensors = torch.ones(2, 5, 7, device=device), *(side.detach() for side in sides)
    arguments = (*tensors, fmt, "probiou", False, 0.0, False, True)
    torch.library.opcheck(
        torch.ops.boxops.box_iou_backward, arguments, test_utils="test_faketensor"
    )


@pytest.mark.parametrize("dtype", make.FLOATS, ids=str)
def test_rotated_boxes_get_their_own_dtype(device, dtype):
    sides = rotated_leaves(device, (5,), (7,), dtype=dtype)
    ours, theirs = (partial(m.box_iou, fmt="cxcywhr") for m in (boxops, reference))
    torch.testing.assert_close(gradients(ours, *sides), gradients(theirs, *sides))


def test_matched_ious_and_decayed_scores_have_no_gradient(device):
    (boxes,) = leaves(device, (5,))
    for module in (boxops, torch.ops.boxops):
        assert not module.match_anchors(boxes, boxes, 0.5, 0.5)[1].requires_grad
        assert not module.soft_nms(boxes, boxes[:, 2].abs())[1].requires_grad
        assert not module.match_boxes(boxes, boxes)[1].requires_grad
        assert not module.merge_boxes(boxes, boxes[:, 2], 0.5)[0].requires_grad
        assert not module.fuse_boxes([boxes], [boxes[:, 2]], [boxes[:, 2].long()])[0].requires_grad


def detected_boxes(boxes, scores):
    return boxops.multiclass_nms(boxes[None], scores[None], 0.0, 0.9, 4).boxes


DIFFERENTIABLE = [boxops.box_iou, boxops.complete_box_iou_loss, detected_boxes]


@pytest.mark.parametrize("function", DIFFERENTIABLE)
def test_gradients_pass_through_vmap(device, function):
    def loop(batch, shared):
        return torch.stack([function(one, shared) for one in batch])

    sides = leaves(device, (3, 5), (5,))
    for inputs in (sides, (sides[0], sides[1].detach())):
        mapped = gradients(torch.vmap(function, (0, None)), *inputs)
        torch.testing.assert_close(mapped, gradients(loop, *inputs))


@pytest.mark.parametrize("function", DIFFERENTIABLE)
def test_a_gradient_by_torch_func_is_refused(device, function):
    first, second = leaves(device, (5,), (5,))
    with pytest.raises(NotImplementedError, match=r"no gradient under torch\.func; use backward"):
        torch.func.grad(lambda boxes: function(boxes, second).sum())(first)
