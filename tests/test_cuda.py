"""What only a real GPU can show. The shared cases in tests/ops run on it too."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import boxops
from tests import generators as make
from tests.backends import assert_same

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def scene(count, layout="clusters"):
    rng = make.seeded(count)
    return make.boxes(rng, count, layout=layout), make.scores(rng, count), make.labels(rng, count)


def head(images=3, count=3000, classes=20):
    rng = make.seeded(images, count)
    return make.boxes(rng, images, count), make.scores(rng, images, count, classes)


def on_gpu(tensors):
    return [tensor.cuda() for tensor in tensors]


@pytest.mark.parametrize("layout", ["clusters", "chain", "disjoint"])
@pytest.mark.parametrize("count", [2047, 2048, 2049, 16_385, 131_073, 400_000])
def test_many_boxes_give_the_cpus_answer(count, layout):
    inputs = scene(count, layout)
    moved = on_gpu(inputs)
    assert_same(boxops.nms(*moved[:2], 0.5).cpu(), boxops.nms(*inputs[:2], 0.5))
    for limit in (None, 1500, 40_000):
        expected = boxops.batched_nms(*inputs, 0.5, limit)
        assert_same(boxops.batched_nms(*moved, 0.5, limit).cpu(), expected)


@pytest.mark.parametrize("count", [700, 9000])
def test_a_thousand_repeats_are_equal(count):
    inputs = scene(count)
    expected, moved = boxops.batched_nms(*inputs, 0.5).cuda(), on_gpu(inputs)
    assert all(torch.equal(boxops.batched_nms(*moved, 0.5), expected) for _ in range(1000))


def test_a_million_boxes_take_under_200_mb():
    moved = on_gpu(scene(1_000_000))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    boxops.batched_nms(*moved, 0.5)
    assert torch.cuda.max_memory_allocated() - before < 200e6


@pytest.mark.parametrize("columns", [47_000, 47_001])
def test_a_matrix_past_two_to_the_31(columns):
    if torch.cuda.mem_get_info()[0] < 10e9:
        pytest.skip("needs 10 GB of GPU memory")
    boxes = scene(columns)[0]
    matrix = boxops.box_iou(boxes.cuda(), boxes.cuda())
    rows = [0, 2**30 // columns, 2**31 // columns, 2**31 // columns + 1, columns - 1]
    assert_same(matrix[rows].cpu(), boxops.box_iou(boxes[rows], boxes))


def test_work_follows_the_current_stream():
    boxes, scores, _ = scene(3000)
    source, late = on_gpu((boxes, torch.zeros_like(boxes)))
    moved_scores = scores.cuda()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # on any other stream, a kernel would see the zeros
        late.copy_(source)
        matrix, kept = boxops.box_iou(late, late), boxops.nms(late, moved_scores, 0.5)
        assert_same(matrix.cpu(), boxops.box_iou(boxes, boxes))
        assert_same(kept.cpu(), boxops.nms(boxes, scores, 0.5))


def test_threads_on_their_own_streams():
    def agrees(count):
        inputs = scene(count)
        expected = boxops.batched_nms(*inputs, 0.5)
        with torch.cuda.stream(torch.cuda.Stream()):
            moved = on_gpu(inputs)
            return all(boxops.batched_nms(*moved, 0.5).cpu().equal(expected) for _ in range(50))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(500, 4500, 500)))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_device_that_is_not_the_current_one():
    boxes, scores, _ = scene(500)
    kept = boxops.nms(boxes.cuda(1), scores.cuda(1), 0.5)
    assert kept.device.index == 1 and torch.cuda.current_device() == 0
    assert_same(kept.cpu(), boxops.nms(boxes, scores, 0.5))
    with pytest.raises(ValueError, match="cuda:1, got cuda:0"):
        boxops.nms(boxes.cuda(1), scores.cuda(0), 0.5)


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_graph_captures_multiclass_nms(multi_label):
    options = (0.3, 0.5, 2500, multi_label)
    inputs = head()
    static = [torch.zeros_like(tensor) for tensor in on_gpu(inputs)]
    boxops.multiclass_nms(*static, *options)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = boxops.multiclass_nms(*static, *options)
    for target, source in zip(static, inputs, strict=True):
        target.copy_(source)
    for _ in range(2):
        graph.replay()
        assert_same(tuple(part.cpu() for part in found), boxops.multiclass_nms(*inputs, *options))


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize("nms", [boxops.nms, boxops.soft_nms])
def test_a_graph_that_meets_nms_says_what_to_use(nms):
    boxes, scores, _ = on_gpu(scene(100))
    with (
        pytest.raises(RuntimeError, match="multiclass_nms"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        nms(boxes, scores, 0.5)
    assert len(boxops.nms(boxes, scores, 0.5)) > 0
