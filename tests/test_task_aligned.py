"""`match_task_aligned` in a training step, and beside ultralytics on real heads."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import boxops
from bench import batches
from bench.peers import yolo
from boxops import reference
from tests import generators as make
from tests import heads, peers
from tests.backends import assert_near, assert_same
from tests.building import ROOT
from tests.profiling import expect_ops

pytestmark = pytest.mark.filterwarnings(r"ignore:`torch\.jit\.")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
HEADS = ("dense_yolox", "dense_nanodet")


def scene(*sizes, device="cpu"):
    return [tensor.to(device) for tensor in heads.scene(make.seeded(*sizes), *sizes)]


def test_the_function_passes_its_arguments_on():
    arguments = *heads.scene(make.seeded(0), 2, 200, 5, 3, fmt="xywh"), 7, 1.0, 2.0, 40.0, 4, "xywh"
    result = boxops.match_task_aligned(*arguments)
    assert_near(result, reference.match_task_aligned(*arguments), 0)
    assert_same(torch.jit.script(boxops.match_task_aligned)(*arguments), result)
    assert_near(
        boxops.match_task_aligned(*arguments[:5]), reference.match_task_aligned(*arguments[:5]), 0
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_changes_nothing_and_there_is_no_gradient(device, dtype):
    scores, boxes, *others = scene(2, 200, 5, 3, device=device)
    inputs = scores.to(dtype).requires_grad_(), boxes.requires_grad_(), *others
    with torch.autocast(device, dtype):
        matches, weights = boxops.match_task_aligned(*inputs)
    assert_same((matches, weights), boxops.match_task_aligned(*inputs))
    assert weights.dtype == torch.float32 and not weights.requires_grad


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_opcheck(device):
    scores, *others = scene(2, 30, 5, 3, device=device)
    op = torch.ops.boxops.match_task_aligned
    torch.library.opcheck(op, (scores.double().requires_grad_(), *others), {"final_topk": 2})


@pytest.mark.slow
def test_one_compiled_graph_serves_any_number_of_truths():
    def loss(logits, *others):
        _, weights = boxops.match_task_aligned(logits.sigmoid(), *others)
        return (logits.amax(-1) - weights).square().sum()

    def with_gradient(function, logits, *others):
        value = function(logits.requires_grad_(), *others)
        return value, torch.autograd.grad(value, logits)

    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    with_gradient(compiled, *scene(6, 90, 5, 3))
    with torch.compiler.set_stance("fail_on_recompile"):
        for inputs in (scene(6, 90, 11, 3), scene(8, 300, 7, 3)):
            assert_same(with_gradient(compiled, *inputs), with_gradient(loss, *inputs))


def test_what_is_no_tensor_or_on_another_device_is_named():
    good = dict(zip(batches.Batch._fields, scene(1, 9, 2, 2), strict=True))
    for name, tensor in good.items():
        with pytest.raises(TypeError, match=f"{name} must be a tensor, got list"):
            boxops.match_task_aligned(**good | {name: tensor.tolist()})
        with pytest.raises(ValueError, match=f"{name} .*must be on one device"):
            boxops.match_task_aligned(**good | {name: tensor.to("meta")})


@pytest.mark.skipif("cuda" not in DEVICES, reason="needs a GPU")
@pytest.mark.parametrize("final_topk", [None, 1])
def test_a_cuda_graph_captures_it(final_topk):
    static = [torch.zeros_like(tensor) for tensor in scene(3, 8400, 60, 5, device="cuda")]
    boxops.match_task_aligned(*static, final_topk=final_topk)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = boxops.match_task_aligned(*static, final_topk=final_topk)
    for seed in range(3):
        inputs = heads.scene(make.seeded(seed), 3, 8400, 60, 5)
        for target, source in zip(static, inputs, strict=True):
            target.copy_(source)
        graph.replay()
        expected = boxops.match_task_aligned(*inputs, final_topk=final_topk)
        assert_same(tuple(result.cpu() for result in results), expected)


# A bit for each pair would take 62 MB, and a float32 copy of the scores 400 MB.
PEAK_BYTES = """
import sys, torch, boxops
from bench.timing import peak_memory
torch.set_default_device(sys.argv[1])
points = 1000 * torch.rand(2, 50_000).T
boxes = torch.cat((points - 20, points + 20), 1).half().expand(2, -1, -1)
scores = torch.rand(2, 1, 50_000).half().expand(-1, 1000, -1).mT
inputs = scores, boxes, points, boxes[:, :5000], torch.randint(1000, (2, 5000))
print(peak_memory(lambda: boxops.match_task_aligned(*inputs, final_topk=3), points.device))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("device", DEVICES)
def test_it_keeps_nothing_for_a_pair_and_copies_no_scores(device):
    printed = subprocess.check_output([sys.executable, "-c", PEAK_BYTES, device], cwd=ROOT)
    assert int(printed) < 25e6


def real_batch(shared_data, name, images, most):
    with np.load(shared_data / "candidates" / f"{name}.npz") as file:
        boxes, scores = (torch.from_numpy(file[key][:images]) for key in ("boxes", "scores"))
    return batches.captured(boxes, scores.float(), most)


@pytest.mark.parametrize("name", HEADS)
def test_real_heads_on_every_back_end(backend, shared_data, name):
    scores, boxes, points, truths, labels = real_batch(shared_data, name, 1, 30)
    some = slice(-1500 if backend.max_boxes else None, None)
    scores, boxes = make.VIEWS["transposed"](scores[:, some].half()), boxes[:, some]
    matches, _ = backend.check("match_task_aligned", scores, boxes, points[some], truths, labels)
    assert (matches >= 0).sum() > 50


@pytest.mark.slow
@pytest.mark.parametrize("final_topk", [None, 1])
@pytest.mark.parametrize("name", HEADS)
def test_ultralytics_gives_the_same_targets(shared_data, name, final_topk):
    peers.require("ultralytics")
    arguments = *real_batch(shared_data, name, 4, 60), 10, 0.5, 6.0, 16.0, final_topk, "xyxy"
    theirs = yolo.ASSIGNER.prepare(*arguments)
    torch.testing.assert_close(boxops.match_task_aligned(*arguments), theirs.read(theirs.call()))


@pytest.mark.slow
def test_ultralytics_gives_the_same_rotated_targets(shared_data):
    """Its ProbIoU pads its divisors, so the weights are less close."""
    peers.require("ultralytics")
    batch = batches.turned(real_batch(shared_data, "dense_yolox", 4, 20))
    arguments = *batch, 10, 0.5, 6.0, 16.0, None, "cxcywhr"
    theirs = yolo.ASSIGNER.prepare(*arguments)
    matches, weights = boxops.match_task_aligned(*arguments)
    their_matches, their_weights = theirs.read(theirs.call())
    assert_same(matches, their_matches)
    torch.testing.assert_close(weights, their_weights, rtol=0, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", HEADS)
def test_ultralytics_loss_and_gradients_stay_the_same(shared_data, name):
    peers.require("ultralytics")
    batch = real_batch(shared_data, name, 4, 60)
    expected = yolo.loss_step(batch)()
    assert all(part.abs().sum() > 0.1 for part in expected)
    with boxops.patch_ultralytics(), expect_ops("match_task_aligned"):
        got = yolo.loss_step(batch)()
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-7)
