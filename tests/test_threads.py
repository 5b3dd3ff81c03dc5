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


def short_calls(module, convert=np.asarray):
    boxes, scores, labels = map(convert, scene(8400))
    module.batched_nms(boxes[:1600], scores[:1600], labels[:1600], 0.5)
    module.nms(boxes, scores, 0.5)
    module.box_iou(boxes[:300], boxes[:300])
    head = convert(np.random.default_rng(0).random((1, 8400, 80), np.float32))
    module.multiclass_nms(boxes[None], head, 0.999, 0.5)
    module.match_anchors(boxes[:10], boxes, 0.7, 0.3, True)
    module.match_boxes(boxes[:1000], boxes[:1000], "best_truth")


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


@pytest.mark.parametrize(
    "check",
    [
        short_work_stays_on_the_callers_thread,
        a_child_finishes_after_its_parent_used_threads,
        a_child_that_imports_boxops_itself_finishes_too,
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
