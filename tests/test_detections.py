"""What surrounds the multiclass_nms kernel: its module, unpadding, fake kernel and gradients."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import boxops
from tests import generators as make


def head_output(count, per_class=False, dtype=torch.float32, images=2, classes=3):
    generator = torch.Generator().manual_seed(count)
    shape = (images, count, classes, 2) if per_class else (images, count, 2)
    corners = 10 * torch.rand(shape, generator=generator, dtype=dtype)
    sizes = 12 + 5 * torch.rand(shape, generator=generator, dtype=dtype)
    scores = torch.rand(images, count, classes, generator=generator, dtype=dtype)
    return torch.cat((corners, sizes), -1), scores


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_unpad_gives_each_image_its_own_detections():
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]]).expand(2, 3, 4)
    scores = torch.tensor([[[0.0, 0.75], [0, 0.5], [1, 0]], [[0, 0], [0, 0], [0, 0]]])
    first, second = boxops.unpad(boxops.multiclass_nms(boxes, scores, 0.25, 0.5))
    assert {name: values.tolist() for name, values in first.items()} == {
        "boxes": [[20, 20, 30, 30], [0, 0, 10, 10]],
        "scores": [1, 0.75],
        "labels": [0, 1],
        "indices": [2, 0],
    }
    assert [values.shape for values in second.values()] == [(0, 4), (0,), (0,), (0,)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_output": 3},
        {"multi_label": True},
        {"class_agnostic": True},
        {"max_candidates": 2},
        {"fmt": "cxcywh"},
        {"metric": "ios"},
    ],
    ids=str,
)
def test_module_passes_each_option_on(options):
    module = boxops.MulticlassNMS(0, 0.5, **options)
    forms = (module, torch.jit.script(module), torch.jit.trace(module, head_output(5)))
    for count in (0, 30):
        expected = torch.ops.boxops.multiclass_nms(*head_output(count), 0.0, 0.5, **options)
        for form in forms:
            assert_same(tuple(form(*head_output(count))), expected)


def last_image_boxes(boxes, scores):
    return boxops.unpad(boxops.multiclass_nms(boxes, scores, 0.25, 0.5))[-1]["boxes"]


def test_unpad_follows_the_counts_in_torchscript():
    for form in (
        torch.jit.script(last_image_boxes),
        torch.jit.trace(last_image_boxes, head_output(5)),
    ):
        for count in (0, 30):
            assert_same(form(*head_output(count)), last_image_boxes(*head_output(count)))


@pytest.mark.parametrize("fmt", ["xyxy", "xywh", "cxcywh"])
@pytest.mark.parametrize("per_class", [False, True])
def test_gradients_match_finite_differences(per_class, fmt):
    def detect(boxes, scores):
        return boxops.multiclass_nms(boxes, scores, 0.25, 0.5, 12, multi_label=True, fmt=fmt)[:2]

    inputs = [x.requires_grad_() for x in head_output(4, per_class, torch.float64)]
    scores = detect(*inputs)[1]
    assert scores.requires_grad
    assert 0 < scores.count_nonzero() < scores.numel()
    assert torch.autograd.gradcheck(detect, inputs)


@pytest.mark.parametrize("fmt", make.ROTATED)
@pytest.mark.parametrize("shape", [(2, 4), (2, 4, 3)], ids=str)
def test_rotated_boxes_have_gradients_and_a_fake_kernel(shape, fmt):
    boxes = make.rotated_boxes(make.seeded(0), *shape, dtype=torch.float64, fmt=fmt)
    inputs = boxes.requires_grad_(), head_output(4, dtype=torch.float64)[1].requires_grad_()
    module = boxops.MulticlassNMS(0.25, 0.5, 5, multi_label=True, fmt=fmt, metric="probiou")
    assert torch.autograd.gradcheck(lambda *both: module(*both)[:2], inputs)
    for dtype in (torch.float16, torch.float64, torch.int32):
        real, fake = (
            module(*(x.to(on, to) for x, to in zip(inputs, (dtype, None), strict=True)))
            for on in ("cpu", "meta")
        )
        assert [(x.shape, x.dtype) for x in fake] == [(x.shape, x.dtype) for x in real]


@pytest.mark.parametrize("count", [0, 9])
def test_gradient_reaches_half_scores_alone_and_skips_padding(count):
    boxes, scores = head_output(count)
    scores = scores.half().requires_grad_()
    found = boxops.multiclass_nms(boxes.int(), scores, 0.25, 0.5)
    found.scores.backward(torch.where(found.labels < 0, torch.nan, 1.0))
    expected = torch.zeros_like(scores)
    for image, kept in enumerate(boxops.unpad(found)):
        expected[image, kept["indices"], kept["labels"]] = 1
    assert_same(scores.grad, expected)


def test_forward_mode_gradient_is_refused():
    inputs = head_output(5)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda *both: boxops.multiclass_nms(*both, 0.25, 0.5).scores, inputs, inputs)


@pytest.mark.parametrize("per_class", [False, True])
def test_opcheck(per_class):
    boxes, scores = (x.requires_grad_() for x in head_output(9, per_class))
    options = {"max_output": 7, "multi_label": True, "fmt": "cxcywh"} if per_class else {}
    torch.library.opcheck(torch.ops.boxops.multiclass_nms, (boxes, scores, 0.25, 0.5), options)


@pytest.mark.parametrize("box_type", [torch.float16, torch.float32, torch.float64, torch.int32])
@pytest.mark.parametrize("score_type", [torch.bfloat16, torch.float32, torch.float64])
def test_fake_results_have_the_real_shapes_and_types(box_type, score_type):
    boxes, scores = head_output(5)
    boxes, scores = boxes.to(box_type), scores.to(score_type)
    real = boxops.multiclass_nms(boxes, scores, 0.25, 0.5, 7)
    fake = boxops.multiclass_nms(boxes.to("meta"), scores.to("meta"), 0.25, 0.5, 7)
    assert [(x.shape, x.dtype) for x in fake] == [(x.shape, x.dtype) for x in real]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_bad_arguments_are_named_before_any_kernel_runs(device):
    boxes, scores = (x.to(device) for x in head_output(5))
    with pytest.raises(ValueError, match=r"boxes must have shape \[B, N, 4\]"):
        boxops.multiclass_nms(boxes[0], scores[0], 0.25, 0.5)
    with pytest.raises(ValueError, match="max_output must be 0 or more, got -1"):
        boxops.multiclass_nms(boxes, scores, 0.25, 0.5, -1)


def test_a_graph_made_without_gradients_keeps_the_op_that_has_them():
    def find(boxes, scores):
        return boxops.multiclass_nms(boxes, scores, 0.5, 0.5).scores

    boxes, scores = torch.rand(1, 3, 4), torch.rand(1, 3, 2)
    assert make_fx(find)(boxes, scores)(boxes, scores.requires_grad_()).requires_grad
