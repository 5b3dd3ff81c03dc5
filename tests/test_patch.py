"""patch_torchvision: the same results from whole models, with boxops doing the work."""

import copy
import inspect
import pickle
from unittest import mock

import pytest
import torch
import torchvision.ops
from torch import distributed, nn
from torch.distributed.tensor import Replicate, distribute_tensor, init_device_mesh
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.ops import batched_nms, box_iou, generalized_box_iou, nms
from torchvision.tv_tensors import BoundingBoxes

import boxops
from bench import models
from boxops.patch import _tensors
from tests import generators as generate
from tests.profiling import expect_ops

RNG = generate.seeded(0)
BOXES = generate.boxes(RNG, 40).abs().view(40, 2, 2).sort(1).values.flatten(1)
SCORES = generate.scores(RNG, 40)
LABELS = generate.labels(RNG, 40)
VARIANTS = ("generalized_box_iou", "distance_box_iou", "complete_box_iou")


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def build(name):
    torch.manual_seed(0)
    backbone = nn.Sequential(nn.Conv2d(3, 32, 8, 8))
    backbone.out_channels = 32
    anchors = AnchorGenerator(((16, 32),), ((0.5, 1.0, 2.0),))
    sizes = {"min_size": 64, "max_size": 96}
    if name == "faster_rcnn":
        head = detection.faster_rcnn.TwoMLPHead(32 * 7 * 7, 16)
        predictor = detection.faster_rcnn.FastRCNNPredictor(16, 4)
        return detection.FasterRCNN(
            backbone, rpn_anchor_generator=anchors, box_head=head, box_predictor=predictor, **sizes
        )
    if name == "retinanet":
        # Clear of two faults of torchvision: it orders ties arbitrarily above 1,000 boxes, and its
        # offsets round these anchors' IoU of exactly 0.5 upward.
        limits = {"score_thresh": 0, "topk_candidates": 900, "nms_thresh": 0.47}
        return detection.RetinaNet(backbone, 4, anchor_generator=anchors, **limits, **sizes)
    if name == "fcos":
        anchors = AnchorGenerator(((8,),), ((1.0,),))
        model = detection.FCOS(backbone, 4, anchor_generator=anchors, score_thresh=0, **sizes)
        nn.init.constant_(model.head.regression_head.bbox_reg.bias, 2)  # boxes that overlap
        return model
    head = detection.ssd.SSDHead([32], [4], 4)
    return detection.ssd.SSD(backbone, DefaultBoxGenerator([[2]]), (64, 64), 4, head=head)


def images():
    generator = torch.Generator().manual_seed(1)
    return [torch.rand(3, 64, width, generator=generator) for width in (64, 80)]


@torch.no_grad()
def infer(model):
    found = model.eval()(images())
    assert all(len(image["boxes"]) for image in found)
    return found


def train(model):
    """The losses and gradients of one step."""
    truth = {"boxes": torch.tensor([[4.0, 6, 30, 40], [25, 20, 60, 50]]), "labels": LABELS[:2] + 1}
    model.train().zero_grad()
    torch.manual_seed(2)
    losses = model(images(), [truth, truth])
    sum(losses.values()).backward()
    return losses, [parameter.grad for parameter in model.parameters()]


@pytest.mark.parametrize(
    ("name", "step", "ops"),
    [
        ("faster_rcnn", infer, ["batched_nms"]),
        ("faster_rcnn", train, ["batched_nms", "box_iou"]),
        ("retinanet", infer, ["batched_nms"]),
        ("retinanet", train, ["box_iou"]),
        ("fcos", infer, ["batched_nms"]),
        ("fcos", train, []),  # FCOS matches by centres
        ("ssd", infer, ["batched_nms"]),
        ("ssd", train, ["box_iou"]),
    ],
)
@pytest.mark.slow
def test_models_built_before_and_during_the_patch(name, step, ops):
    before = build(name)
    expected = step(before)
    with boxops.patch_torchvision():
        during = build(name)
        for model in (before, during):
            with expect_ops(*ops):
                assert_same(step(model), expected)
    for model in (before, during):
        with expect_ops():
            assert_same(step(model), expected)


