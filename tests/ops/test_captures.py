"""What trained detectors really hand to NMS."""

import itertools
from functools import cache

import numpy as np
import pytest
import torch

from tests import generators as make
from tests.backends import assert_same, oracle

pytestmark = pytest.mark.slow

NUMBERS = ("boxes", "scores", "labels", "offsets")
BOTH = ("nms", "batched_nms")
CAPTURES = {
    "coco_yolox_deploy": (BOTH, 0.45),
    "coco_nanodet_deploy": (BOTH, 0.45),
    "coco_yolox_val": (BOTH, 0.7),
    "coco_nanodet_val": (["batched_nms"], 0.6),
    "crowd_retinaface_deploy": (["nms"], 0.4),
    "crowd_retinaface": (["nms"], 0.4),
    "crowd_retinaface_huge": (["nms"], 0.4),
    "crowd_centerface": (["nms"], 0.5),
    "proposals_pnet": (BOTH, 0.7),
    "rpnlike_yolox": (BOTH, 0.7),
}
# The oracle needs a minute for these. Without --every-image, it judges one image in so many.
STEPS = {"coco_nanodet_val": 8, "rpnlike_yolox": 8, "proposals_pnet": 2}


@cache
def load(folder, name):
    with np.load(folder / "candidates" / f"{name}.npz") as arrays:
        return {key: torch.from_numpy(arrays[key]) for key in arrays if key in NUMBERS}


@pytest.mark.parametrize("name, op", [(name, op) for name in CAPTURES for op in CAPTURES[name][0]])
def test_nms(backend, shared_data, pytestconfig, name, op):
    capture = load(shared_data, name)
    columns = ("boxes", "scores") if op == "nms" else ("boxes", "scores", "labels")
    step = 1 if pytestconfig.getoption("every_image") else STEPS.get(name, 1)
    for begin, end in list(itertools.pairwise(capture["offsets"].tolist()))[::step]:
        inputs = [capture[key][begin:end][: backend.max_boxes].clone() for key in columns]
        backend.check(op, *inputs, CAPTURES[name][1])


@pytest.mark.parametrize("name", CAPTURES)
def test_box_iou(backend, shared_data, name):
    boxes = load(shared_data, name)["boxes"][:300].clone()
    backend.check("box_iou", boxes, boxes)


@pytest.mark.parametrize("class_agnostic", [False, True], ids=["by_class", "agnostic"])
@pytest.mark.parametrize("threshold, multi_label", [(0.25, False), (0.001, True)])
@pytest.mark.parametrize("name", ["dense_yolox", "dense_nanodet"])
def test_whole_heads(backend, shared_data, name, threshold, multi_label, class_agnostic):
    capture = load(shared_data, name)
    boxes, scores = capture["boxes"], capture["scores"]
    if backend.max_boxes:
        boxes, scores = (values[:1, -backend.max_boxes :].clone() for values in (boxes, scores))
    options = (threshold, 0.65, 300, multi_label, class_agnostic)
    # The oracle is spared the candidates that come after a full output.
    enough = 20_000 if class_agnostic else 2000
    expected = oracle("multiclass_nms", boxes, scores, *options, enough)
    assert ((expected.counts == 300) | ((scores.float() > threshold).sum((1, 2)) <= enough)).all()
    assert expected.counts.sum() > 0
    for dtype, view in itertools.product(
        (torch.float16, torch.float32), ("contiguous", "transposed")
    ):
        laid_out = make.VIEWS[view](scores.to(dtype))
        assert_same(backend.run("multiclass_nms", boxes, laid_out, *options), expected)
