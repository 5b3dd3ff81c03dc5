"""patch_ultralytics: that library's own results, with boxops doing the work."""

import os
import warnings
from unittest import mock

import numpy as np
import pytest
import torch

import boxops
from tests.peers import require
from tests.profiling import expect_ops

ultralytics = require("ultralytics")

from ultralytics.utils import metrics, nms, tal  # noqa: E402

from bench import scenes, stacks, yolo_models  # noqa: E402

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:boxops does not reproduce")]


def assert_patched_alike(call, *ops, tolerance=0.0):
    expected = call()
    with boxops.patch_ultralytics(), expect_ops(*ops):
        actual = call()
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def head(extra=0):
    """Three images of 5 classes; the second has no candidate. No two scores are equal."""
    generator = torch.Generator().manual_seed(0)
    boxes = torch.stack([scenes.photo(80, seed).boxes.round() for seed in range(3)])
    scores = torch.stack([torch.randperm(400, generator=generator) for _ in range(3)]) / 512
    scores[1] = 0
    columns = torch.cat([scores.view(3, 80, 5), torch.randn(3, 80, extra, generator=generator)], 2)
    return yolo_models.as_prediction(boxes, columns)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"conf_thres": 0.49999, "iou_thres": 0.21},  # which is 0.5 in half precision
        {"conf_thres": 1.0},
        {"agnostic": True, "max_det": 7},
        {"max_wh": 5, "iou_thres": 0.2},
        {"max_nms": 25, "max_det": 10**9},
        {"classes": [3, 1, 3, 99], "max_det": 9},
        {"classes": 4, "agnostic": True, "max_nms": 9},
    ],
    ids=str,
)
def test_non_max_suppression(options, multi_label, dtype):
    def call():
        rows, indices = nms.non_max_suppression(
            (head(extra=32).to(dtype), None),
            nc=5,
            multi_label=multi_label,
            return_idxs=True,
            **options,
        )
        return rows, [one.flatten().long() for one in indices]

    assert_patched_alike(call, "multiclass_nms")


@pytest.mark.parametrize(
    "call",
    [
        lambda: nms.non_max_suppression(head().double()),
        lambda: nms.non_max_suppression(head().requires_grad_() * 1),
        lambda: nms.non_max_suppression(head(), max_det=-1),
        lambda: nms.non_max_suppression(head(), classes=[]),
        lambda: nms.non_max_suppression(head().mT[..., :6]),
        lambda: nms.non_max_suppression(head().mT, end2end=True),
        lambda: metrics.batch_probiou(rotated(9) / 1000, rotated(7) / 1000),
        lambda: metrics.batch_probiou(rotated(9), rotated(7), eps=0.1),
        lambda: metrics.batch_probiou(rotated(9).requires_grad_(), rotated(7)),
    ],
)
def test_what_boxops_does_not_reproduce_stays_with_ultralytics(call):
    assert_patched_alike(call)


def test_ultralytics_own_errors_stay():
    with boxops.patch_ultralytics(), pytest.raises(AssertionError, match="threshold"):
        nms.non_max_suppression(head(), conf_thres=2)


@pytest.mark.parametrize("threshold", [0.3, 0.6, 0.7])
@pytest.mark.parametrize("label", [0, 79])
def test_ious_at_the_threshold_go_ultralytics_way(threshold, label):
    """Class 79 is shifted so far that its corners round; in class 0 some IoUs are the threshold."""
    left = torch.arange(100.0)[:, None] * 20
    widths = torch.cat([torch.full((100, 1), 10.0), 10 * threshold + (left - 1000) / 40_000], 1)
    boxes = torch.stack(torch.broadcast_tensors(left, left * 0, left + widths, left * 0 + 8), 2)
    scores = torch.zeros(1, 200, 80)
    scores[..., label] = torch.linspace(0.9, 0.5, 200)
    prediction = yolo_models.as_prediction(boxes.view(1, 200, 4), scores)
    assert_patched_alike(
        lambda: nms.non_max_suppression(prediction, 0.25, threshold), "multiclass_nms"
    )