def test_function_that_the_rpn_holds_follows_the_patch():
    before = build("faster_rcnn").rpn
    with boxops.patch_torchvision():
        during = build("faster_rcnn").rpn
        networks = (before, during, copy.deepcopy(during), pickle.loads(pickle.dumps(during)))
        for rpn in networks:
            with expect_ops("box_iou"):
                rpn.box_similarity(BOXES, BOXES)
    with expect_ops():
        for rpn in networks:
            rpn.box_similarity(BOXES, BOXES)


def test_patched_model_scripts_to_torchvisions_own_ops():
    model = build("faster_rcnn")
    expected = infer(model)
    with boxops.patch_torchvision():
        scripted = torch.jit.script(model)
        traced = torch.jit.trace(lambda *inputs: batched_nms(*inputs, 0.5), (BOXES, SCORES, LABELS))
        with expect_ops(), torch.no_grad():
            torch.testing.assert_close(scripted(images())[1], expected)
            kept = traced(BOXES, SCORES, LABELS)
    assert_same(kept, batched_nms(BOXES, SCORES, LABELS, 0.5))


def test_compiled_code_follows_the_patch():
    @torch.compile(backend="eager", fullgraph=True)
    def overlap_of_kept(boxes, scores, labels):
        return box_iou(
            boxes[nms(boxes, scores, 0.5)], boxes[batched_nms(boxes, scores, labels, 0.5)]
        )

    expected = overlap_of_kept(BOXES, SCORES, LABELS)
    with boxops.patch_torchvision(), expect_ops("nms", "batched_nms", "box_iou"):
        assert_same(overlap_of_kept(BOXES, SCORES, LABELS), expected)
    with expect_ops():
        overlap_of_kept(BOXES, SCORES, LABELS)


def test_patch_lasts_until_every_request_is_undone():
    first, second = boxops.patch_torchvision(), boxops.patch_torchvision()
    with second:
        first.undo()
        first.undo()
        with expect_ops("nms"):
            torchvision.ops.nms(boxes=BOXES, scores=SCORES, iou_threshold=0.5)
    with pytest.raises(KeyError), boxops.patch_torchvision():
        raise KeyError
    with expect_ops():
        nms(BOXES, SCORES, 0.5)


def test_patched_functions_keep_their_signatures():
    signature = inspect.signature(box_iou)
    with boxops.patch_torchvision():
        assert inspect.signature(box_iou) == signature


def test_torchvision_with_other_parameters_is_left_alone(monkeypatch):
    monkeypatch.setattr(torchvision.ops.boxes, "box_iou", lambda boxes1, boxes2: None)
    with pytest.raises(RuntimeError, match=r"box_iou must take \(boxes1, boxes2, fmt\)"):
        boxops.patch_torchvision()
    with expect_ops():
        nms(BOXES, SCORES, 0.5)


def test_patch_corrects_torchvisions_offset_trick():
    boxes = torch.tensor([[-100.0, -100, 10, 10], [-111, -111, -1, -1]])
    with boxops.patch_torchvision():
        assert batched_nms(boxes, torch.tensor([0.9, 0.8]), torch.arange(2), 0.5).tolist() == [0, 1]


@pytest.mark.parametrize("first", [*generate.FLOATS, *generate.SIGNED], ids=str)
@pytest.mark.parametrize("second", [torch.float16, torch.float64, torch.int64], ids=str)
def test_box_iou_keeps_torchvisions_dtypes(first, second):
    boxes = torch.tensor([[0, 0, 4, 4], [2, 2, 6, 8]])
    inputs = boxes.to(first), boxes.to(second)[None]
    expected = box_iou(*inputs, fmt="xywh")
    with boxops.patch_torchvision(), expect_ops("box_iou"):
        torch.testing.assert_close(box_iou(*inputs, fmt="xywh"), expected)


@pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr", "xyxyxyxy"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_rotated_box_iou_keeps_torchvisions_dtype(fmt, dtype):
    boxes = torch.tensor([[10, 10, 8, 4, 30], [11, 10, 6, 6, -20]], dtype=dtype)
    boxes = torchvision.ops.box_convert(boxes, "cxcywhr", fmt)
    expected = box_iou(boxes, boxes, fmt)
    with boxops.patch_torchvision(), expect_ops("box_iou"):
        torch.testing.assert_close(box_iou(boxes, boxes, fmt), expected)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_variants_keep_torchvisions_results_and_dtypes(name):
    function, boxes = getattr(torchvision.ops, name), torch.tensor([[0, 0, 4, 4], [2, 2, 6, 8]])
    dtypes = (*generate.FLOATS, torch.int16, torch.int64)
    calls = [(boxes.to(first), boxes.to(second)[None]) for first in dtypes for second in dtypes]
    calls += [(BOXES, BOXES[:9]), (BOXES[:0], BOXES)]
    if name != "generalized_box_iou":
        calls.append((BOXES / 1000, BOXES / 900, 0.3))
    expected = [function(*call) for call in calls]
    with boxops.patch_torchvision(), mock.patch("torch.min", side_effect=AssertionError):
        for call, theirs in zip(calls, expected, strict=True):
            half = {call[0].dtype, call[1].dtype} & {torch.float16, torch.bfloat16}
            torch.testing.assert_close(function(*call), theirs, rtol=0, atol=1e-2 if half else 1e-6)


def test_export_captures_boxops_ops():
    class Model(nn.Module):
        def forward(self, boxes, scores):
            return nms(boxes, scores, 0.5), generalized_box_iou(boxes, boxes)

    with boxops.patch_torchvision():
        graph = str(torch.export.export(Model(), (BOXES, SCORES)).graph)
    assert "boxops.nms" in graph and "boxops.box_iou" in graph


@pytest.mark.slow
@pytest.mark.parametrize("with_table", [False, True])
def test_onnx_export_works_with_and_without_the_table(with_table, monkeypatch):
    class Model(nn.Module):
        def forward(self, boxes, scores):
            return nms(boxes, scores, 0.5), torchvision.ops.complete_box_iou(boxes, boxes.flip(0))

    monkeypatch.setattr(boxops.onnx, "_table_was_made", False)
    table = boxops.onnx.translation_table() if with_table else None
    with boxops.patch_torchvision():
        exported = torch.onnx.export(
            Model().eval(), (BOXES, SCORES), custom_translation_table=table, verbose=False
        )
    assert ("boxops.nms" in str(exported.exported_program.graph)) == with_table
    torch.testing.assert_close(exported(BOXES, SCORES), Model()(BOXES, SCORES), equal_nan=True)


def test_torchvisions_own_subclass_and_parameters_run_boxops():
    boxes = BoundingBoxes(BOXES, format="XYXY", canvas_size=(99, 99))
    with boxops.patch_torchvision(), expect_ops("box_iou"), torch.no_grad():
        assert type(box_iou(boxes, nn.Parameter(BOXES))) is torch.Tensor


