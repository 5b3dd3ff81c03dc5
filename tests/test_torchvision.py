"""The IoU variants, their losses and `match_anchors`, beside torchvision's."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torchvision import ops as vision
from torchvision.models.detection._utils import Matcher

import boxops
from tests import generators as make
from tests.backends import assert_same

VARIANTS = ("generalized_box_iou", "distance_box_iou", "complete_box_iou")
LOSSES = [f"{name}_loss" for name in VARIANTS]


def sides(*shape, scale=1.0, dtype=torch.float64):
    boxes = torch.tensor(make.clusters(make.seeded(0), 2 * torch.Size(shape).numel(), objects=3))
    return (scale * boxes).to(dtype).view(2, *shape, 4).unbind()


def assert_agree(name, boxes, *options):
    """In value and in gradient."""

    def answer(module):
        leaves = [side.clone().requires_grad_() for side in boxes]
        result = getattr(module, name)(*leaves, *options)
        return result, torch.autograd.grad(result.sum(), leaves)

    torch.testing.assert_close(answer(boxops), answer(vision))


@pytest.mark.parametrize("name", VARIANTS)
def test_variants(name):
    assert_agree(name, sides(2, 30))
    assert_agree(name, sides(30, scale=1e-5))
    if name != "generalized_box_iou":
        assert_agree(name, sides(30, scale=1e-2), 0.3)
    if name != "complete_box_iou":
        boxes = sides(90, dtype=torch.float32)
        assert_same(getattr(boxops, name)(*boxes), getattr(vision, name)(*boxes))


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("name", LOSSES)
def test_losses(name, reduction):
    for shape in ((), (0,), (1,), (40,), (3, 7)):
        assert_agree(name, sides(*shape), reduction)
    assert_agree(name, sides(40, dtype=torch.float32), reduction)
    assert_agree(name, sides(40, scale=1e-5), reduction)
    for eps in (0.0, 1e-9, 0.3):
        assert_agree(name, sides(40, scale=1e-5), reduction, eps)


@pytest.mark.parametrize("name", LOSSES)
def test_an_unknown_reduction(name):
    with pytest.raises(ValueError, match="reduction must be 'none', 'mean' or 'sum', got 'max'"):
        getattr(boxops, name)(*sides(3), "max")


@pytest.mark.parametrize("fmt", make.ROTATED)
def test_rotated_formats_mean_the_same(fmt):
    rng = make.seeded(1)
    boxes = torch.tensor(rng.uniform([0, 0, 20, 20, -180], [50, 50, 60, 60, 180], (30, 5)))
    converted = vision.box_convert(boxes, "cxcywhr", fmt)
    expected = vision.box_iou(boxes[:15], boxes[15:], "cxcywhr").double()
    got = boxops.box_iou(converted[:15], converted[15:], fmt)
    torch.testing.assert_close(got, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("high, low", [(0.7, 0.3), (0.5, 0.5), (1.0, 0.0)])
@pytest.mark.parametrize("layout", ["clusters", "lattice"])
def test_match_anchors(layout, high, low, lenient):
    boxes = make.boxes(make.seeded(2), 3000, layout=layout)
    boxes = boxes[vision.box_area(boxes) > 0]
    truths, anchors = boxes[:40], boxes[40:]
    iou = vision.box_iou(truths, anchors)
    assert (iou.amax(1) > 0).all()
    expected = Matcher(high, low, lenient)(iou), iou.amax(0)
    assert_same(boxops.match_anchors(truths, anchors, high, low, lenient), expected)


MEASURE_PEAK = """
import boxops, pathlib, torch
def status(field):
    return int(pathlib.Path("/proc/self/status").read_text().split(field)[1].split()[0]) << 10
torch.set_num_threads(2)
anchors = torch.cartesian_prod(torch.arange(1000.0), torch.arange(1000.0)).repeat(1, 2)
anchors[:, 2:] += 8
truths = anchors[::500] + 0.25
before = status("VmRSS:")
matches, _ = boxops.match_anchors(truths, anchors, 0.9, 0.3, True)
print(status("VmHWM:") - before, len(matches[matches >= 0].unique()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_match_anchors_needs_no_matrix():
    command = [sys.executable, "-c", MEASURE_PEAK]
    peak, matched = map(
        int, subprocess.check_output(command, cwd=Path(__file__).parents[1]).split()
    )
    assert peak < 100e6 and matched == 2000
