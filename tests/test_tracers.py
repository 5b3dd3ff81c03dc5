"""Every public function under every tracer: the right values and gradients on other inputs."""

import importlib.util
import inspect
import sys

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

import boxops
from tests import generators as make

pytestmark = pytest.mark.filterwarnings(r"ignore:`torch\.jit\.", "error::torch.jit.TracerWarning")

# What a model does with `boxes` [N, 4], `others` [N, 4], `scores` [N] and `labels` [N].
HEAD = "boxes[None], scores[None, :, None], 0.1, 0.5, 9"
CALLS = [
    "anchor_grid(boxes.shape, 8, [32.0], [0.5, 1.0])",
    "batched_nms(boxes, scores, labels, 0.5)",
    "box_area(boxes)",
    "box_area((1000 * boxes).int()).long()",
    "box_convert(boxes, 'xyxy', 'cxcywh')",
    "box_iou(boxes, others)",
    "clip_boxes_to_image(boxes, (60, 70))",
    "complete_box_iou(boxes, others)",
    "complete_box_iou_loss(boxes, others, 'mean')",
    "decode_boxes(boxes / 999, others)",
    "distance_box_iou(boxes, others)",
    "distance_box_iou_loss(boxes, others, 'sum')",
    "encode_boxes(boxes, others)",
    "fuse_boxes([boxes, others], [scores, scores / 2], [labels, labels], [2.0, 1.0])",
    "generalized_box_iou(boxes, others)",
    "generalized_box_iou_loss(boxes, others)",
    "linear_assignment(boxes, False, 30.0)",
    "masks_to_boxes(boxes.view(-1, 2, 2) > 50)",
    "match_anchors(boxes, others, 0.7, 0.3)",
    "match_boxes(boxes, others)",
    "match_queries(others[None] / 99, boxes[None], others[None], labels[None])",
    "match_task_aligned(scores[None, :, None], boxes[None], boxes[:, :2] + 5, others[None], "
    "labels[None], 3, 1.0, 2.0, 30.0, 2)",
    "merge_boxes(boxes, scores, 0.5, labels, 'ios', 'mean')",
    f"multiclass_nms({HEAD})[:4]",
    "nms(boxes, scores, 0.5)",
    "remove_small_boxes(boxes, 20.0)",
    "soft_nms(boxes, scores)",
    f"unpad(boxops.multiclass_nms({HEAD}))[0]['boxes']",
]
NOT_FOR_MODELS = {"build_info", "patch_torchvision", "patch_ultralytics", "set_simd_target"}


def compiled(model, inputs):
    torch.compiler.reset()
    return torch.compile(model, backend="aot_eager", fullgraph=True)


def exported(strict):
    return lambda model, inputs: torch.export.export(model, inputs, strict=strict).module()


def by_make_fx(**options):
    return lambda model, inputs: make_fx(model, **options)(*inputs)


TRACERS = {
    "jit.script": lambda model, inputs: torch.jit.script(model),
    "jit.trace": torch.jit.trace,
    "symbolic_trace": lambda model, inputs: torch.fx.symbolic_trace(model),
    "make_fx": by_make_fx(),
    "make_fx pre_dispatch": by_make_fx(pre_dispatch=True),
    "make_fx symbolic": by_make_fx(tracing_mode="symbolic"),
    "export": exported(False),
    "export strict": exported(True),
    "compile": compiled,
}
QUICK_TRACERS = ("jit.script", "jit.trace", "symbolic_trace", "make_fx", "make_fx pre_dispatch")
# The words of each refusal.
REFUSED = {("unpad", tracer): "data-dependent" for tracer in TRACERS if "make_fx" in tracer}


def name_of(call):
    return call.partition("(")[0]


def model_of(call, folder):
    """TorchScript and Dynamo read the source, so it goes into a file."""
    file = folder / "model.py"
    file.write_text(
        "import torch, boxops\nclass Model(torch.nn.Module):\n"
        f"    def forward(self, boxes, others, scores, labels):\n        return boxops.{call}\n"
    )
    spec = importlib.util.spec_from_file_location(folder.name, file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.Model()


def scene(seed, scale):
    rng = make.seeded(seed)
    boxes = scale * make.boxes(rng, 24)
    return (
        boxes,
        boxes + scale * make.scores(rng, 24, 4),
        make.scores(rng, 24),
        torch.arange(24) % 2,
    )


def values_and_gradients(model):
    *floats, labels = scene(1, 1)
    results = tree_leaves(model(*(x.requires_grad_() for x in floats), labels))
    totals = [result.square().sum() for result in results if result.requires_grad]
    return results, totals and torch.autograd.grad(totals, floats, materialize_grads=True)


def test_the_table_has_every_public_function():
    functions = {name for name in boxops.__all__ if inspect.isfunction(getattr(boxops, name))}
    assert functions - NOT_FOR_MODELS == set(map(name_of, CALLS))


@pytest.mark.parametrize(
    "tracer",
    [pytest.param(t, marks=() if t in QUICK_TRACERS else pytest.mark.slow) for t in TRACERS],
)
@pytest.mark.parametrize("call", CALLS, ids=name_of)
def test_a_graph_serves_other_inputs(call, tracer, tmp_path):
    """The example needs no gradient, and its integer areas would fit in 32 bits."""
    model, example = model_of(call, tmp_path), scene(0, 0.001)
    if words := REFUSED.get((name_of(call), tracer)):
        with pytest.raises(Exception, match=words):
            TRACERS[tracer](model, example)
        return
    graph = TRACERS[tracer](model, example)
    torch.testing.assert_close(values_and_gradients(graph), values_and_gradients(model))