class KnowsOnlyTorch(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        assert "boxops" not in str(function)
        return super().__torch_function__(function, types, args, kwargs)


def test_distributed_tensors_stay_with_torchvision():
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        boxes = distribute_tensor(BOXES, init_device_mesh("cpu", (1,)), [Replicate()])
        with boxops.patch_torchvision(), expect_ops():
            result = generalized_box_iou(boxes, boxes).to_local()
    finally:
        distributed.destroy_process_group()
    assert_same(result, generalized_box_iou(BOXES, BOXES))


@pytest.mark.parametrize(
    "boxes",
    [
        lambda: torch.nested.nested_tensor([BOXES, BOXES[:3]], layout=torch.jagged),
        lambda: torch.nested.nested_tensor([BOXES, BOXES[:3]]),
        BOXES.to_sparse,
    ],
    ids=["jagged", "nested", "sparse"],
)
@pytest.mark.filterwarnings("ignore:.*(nested tensors|Sparse)")
def test_other_layouts_reach_torchvisions_own_code(boxes):
    boxes = boxes()
    inner = mock.patch.object(torchvision.ops.boxes, "_box_inter_union", return_value=(3, 4))
    with boxops.patch_torchvision(), inner:
        assert box_iou(boxes, BOXES) == box_iou(BOXES, boxes) == 0.75


@pytest.mark.parametrize("has_image", [False, True])
def test_a_gpu_is_tried_once_and_left_alone_without_a_kernel_image(monkeypatch, has_image, recwarn):
    """CPU tensors pose as a GPU's."""
    failure = RuntimeError("boxops: CUDA error: no kernel image is available")
    trial = mock.Mock(side_effect=None if has_image else failure)
    expected = nms(BOXES, SCORES, 0.5)
    monkeypatch.setattr(_tensors, "box_iou", trial)
    monkeypatch.setattr(_tensors, "_gpus_tried", {})
    monkeypatch.setattr("boxops._native.cuda_failure", None)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    with boxops.patch_torchvision(), expect_ops(*["nms"] * has_image):
        kept = [nms(BOXES, SCORES, 0.5).tolist() for _ in range(2)]
    assert kept == [expected.tolist()] * 2 and trial.call_count == 1
    assert sum("no kernel image" in str(one.message) for one in recwarn) == (not has_image)


def test_a_new_parameter_of_torchvisions_counts_only_when_it_is_set(monkeypatch):
    def newer(boxes, scores, iou_threshold, *, limit=None, **more):
        return limit, more

    monkeypatch.setattr(torchvision.ops.boxes, "nms", newer)
    with boxops.patch_torchvision():
        assert_same(newer(BOXES, SCORES, 0.5), boxops.nms(BOXES, SCORES, 0.5))
        assert newer(BOXES, SCORES, 0.5, limit=3) == (3, {})
        assert newer(BOXES, SCORES, 0.5, other=1) == (None, {"other": 1})


def integers_with_double_default():
    torch.set_default_dtype(torch.float64)
    try:
        return box_iou(BOXES.int(), BOXES.int()).nan_to_num()
    finally:
        torch.set_default_dtype(torch.float32)


def quantized(values, scale):
    return torch.quantize_per_tensor(values, scale, 0, torch.quint8)


LEFT_TO_TORCHVISION = {
    "threshold above 1": lambda: nms(BOXES, SCORES, 1.5),
    "negative threshold": lambda: batched_nms(BOXES, SCORES, LABELS, -0.1),
    "quantized": lambda: nms(quantized(BOXES, 1.0), quantized(SCORES, 0.01), 0.5),
    "flat empty boxes": lambda: batched_nms(torch.empty(0), SCORES[:0], LABELS[:0], 0.5),
    "subclass": lambda: generalized_box_iou(BOXES, BOXES.as_subclass(KnowsOnlyTorch)).tolist(),
    "subclass of scores": lambda: nms(BOXES, SCORES.as_subclass(KnowsOnlyTorch), 0.5).tolist(),
    "one flat box": lambda: box_iou(BOXES[0], BOXES),
    "another device": lambda: box_iou(BOXES.to("meta"), BOXES.to("meta")),
    "default dtype": integers_with_double_default,
    "gradient": lambda: torch.func.grad(lambda boxes: box_iou(boxes, BOXES + 1).sum())(BOXES),
    "gradient of vmap": lambda: torch.func.grad(
        lambda batch: torch.vmap(box_iou, (0, None))(batch, BOXES + 1).sum()
    )(BOXES[None]),
    "tangent": lambda: torch.func.jvp(lambda boxes: box_iou(boxes, BOXES + 1), (BOXES,), (BOXES,)),
}


@pytest.mark.parametrize("case", LEFT_TO_TORCHVISION)
def test_what_boxops_does_not_take_stays_with_torchvision(case):
    expected = LEFT_TO_TORCHVISION[case]()
    with boxops.patch_torchvision(), expect_ops():
        assert_same(LEFT_TO_TORCHVISION[case](), expected)


@pytest.mark.parametrize("labels", [LABELS.float(), LABELS.bool(), LABELS[:1]])
def test_odd_labels_stay_with_torchvisions_batched_nms(labels):
    expected = batched_nms(BOXES, SCORES, labels, 0.5)
    with boxops.patch_torchvision(), expect_ops("nms"):  # which calls the patched nms
        assert_same(batched_nms(BOXES, SCORES, labels, 0.5), expected)


@pytest.mark.slow
def test_benchmark_feeds_nms_in_both_models(capsys):
    models.main(["--size", "48", "--candidates", "50", "--rounds", "1"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[0] for row in rows] == list(models.MODELS)
    assert all(int(row[1]) >= 40 for row in rows)
