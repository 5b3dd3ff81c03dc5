"""`linear_assignment` and `match_queries` in a training step, and within transformers' criteria."""

import numpy as np
import pytest
import torch

import boxops
from bench import batches
from bench.peers import detr
from boxops import reference
from tests import generators as make
from tests import pairings, peers
from tests.backends import assert_same

pytestmark = pytest.mark.filterwarnings(r"ignore:`torch\.jit\.")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
NAMES = ("linear_assignment", "match_queries")


def inputs_of(name, queries=30, truths=7, seed=0, device="cpu"):
    rng = make.seeded(seed)
    if name == "linear_assignment":
        return [pairings.costs(rng, 3, queries, truths, kind="crowded").to(device)]
    return [tensor.to(device) for tensor in pairings.head(rng, (2,), 3, queries, 5, truths)]


@pytest.mark.parametrize(
    "name, options",
    [
        ("linear_assignment", (True, 1.5)),
        ("match_queries", (3.0, 0.1, 0.5, "focal", 0.9, 0.5, "xywh")),
        ("match_queries", (9.0, 1.0, 0.0, "softmax")),
    ],
)
def test_the_functions_pass_their_arguments_on(name, options):
    function, tensors = getattr(boxops, name), inputs_of(name)
    if name == "linear_assignment":
        tensors[0].nan_to_num_(posinf=-9)
    for given in ((), options):
        expected = getattr(reference, name)(*tensors, *given)
        assert_same(function(*tensors, *given), expected)
        assert_same(torch.jit.script(function)(*tensors, *given), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_autocast_changes_nothing(name, dtype, device):
    first, *others = inputs_of(name, device=device)
    for own in (first.requires_grad_(), first.to(dtype)):
        with torch.autocast(device, dtype):
            found = getattr(boxops, name)(own, *others)
        assert_same(found, getattr(boxops, name)(own.float(), *others))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NAMES)
def test_opcheck(name, device):
    torch.library.opcheck(getattr(torch.ops.boxops, name), inputs_of(name, device=device))


@pytest.mark.slow
def test_one_compiled_graph_serves_any_number_of_truths():
    def loss(logits, boxes, truths, labels):
        queries = boxops.match_queries(logits, boxes, truths, labels)
        again = boxops.linear_assignment((truths[:, :, None] - boxes[:, :, None]).abs().sum(-1))
        chosen = boxes.gather(-2, queries.clamp(min=0)[..., None].expand(-1, -1, -1, 4))
        return ((chosen - truths).abs().sum(-1) * (queries >= 0) * (queries == again)).sum()

    def with_gradient(function, logits, boxes, *others):
        value = function(logits, boxes.requires_grad_(), *others)
        return value, torch.autograd.grad(value, boxes)

    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True, dynamic=True)
    with_gradient(compiled, *inputs_of("match_queries"))
    with torch.compiler.set_stance("fail_on_recompile"):
        inputs = inputs_of("match_queries", 40, 11)
        assert_same(with_gradient(compiled, *inputs), with_gradient(loss, *inputs))


def test_what_is_no_tensor_or_on_another_device_is_named():
    with pytest.raises(TypeError, match=r"cost must be a tensor, got ndarray.*boxops_numpy"):
        boxops.linear_assignment(np.ones((2, 2)))
    names = "logits", "boxes", "truths", "labels"
    good = dict(zip(names, inputs_of("match_queries"), strict=True))
    for name, tensor in good.items():
        with pytest.raises(TypeError, match=f"{name} must be a tensor, got list"):
            boxops.match_queries(**good | {name: tensor.tolist()})
        with pytest.raises(ValueError, match=f"{name} .*must be on one device"):
            boxops.match_queries(**good | {name: tensor.to("meta")})


def test_more_costs_than_any_memory_holds_are_refused_at_once():
    one = torch.zeros(1, dtype=torch.float64)
    with pytest.raises(RuntimeError, match="can't allocate memory"):
        boxops.linear_assignment(one.expand(2**30, 2**31 - 1))
    queries, truths = one.expand(1, 2**31 - 1, 4), one.expand(1, 2**26, 4)
    with pytest.raises(RuntimeError, match="can't allocate memory"):
        boxops.match_queries(queries, queries, truths, one.long().expand(1, 2**26))


@pytest.mark.skipif("cuda" not in DEVICES, reason="needs a GPU")
@pytest.mark.parametrize("queries", [300, 2000], ids=["in shared memory", "in global memory"])
@pytest.mark.parametrize("name", NAMES)
def test_a_cuda_graph_captures_it(name, queries):
    function = getattr(boxops, name)
    static = [torch.zeros_like(tensor) for tensor in inputs_of(name, queries, 280, device="cuda")]
    function(*static)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = function(*static)
    for seed in range(3):
        inputs = inputs_of(name, queries, 280, seed)
        for target, source in zip(static, inputs, strict=True):
            target.copy_(source)
        graph.replay()
        assert_same(found.cpu(), function(*inputs))


def real_head(shared_data, name, images, most):
    """A dense head's 600 most confident predictions, dealt out as the queries of two layers."""
    with np.load(shared_data / "candidates" / f"{name}.npz") as file:
        boxes, scores = (torch.tensor(file[key][:images]).float() for key in ("boxes", "scores"))
    *_, truths, labels = batches.captured(boxes, scores, most)
    best = scores.amax(-1).topk(600).indices.view(images, 300, 2).movedim(-1, 0)
    chosen, side = (torch.arange(images)[:, None], best), batches.side_of(boxes.shape[1])
    boxes, truths = (
        boxops.box_convert(one / side, "xyxy", "cxcywh") for one in (boxes[chosen], truths)
    )
    return scores[chosen].logit(1e-6), boxes, truths, labels


@pytest.mark.parametrize("name", ["dense_yolox", "dense_nanodet"])
def test_real_heads_on_every_back_end(backend, shared_data, name):
    tensors = real_head(shared_data, name, 2, 30)
    assert ((backend.check("match_queries", *tensors) >= 0) == (tensors[3] >= 0)).all()


@pytest.mark.slow
@pytest.mark.parametrize("model", detr.MODELS)
@pytest.mark.parametrize("name", ["dense_yolox", "dense_nanodet"])
def test_transformers_gives_the_same_loss_and_gradients(shared_data, name, model):
    peers.require("transformers")
    logits, boxes, truths, labels = real_head(shared_data, name, 4, 60)
    labels[1] = -1  # an image without objects
    logits = torch.nn.functional.pad(logits, (0, model == "DETR"))
    ours, theirs = (
        detr.loss_step(model, logits, boxes, truths, labels, with_boxops)()
        for with_boxops in (True, False)
    )
    assert theirs[0] > 0 and all(gradient.any() for gradient in theirs[1:])
    torch.testing.assert_close(ours, theirs)
