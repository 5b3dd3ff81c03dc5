"""The host harness bites: it refuses what a GPU refuses, and notices a missing barrier."""

import multiprocessing
import os

import pytest
import torch

from tests import generators as make
from tests import harness
from tests.backends import assert_same
from tests.building import ROOT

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
    """Calls that pass every barrier, with the CPU's answers."""
    rng = make.seeded(0)
    boxes, scores = make.boxes(rng, 900), make.scores(rng, 900)
    calls = [
        (
            "box_iou",
            make.boxes(rng, 7, 30, layout="lattice"),
            make.boxes(rng, 7, 200, layout="lattice"),
        ),
        ("match_anchors", boxes[:200], boxes[200:], 0.7, 0.3, True),
        ("soft_nms", boxes[:100], scores[:100]),
        ("nms", boxes[:250], scores[:250], 0.5),
        ("nms", boxes, scores, 0.5),
        ("multiclass_nms", boxes[None], make.scores(rng, 1, 900, 2), 0.1, 0.5, 900, True),
    ]
    return [(op, args, getattr(torch.ops.boxops, op)(*args)) for op, *args in calls]


def check(calls, barrier):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # failing is the point
    torch.set_num_threads(1)
    if barrier:
        harness.library().harness_remove_barrier(barrier[0].encode(), barrier[1])
    for seed in range(4):
        harness.library().harness_seed(seed)
        for op, args, expected in calls:
            assert_same(getattr(torch.ops.boxops_harness, op)(*args), expected)


def passes(calls, barrier):
    """In a child process, since a kernel without its barrier may crash."""
    harness.library()
    child = multiprocessing.get_context("fork").Process(target=check, args=(calls, barrier))
    child.start()
    child.join()
    return child.exitcode == 0


def test_the_calls_pass_with_every_barrier(calls):
    assert len(BARRIERS) > 10 and passes(calls, None)


@pytest.mark.parametrize("barrier", BARRIERS, ids=lambda barrier: f"{barrier[0]}:{barrier[1]}")
def test_a_call_fails_without_the_barrier(calls, barrier):
    assert passes(calls, barrier) == (barrier == BETWEEN_BLOCKS)
