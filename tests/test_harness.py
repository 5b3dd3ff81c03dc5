"""The host harness bites: it refuses what a GPU refuses, and notices a missing barrier."""

import faulthandler
import multiprocessing
import os
import signal

import pytest
import torch

from tests import harness, tour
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
    return tour.calls_with_answers(128)


def check(calls, barrier):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # failing is the point
    faulthandler.disable()
    torch.set_num_threads(1)
    if barrier:
        harness.library().harness_remove_barrier(barrier[0].encode(), barrier[1])
    for seed in range(4):
        harness.library().harness_seed(seed)
        for op, args, expected in calls:
            if barrier:  # without it a kernel may also loop for ever, which this ends
                signal.setitimer(signal.ITIMER_VIRTUAL, 4)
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
