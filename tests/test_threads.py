"""When the CPU kernels use threads, and what a forked child does without its parent's.

Each check runs in a process of its own, in which no thread has been started yet.
"""

import multiprocessing
import os
import sys

import numpy as np
import pytest

from tests.building import ROOT, run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc"),
]


def scene(count):
    rng = np.random.default_rng(count)
    corners = rng.uniform(0, 25 * count**0.5, (count, 2))
    boxes = np.hstack((corners, corners + rng.uniform(20, 60, (count, 2)))).astype(np.float32)
    return boxes, rng.random(count, np.float32), rng.integers(80, size=count)


def assigned(module, convert, images, truths, real):
    """By `match_task_aligned`, where all but the first `real` truths of an image are padding."""
    boxes = scene(8400)[0][None].repeat(images, 0)
    labels = np.where(np.arange(truths) < real, 0, -1)[None].repeat(images, 0)
    head = np.ones((images, 8400, 1), np.float32), boxes, boxes[0, :, :2] + 5
    return module.match_task_aligned(*map(convert, (*head, boxes[:, :truths], labels)))[0]


def matched_queries(module, convert, images):
    numbers = np.random.default_rng(0).random((images, 300, 4), np.float32)
    arrays = numbers, numbers, numbers[:, :20], np.zeros((images, 20), np.int64)
    return module.match_queries(*map(convert, arrays))


def short_calls(module, convert=np.asarray):
    boxes, scores, labels = map(convert, scene(8400))
    module.batched_nms(boxes[:1600], scores[:1600], labels[:1600], 0.5)
    module.nms(boxes, scores, 0.5)
    module.box_iou(boxes[:300], boxes[:300])
    head = convert(np.random.default_rng(0).random((1, 8400, 80), np.float32))
    module.multiclass_nms(boxes[None], head, 0.999, 0.5)
    module.match_anchors(boxes[:10], boxes, 0.7, 0.3, True)
    module.match_boxes(boxes[:1000], boxes[:1000], "best_truth")
    module.merge_boxes(boxes[:1600], scores[:1600], 0.5, labels[:1600])
    module.fuse_boxes([boxes[:1600]], [scores[:1600]], [labels[:1600]])
    module.linear_assignment(convert(1 - np.eye(320, dtype=np.float32)[None].repeat(2, 0)))
    matched_queries(module, convert, 4)
    assigned(module, convert, 4, 100, real=3)
    assigned(module, convert, 24, 1, real=1)


def long_calls(name):
    """Each of these is shared among threads, `nms` within its one group."""
    module = __import__(name)
    convert = sys.modules["torch"].from_numpy if name == "boxops" else np.asarray
    boxes, scores, labels = map(convert, scene(150_000))
    evaluator = module.evaluation.Evaluator()
    found = {"boxes": boxes[:8000], "scores": scores[:8000], "labels": labels[:8000]}
    evaluator.update([found], [found])
    results = (
        module.nms(boxes, scores, 0.5),
        module.batched_nms(boxes, scores, labels, 0.5),
        module.box_iou(boxes[:2000], boxes[:2000]),
        module.match_anchors(boxes[:10], boxes, 0.7, 0.3)[0],
        module.match_boxes(boxes, boxes[:99])[0],
        module.merge_boxes(boxes, scores, 0.5, labels)[1],
        module.fuse_boxes([boxes[:9000]], [scores[:9000]], [labels[:9000]])[2],
        module.linear_assignment(scores.reshape(15, 100, 100)),
        matched_queries(module, convert, 64),
        assigned(module, convert, 8, 60, real=60),
    )
    return [float(np.asarray(result).sum()) for result in results], evaluator.compute().mAP


def count_threads():
    return len(os.listdir("/proc/self/task"))


def in_a_forked_child(name):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(long_calls, [name]).get(120)


def short_work_stays_on_the_callers_thread():
    import torch

    import boxops
    import boxops_numpy

    torch.set_num_threads(3)
    before = count_threads()
    short_calls(boxops, torch.from_numpy)
    short_calls(boxops_numpy)
    assert count_threads() == before
    boxops_numpy.nms(*scene(150_000)[:2], 0.5)
    assert count_threads() == before + 2


def a_child_finishes_after_its_parent_used_threads():
    import boxops_numpy

    boxops_numpy.set_num_threads(3)
    assert long_calls("boxops_numpy") == in_a_forked_child("boxops_numpy")
    assert long_calls("boxops") == in_a_forked_child("boxops")


def a_child_that_imports_boxops_itself_finishes_too():
    import torch

    torch.set_num_threads(3)
    torch.ones(1_000_000).exp()
    assert "boxops_numpy" not in sys.modules
    assert in_a_forked_child("boxops") == long_calls("boxops")


def torchs_own_threads():
    import torch

    return float(torch.ones(1_000_000).abs().sum()), count_threads()


def a_child_can_use_torchs_threads_after_its_parent_used_ours():
    import torch

    import boxops_numpy

    torch.set_num_threads(3)
    expected = boxops_numpy.nms(*scene(150_000)[:2], 0.5)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(torchs_own_threads).get(30) == (1e6, 3)
    assert np.array_equal(boxops_numpy.nms(*scene(150_000)[:2], 0.5), expected)


@pytest.mark.parametrize(
    "check",
    [
        short_work_stays_on_the_callers_thread,
        a_child_finishes_after_its_parent_used_threads,
        a_child_that_imports_boxops_itself_finishes_too,
        a_child_can_use_torchs_threads_after_its_parent_used_ours,
    ],
)
def test_in_a_new_process(check):
    name = check.__name__
    run(
        sys.executable,
        "-c",
        f"from tests.test_threads import {name}; {name}()",
        cwd=ROOT,
        OMP_NUM_THREADS="3",
    )