@pytest.mark.parametrize("max_nms", [1024, 1500, 30_000])
def test_a_box_behind_thousands_that_are_suppressed(max_nms):
    prediction = torch.tensor([50.0, 50, 20, 20, 0])[:, None].repeat(2, 1, 2000)
    prediction[0, 4] = torch.linspace(0.9, 0.3, 2000)
    prediction[0, 0, [1023, 1024, 1999]] = torch.tensor([100.0, 200, 300])
    assert_patched_alike(
        lambda: nms.non_max_suppression(prediction, max_nms=max_nms), "multiclass_nms"
    )


@pytest.mark.parametrize("shape", [(0, 9, 80), (2, 9, 0), (2, 9, 80)], ids=str)
def test_no_candidates(shape):
    assert_patched_alike(
        lambda: nms.non_max_suppression(torch.zeros(shape), nc=3, classes=[1]), "multiclass_nms"
    )


def real_head(shared_data, name):
    with np.load(shared_data / "candidates" / f"{name}.npz") as file:
        boxes, scores = (torch.from_numpy(file[key]).float() for key in ("boxes", "scores"))
    return yolo_models.as_prediction(boxes, scores)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dense_yolox", {"conf_thres": 0.001, "iou_thres": 0.7, "multi_label": True}),
        ("dense_nanodet", {"conf_thres": 0.05, "iou_thres": 0.6}),
    ],
)
def test_real_heads_with_ious_near_the_threshold(name, options, shared_data):
    prediction = real_head(shared_data, name)
    assert_patched_alike(
        lambda: nms.non_max_suppression(prediction, max_time_img=60, **options), "multiclass_nms"
    )


def test_a_real_head(shared_data):
    assert_patched_alike(yolo_boxes(real_head(shared_data, "dense_yolox")), "multiclass_nms")


def yolo_boxes(prediction):
    postprocess = yolo_models.postprocessing(prediction)
    return lambda: [result.boxes.data for result in postprocess()]


@pytest.mark.parametrize("name", ["yolo11n", "yolo11n-seg", "yolo11n-pose"])
def test_predict(name):
    torch.manual_seed(0)
    model, image = ultralytics.YOLO(f"{name}.yaml"), torch.rand(2, 3, 64, 64)
    for module in model.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    model.model.train()(image)  # so that activations have an ordinary size, and scores differ

    def call():
        results = model.predict(image, conf=1e-5, iou=0.41, max_det=12, verbose=False)
        assert all(len(result) for result in results)
        parts = [(result.boxes, result.masks, result.keypoints) for result in results]
        return [[part.data for part in some if part is not None] for some in parts]

    assert_patched_alike(call, "multiclass_nms")


def rotated(count):
    return scenes.turned(scenes.scene(count, seed=count)).boxes * torch.tensor([1, 1, 1, 1, 0.02])


def test_batch_probiou():
    def call():
        sides = (rotated(40), rotated(50)), (rotated(9).numpy(), rotated(7).double())
        return [metrics.batch_probiou(*pair) for pair in (*sides, (rotated(9)[:0], rotated(7)))]

    assert_patched_alike(call, "box_iou", tolerance=1e-3)


def test_rotated_nms_keeps_its_method_and_uses_our_overlap():
    prediction = head(extra=1)
    prediction[:, 2:4] += 2
    assert_patched_alike(
        lambda: nms.non_max_suppression(prediction.clone(), nc=5, rotated=True), "box_iou"
    )


@pytest.mark.parametrize("truths", [0, 1, 25])
@pytest.mark.parametrize("name", ["yolo11n", "yolo26n", "yolo11n-obb", "yolo26n-obb"])
def test_the_loss_and_its_gradient(name, truths):
    step = yolo_models.loss_step(yolo_models.build(name), 2, 160, truths)
    assert_patched_alike(step, *["match_task_aligned"] * (truths > 0), tolerance=2e-3)


