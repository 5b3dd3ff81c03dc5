"""The CPU kernels as guests in a process: threads, forks and memory."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import boxops
from tests import generators as make
from tests.backends import assert_same, cpu_settings


def scene(seed, count):
    rng = make.seeded(seed)
    return make.boxes(rng, count), make.scores(rng, count, 6), make.labels(rng, count, "many")


def every_op(inputs):
    boxes, scores, labels = inputs
    return (
        boxops.box_iou(boxes[:8], boxes),
        boxops.nms(boxes, scores[:, 0], 0.5),
        boxops.batched_nms(boxes, scores[:, 0], labels, 0.5),
        *boxops.multiclass_nms(boxes.expand(2, -1, -1), scores.expand(2, -1, -1), 0.5, 0.5),
    )


@pytest.fixture
def two_threads():
    with cpu_settings(boxops.build_info()["simd_target"], 2):
        yield


def test_eight_python_threads_at_once(two_threads):
    scenes = [scene(seed, count) for seed, count in enumerate((10, 300, 2000, 17_000) * 2)]
    expected = [every_op(inputs) for inputs in scenes]
    start = threading.Barrier(8)

    def work(first):
        start.wait()
        for step in range(16):
            which = (first + step) % 8
            assert_same(every_op(scenes[which]), expected[which])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_forked_workers_after_the_parent_used_threads(two_threads):
    scenes = [scene(seed, 17_000) for seed in range(4)]
    expected = tuple(map(every_op, scenes))
    loader = torch.utils.data.DataLoader(
        scenes,
        batch_size=None,
        collate_fn=every_op,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=120,
    )
    assert_same(tuple(loader), expected)


def measure_memory():
    """Runs in a process of its own, and prints what it saw."""
    import resource

    def status(field):
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) << 10

    def growth(work):
        sizes = []
        for _ in range(10):
            work()
            sizes.append(status("VmRSS"))
        # A thread frees its memory a moment after it is joined, so one reading may be high.
        return min(sizes[-3:]) - max(sizes[:3])

    def failure(op, *args):
        try:
            op(*args)
        except RuntimeError as error:
            return str(error)

    def small_and_refused_calls():
        for _ in range(300):
            every_op(small)
            with pytest.raises(ValueError, match="iou_threshold"):
                boxops.nms(small[0].clone(), small[1][:, 0], 2.0)

    def in_a_new_thread():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(every_op, medium).result()

    torch.set_num_threads(2)
    small, medium, large = scene(0, 100), scene(0, 17_000), scene(0, 400_000)
    seen = {
        "small calls": growth(small_and_refused_calls),
        "threads that end": growth(in_a_new_thread),
        "large calls": growth(lambda: boxops.nms(large[0], large[1][:, 0], 0.5)),
    }

    before = every_op(medium)
    limit = status("VmSize") + (256 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
    one = torch.ones(1)
    many, head = one.expand(2**30, 4), one.expand(2, 2**24, 4)
    seen["failures"] = [
        failure(boxops.box_iou, many, many[:1000]),
        failure(boxops.nms, many, many[:, 0], 0.5),
        failure(boxops.batched_nms, many[: 2**24], many[: 2**24, 0], one.long().expand(2**24), 0.5),
        failure(boxops.multiclass_nms, head, head, 0.5, 0.5, 10, True),
    ]
    assert_same(every_op(medium), before)
    print(json.dumps(seen))


@pytest.fixture(scope="module")
def memory():
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    command = [sys.executable, "-c", "from tests.test_process import *; measure_memory()"]
    # Freed blocks go straight back to the system, so that the resident size shows what is in use.
    settings = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_TRIM_THRESHOLD_": "0"}
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[1], env=settings))


@pytest.mark.parametrize(
    "work, noise", [("small calls", 2e5), ("threads that end", 2e6), ("large calls", 2e6)]
)
@pytest.mark.slow
def test_memory_stays_flat(memory, work, noise):
    """A leak of one thread's scratch memory would add 6 MB, and of one large call's far more."""
    assert memory[work] < noise


@pytest.mark.slow
def test_an_impossible_request_raises_and_the_process_lives(memory):
    for message in memory["failures"]:
        assert "DefaultCPUAllocator: can't allocate memory" in message  # what retry handlers match
