"""The host harness bites: it refuses what a GPU refuses, and notices a missing barrier."""

import ctypes
import faulthandler
import multiprocessing
import os
import signal
import time

import pytest
import torch

import boxops
from tests import generators as make
from tests import harness, tour
from tests.backends import assert_same
from tests.building import ROOT

pytestmark = pytest.mark.slow

BARRIERS = [
    (path.name, number)
    for path in sorted((ROOT / "csrc" / "cuda").iterdir())
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if "__syncthreads()" in line
]
# The first in `arrives_last` holds back a block's signal to the other blocks. Only a GPU can miss
# it, because the harness finishes one block before it starts the next.
BETWEEN_BLOCKS = next(barrier for barrier in BARRIERS if barrier[0] == "nms.cu")


@pytest.mark.parametrize(
    "fault, message",
    [
        ("empty grid", "size of the grid"),
        ("tall grid", "size of the grid"),
        ("empty block", "size of the block"),
        ("large block", "size of the block"),
        ("large shared memory", "size of shared memory"),
        ("undeclared shared memory", "more shared memory than"),
        ("absent lane", "lane that never joins"),
        ("absent thread", "barrier that only some"),
    ],
)
def test_it_refuses(fault, message):
    harness.library()
    with pytest.raises(RuntimeError, match=message):
        torch.ops.boxops_harness.misbehave(fault)
    torch.ops.boxops_harness.misbehave("none")


@pytest.fixture(scope="module")
def calls():
    return tour.calls_with_answers(128)


@pytest.fixture(scope="module")
def patience(calls):
    """The CPU seconds after which a call counts as endless: several whole tours on this machine."""
    harness.library()
    start = time.thread_time()
    for op, args, _ in calls:
        getattr(torch.ops.boxops_harness, op)(*args)
    return 3 * (time.thread_time() - start)


def check(calls, barrier, patience):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # failing is the point
    faulthandler.disable()
    torch.set_num_threads(1)
    if barrier:
        harness.library().harness_remove_barrier(barrier[0].encode(), barrier[1])
    for seed in range(4):
        harness.library().harness_seed(seed)
        for op, args, expected in calls:
            signal.setitimer(signal.ITIMER_VIRTUAL, patience)
            assert_same(getattr(torch.ops.boxops_harness, op)(*args), expected)


def passes(calls, barrier=None, patience=0):
    """In a child process, since a kernel without its barrier may crash or loop for ever.

    A `patience` of 0 sets no limit, so that no run that should pass depends on time.
    """
    harness.library()
    arguments = calls, barrier, patience
    child = multiprocessing.get_context("fork").Process(target=check, args=arguments)
    child.start()
    child.join()
    return child.exitcode == 0


def test_the_calls_pass_with_every_barrier(calls):
    assert len(BARRIERS) > 10 and passes(calls)


@pytest.mark.parametrize("barrier", BARRIERS, ids=lambda barrier: f"{barrier[0]}:{barrier[1]}")
def test_a_call_fails_without_the_barrier(calls, patience, barrier):
    if barrier == BETWEEN_BLOCKS:
        assert passes(calls, barrier)
    else:
        assert not passes(calls, barrier, patience)


def box_tests_for_each_box(op, count, layout):
    """Also checks the answer, on more boxes than the shared cases give the harness."""
    rng = make.seeded(count)
    boxes = make.boxes(rng, count, layout="equal" if layout == "points" else layout)
    scores = make.scores(rng, count)
    if layout == "disjoint":  # far from the origin, and with giants that touch everything
        boxes[:, ::2] += 1e5
        boxes[::50] = torch.tensor([0, -1e5, 1e6, 1e5])
    if layout == "points":  # which are all kept, within a pile
        boxes[::2] = boxes[0].view(2, 2).mean(0).repeat(2)
    labels = torch.arange(count) * (layout == "equal")  # which only labels can tell apart
    take_count = harness.library().harness_take_box_tests
    take_count.restype = ctypes.c_int64
    take_count()
    arguments = {"boxes": boxes, "scores": scores, "idxs": labels, "iou_threshold": 0.5}
    result = getattr(torch.ops.boxops_harness, op)(**arguments)
    assert_same(result, getattr(boxops, op)(**arguments))
    return take_count() / count


@pytest.mark.parametrize("layout", ["outlier", "disjoint", "chain", "equal"])
def test_the_work_of_nms_grows_about_linearly(layout):
    """The index gets deeper. Testing against every kept box would give six times as many."""
    few, many = (box_tests_for_each_box("batched_nms", n, layout) for n in (3200, 19_200))
    assert 0 < many < 2 * few


@pytest.mark.parametrize("layout", ["chain", "points"])
def test_merge_boxes_finds_its_groups_in_the_index(layout):
    """Testing against every kept box would take hundreds for each box."""
    nms, merge = (box_tests_for_each_box(op, 1500, layout) for op in ("batched_nms", "merge_boxes"))
    assert 0 < merge - nms < 60


@pytest.mark.parametrize(
    "layout, dtype, limit, fmt, metric",
    [
        ("degenerate", torch.float32, None, "xyxy", "iou"),
        ("degenerate", torch.float64, None, "cxcywh", "diou"),
        ("all_sizes", torch.float16, None, "xywh", "ios"),
        ("disjoint", torch.float32, 1025, "xyxy", "iou"),
        ("clusters", torch.float32, None, "cxcywhr", "iou"),
        ("clusters", torch.float64, None, "xyxyxyxy", "probiou"),
    ],
    ids=str,
)
def test_nms_in_rounds_gives_the_cpus_answer(layout, dtype, limit, fmt, metric):
    """The last round has a single box. The labels 0 and 509 share their code in the index."""
    rng, count = make.seeded(1), 6 * 512 + 1
    generator = make.rotated_boxes if fmt in make.ROTATED else make.boxes
    boxes = generator(rng, count, layout=layout, dtype=dtype, fmt=fmt)
    labels = torch.tensor(rng.choice((0, 509, -1), count))
    arguments = boxes, make.scores(rng, count, kind="tied"), labels, 0.4, limit, fmt, metric
    with harness.running():
        kept = torch.ops.boxops_harness.batched_nms(*arguments)
    assert_same(kept, boxops.batched_nms(*arguments))
