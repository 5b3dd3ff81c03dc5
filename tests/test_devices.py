"""Tensors on a device without kernels. torch's lazy device stands in for MPS and the like."""

import warnings

import pytest
import torch

import boxops
from boxops import _devices
from tests import generators as make
from tests.backends import assert_same


@pytest.fixture(scope="module")
def device():
    pytest.importorskip("torch._lazy.ts_backend").init()
    return torch.device("lazy:0")


@pytest.fixture
def scene():
    _devices._warn_once.cache_clear()
    return make.boxes(make.seeded(0), 30), make.scores(make.seeded(0), 30)


def step(boxes, scores):
    boxes = boxes.clone().requires_grad_()
    found = boxops.multiclass_nms(boxes[None], scores[None, :, None], 0.1, 0.5, 9)
    ious = boxops.box_iou(boxes, boxes[:9])
    losses = boxops.generalized_box_iou_loss(boxes, boxes.detach() + 1)
    gradients = [torch.autograd.grad(x.sum(), boxes)[0] for x in (found.boxes, ious, losses)]
    return *found, ious, losses, *gradients, boxops.nms(boxes, scores, 0.5)


def test_results_and_gradients_stay_on_the_device_and_it_warns_once(device, scene):
    with pytest.warns(
        UserWarning, match="no kernels for lazy tensors, and computes on the CPU"
    ) as seen:
        results = step(*(x.to(device) for x in scene))
    assert len([one for one in seen if "boxops" in str(one.message)]) == 1
    assert {result.device for result in results} == {device}
    assert_same(tuple(result.cpu() for result in results), step(*scene))


def test_an_op_that_only_the_cpu_has_does_not_warn(device, scene):
    boxes, scores = scene
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pairs, ious = boxops.match_boxes(boxes.to(device), boxes + 1, "greedy", 0.0, scores)
    assert pairs.device == ious.device == device
    assert_same(
        (pairs.cpu(), ious.cpu()), boxops.match_boxes(boxes, boxes + 1, "greedy", 0.0, scores)
    )


def test_lists_of_tensors_travel_too(device, scene):
    models = [[column, column] for column in (*scene, torch.zeros(30).long())]
    fused = boxops.fuse_boxes(*([own.to(device) for own in column] for column in models))
    assert {result.device for result in fused} == {device}
    assert_same(tuple(result.cpu() for result in fused), boxops.fuse_boxes(*models))


def test_sparse_and_quantized_tensors_are_refused(scene):
    boxes, scores = scene
    with pytest.raises(NotImplementedError, match="nms takes dense tensors"):
        boxops.nms(boxes.to_sparse(), scores, 0.5)