def assigned(kind, **options):
    points = torch.tensor([[4.0, 4], [12, 4], [20, 4]])
    boxes, truths = torch.cat([points - 9, points + 9], 1), torch.tensor([[[0.0, 0, 24, 10]]])
    ones = torch.ones(1, 1, 1)
    assigner = kind(topk=2, num_classes=2, **options)
    return assigner(torch.full((1, 3, 2), 0.5), boxes[None], points, ones, truths, ones)


@pytest.mark.parametrize("side", [32.0, 4.0])  # the second grows to 16
def test_an_anchor_on_a_rotated_truths_edge(side):
    points = torch.tensor([[x, 20.0] for x in (3, 4, 11, 12, 20, 28, 36)])
    boxes = torch.cat([points, torch.tensor([[30.0, 30, 0]] * 7)], 1)[None]
    ones, truths = torch.ones(1, 1, 1), torch.tensor([[[20, 20, side, side, 0]]])
    assigner = tal.RotatedTaskAlignedAssigner(topk=7, num_classes=2)
    arguments = torch.full((1, 7, 2), 0.5), boxes, points, ones, truths, ones
    assert_patched_alike(lambda: assigner(*arguments), "match_task_aligned", tolerance=1e-4)


def test_only_the_assigners_that_were_compared_run_boxops():
    class Custom(tal.TaskAlignedAssigner):
        pass

    usual = tal.TaskAlignedAssigner
    assert_patched_alike(lambda: assigned(usual), "match_task_aligned", tolerance=1e-5)
    assert_patched_alike(lambda: assigned(usual, eps=0.1))
    assert_patched_alike(lambda: assigned(Custom))


def test_what_differs_or_is_gone_is_left_alone_with_one_warning(monkeypatch):
    usual = tal.TaskAlignedAssigner.iou_calculation
    monkeypatch.setattr(
        tal.TaskAlignedAssigner, "iou_calculation", lambda *given: usual(*given) / 2
    )
    monkeypatch.delattr(metrics, "batch_probiou")
    with pytest.warns(UserWarning) as caught:
        patch = boxops.patch_ultralytics()
    with patch, expect_ops("multiclass_nms"):
        assigned(tal.TaskAlignedAssigner)
        nms.non_max_suppression(head())
    (warning,) = caught
    message = str(warning.message)
    assert "batch_probiou (" in message and "; TaskAlignedAssigner (its results differ)" in message
    assert "Rotated" not in message and warning.filename == __file__


def test_patching_leaves_the_random_state_and_ignores_torchs_defaults():
    state = torch.get_rng_state()
    with torch.device("meta"), torch.autocast("cpu"), warnings.catch_warnings():
        warnings.simplefilter("error")
        boxops.patch_ultralytics().undo()
    assert torch.equal(torch.get_rng_state(), state)


def test_the_benchmark_times_every_kind_of_row(capsys):
    with mock.patch.dict(os.environ):
        stacks.main(["--quick", "--only", "^(?!.*(yolo26|10 truths))"])
    rows = capsys.readouterr().out.splitlines()[2:]
    assert sum(row.startswith("| ultralytics") for row in rows) == 8
    assert all(row.endswith("x |") for row in rows)


def test_the_two_patches_end_separately():
    from torchvision.ops import box_iou

    with boxops.patch_torchvision():
        first, second = boxops.patch_ultralytics(), boxops.patch_ultralytics()
        first.undo()
        with expect_ops("multiclass_nms"):
            nms.non_max_suppression(head())
        second.undo()
        with expect_ops("box_iou"):
            metrics.batch_probiou(rotated(3), rotated(3))
            box_iou(torch.ones(1, 4), torch.ones(1, 4))
    with expect_ops():
        nms.non_max_suppression(head())
