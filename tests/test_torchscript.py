"""The public functions under TorchScript, and the ops' registrations."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

import boxops
from boxops import reference
from tests import generators as make
from tests.backends import assert_same

pytestmark = pytest.mark.filterwarnings(r"ignore:`torch\.jit\.", "error::torch.jit.TracerWarning")


class Everything(torch.nn.Module):
    def forward(self, boxes, scores, labels):
        sized = boxops.box_convert(boxes, "xyxy", "xywh")
        return (
            sized,
            boxops.box_area(sized, "xywh"),
            boxops.box_iou(boxes, boxes[::2]),
            boxops.nms(sized, scores, 0.5, max_output=20, fmt="xywh"),
            boxops.batched_nms(boxes, scores, labels, 0.5),
        )


class Family(torch.nn.Module):
    def forward(self, boxes, scores, labels):
        others = boxes.flip(0)
        rotated = torch.cat((boxes, 90 * scores[:, None]), 1).detach()
        return (
            boxops.box_iou(boxes, others, metric="iof", aligned=True),
            boxops.generalized_box_iou(boxes, others),
            boxops.distance_box_iou(boxes, others, 0.5),
            boxops.complete_box_iou(boxes, others),
            boxops.generalized_box_iou_loss(boxes, others),
            boxops.distance_box_iou_loss(boxes, others, "sum"),
            boxops.complete_box_iou_loss(boxes, others, "mean", 0.5),
            boxops.box_iou(rotated, rotated, "xywhr"),
            boxops.nms(rotated, scores, 0.5, fmt="cxcywhr", metric="ios"),
            boxops.match_anchors(boxes[::3], others, 0.7, 0.3, True),
            boxops.soft_nms(boxes, scores, idxs=labels),
        )


def scene(count, dtype=torch.float32):
    rng = make.seeded(count)
    return make.boxes(rng, count, dtype=dtype), make.scores(rng, count), make.labels(rng, count)


COMPILERS = {"script": torch.jit.script, "trace": lambda module: torch.jit.trace(module, scene(9))}


def test_the_functions_pass_their_arguments_on():
    boxes, scores, labels = scene(200)
    for name, *args in (
        ("box_iou", boxes, boxes[:7], "xywh"),
        ("nms", boxes, scores, 0.6, 10, "cxcywh"),
        ("batched_nms", boxes, scores, labels, 0.6, 10, "cxcywh"),
        ("box_iou", boxes, boxes.flip(0), "xywh", "diou", True, 0.5),
        ("nms", boxes, scores, 0.6, None, "xyxy", "ios"),
        ("batched_nms", boxes, scores, labels, 0.6, None, "xyxy", "ios"),
        ("soft_nms", boxes, scores, 0.6, 0.5, 0.4, "linear", labels, 90),
        ("merge_boxes", boxes, scores, 0.6, labels, "ios", "mean"),
        ("fuse_boxes", [boxes, boxes + 1], [scores, scores], [labels, labels], [1.0, 3.0], 0.4),
        ("match_anchors", boxes[:20] + 9, boxes, 0.7, 0.3, True),
    ):
        function = getattr(boxops, name)
        assert_same(function(*args), getattr(reference, name)(*args))
        assert_same(torch.jit.script(function)(*args), function(*args))


@pytest.mark.parametrize("how", COMPILERS)
def test_other_box_counts(how):
    module = COMPILERS[how](Everything())
    for count in (9, 0, 1, 300, 40):
        assert_same(module(*scene(count)), Everything()(*scene(count)))


def with_gradient(module, boxes, scores, labels):
    boxes = boxes.clone().requires_grad_()
    results = module(boxes, scores, labels)
    total = sum(result.sum() for result in results[:7])
    return results, torch.autograd.grad(total, boxes)


@pytest.mark.parametrize("how", [*COMPILERS, "compile"])
def test_the_overlap_family_and_its_gradients(how):
    if how == "compile":
        module = torch.compile(Family(), backend="aot_eager", fullgraph=True, dynamic=True)
    else:
        module = COMPILERS[how](Family())
    for count in (40, 70) if how == "compile" else (9, 0, 1, 70):
        expected = with_gradient(Family(), *scene(count))
        torch.testing.assert_close(with_gradient(module, *scene(count)), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64, torch.int16], ids=str)
def test_one_script_takes_every_dtype(dtype):
    inputs = scene(50, dtype)
    assert_same(torch.jit.script(Everything())(*inputs), Everything()(*inputs))


def test_a_trace_of_integers_does_not_overflow_later():
    traced = torch.jit.trace(boxops.box_area, torch.ones(1, 4, dtype=torch.int32))
    assert traced(torch.tensor([[0, 0, 10**5, 10**5]], dtype=torch.int32)).tolist() == [10**10]


def test_scripted_errors_name_the_argument():
    with pytest.raises(RuntimeError, match=r"iou_threshold must be in \[0, 1\], got 2"):
        torch.jit.script(boxops.nms)(*scene(3)[:2], 2.0)
    with pytest.raises(torch.jit.Error, match=r"boxes must have shape \[..., 4\], got \[3\]"):
        torch.jit.script(boxops.box_area)(torch.ones(3))


LOAD_AND_RUN = """
import sys
sys.modules["scipy"] = sys.modules["torchvision"] = None
import boxops, torch
folder, *names = sys.argv[1:]
scenes = torch.load(f"{folder}/scenes.pt")
modules = [torch.jit.load(f"{folder}/{name}.pt") for name in names]
torch.save([module(*scene) for module in modules for scene in scenes], f"{folder}/results.pt")
"""


@pytest.mark.slow
def test_saved_modules_run_in_a_new_process_without_the_extras(tmp_path):
    scenes = [scene(count) for count in (0, 5, 400)]
    torch.save(scenes, tmp_path / "scenes.pt")
    for name, compiler in COMPILERS.items():
        compiler(Everything()).save(tmp_path / f"{name}.pt")
    command = [sys.executable, "-c", LOAD_AND_RUN, tmp_path, *COMPILERS]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1])
    expected = tuple(Everything()(*inputs) for inputs in scenes * len(COMPILERS))
    assert_same(torch.load(tmp_path / "results.pt"), expected)


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_opcheck(device):
    boxes, scores, labels = (values.to(device) for values in scene(12))
    ops = torch.ops.boxops
    torch.library.opcheck(ops.box_iou, (boxes.view(3, 1, 4, 4), boxes.view(2, 6, 4), "xywh"))
    torch.library.opcheck(ops.nms, (boxes, scores, 0.5, 3, "cxcywh"))
    torch.library.opcheck(ops.batched_nms, (boxes, scores, labels, 0.5))
    torch.library.opcheck(ops.merge_boxes, (boxes.int(), scores, 0.5, labels, "ios", "mean"))
    models = [boxes.half(), boxes], [scores, scores.double()], [labels, labels.int()]
    torch.library.opcheck(ops.fuse_boxes, (*models, [2.0, 1.0]))
    torch.library.opcheck(ops.soft_nms, (boxes, scores.double()), {"idxs": labels})
    torch.library.opcheck(ops.match_anchors, (boxes[:3].double(), boxes, 0.7, 0.3, True))
    torch.library.opcheck(ops.match_boxes, (boxes[:3].double(), boxes, "greedy", 0.1, scores[:3]))
    torch.library.opcheck(ops.box_iou, (boxes.view(6, 8), boxes.view(6, 8), "xyxyxyxy"))

    first, second = boxes.view(2, 6, 4).clone(), boxes[3:9].double()
    options = ("xyxy", "giou", False, 0.0, False, True)
    torch.library.opcheck(ops.box_iou_backward, (scores.view(2, 6, 1), first, second[:1], *options))
    sides = first.requires_grad_(), second.requires_grad_()
    torch.library.opcheck(ops.box_iou, (*sides, "xywh", "ios", True))
    torch.library.opcheck(ops.box_iou_loss, (*sides, "ciou"))


@pytest.mark.parametrize("first", [*make.FLOATS, torch.int64], ids=str)
def test_meta_tensors_get_the_real_shape_and_type(first):
    for second in (*make.FLOATS, torch.uint8):
        sides = torch.ones(2, 1, 3, 4, dtype=first), torch.ones(5, 0, 4, dtype=second)
        real, meta = boxops.box_iou(*sides), boxops.box_iou(*(side.to("meta") for side in sides))
        assert (meta.shape, meta.dtype) == (real.shape, real.dtype)
