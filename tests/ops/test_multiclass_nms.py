import itertools
import math

import pytest
import torch

from tests import generators as make

MODES = pytest.mark.parametrize(
    "mode",
    [
        {"multi_label": multi, "class_agnostic": agnostic}
        for multi in (False, True)
        for agnostic in (False, True)
    ],
    ids=["best", "best_agnostic", "multi", "multi_agnostic"],
)


def head(seed, images, count, classes, kind="random", dtype=torch.float32, objects=None):
    rng = make.seeded(seed)
    boxes = torch.tensor(make.clusters(rng, images * count, objects or count // 8 + 1)).float()
    scores = make.scores(rng, images, count, classes, kind=kind, dtype=dtype)
    return boxes.view(images, count, 4), scores


def check(backend, boxes, scores, *args, **options):
    """With classes next to each other in memory, and with boxes: the kernels differ."""
    backend.check("multiclass_nms", boxes, make.VIEWS["transposed"](scores), *args, **options)
    return backend.check("multiclass_nms", boxes, scores, *args, **options)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("dtype", make.FLOATS, ids=str)
def test_sizes_around_vector_widths(backend, dtype, multi_label):
    sizes = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 129)
    for count, classes in zip(sizes, reversed(sizes), strict=True):
        boxes, scores = head(0, 1, count, classes, dtype=dtype)
        check(backend, boxes, scores, 1 - 0.8 / classes, 0.5, 40, multi_label)


@MODES
@pytest.mark.parametrize("shape", [(0, 5, 3), (2, 0, 3), (2, 5, 0), (0, 0, 0)], ids=str)
def test_empty_inputs(backend, shape, mode):
    check(backend, *head(1, *shape), 0.1, 0.5, 3, **mode)


@MODES
@pytest.mark.parametrize("kind", make.SCORES)
def test_scores(backend, kind, mode):
    for dtype in make.FLOATS:
        check(backend, *head(2, 2, 24, 9, kind, dtype, objects=2), -0.25, 0.4, 20, **mode)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("dtype", make.FLOATS, ids=str)
def test_score_thresholds(backend, dtype, multi_label):
    values = torch.tensor([*make.SPECIAL, 0.1, 0.3, 1e-7], dtype=torch.float64).to(dtype)
    scores = torch.cartesian_prod(values, values)[None]
    boxes = make.boxes(make.seeded(3), 1, scores.shape[1], layout="disjoint")
    # Half scores are widened: the threshold is never rounded to half precision.
    at_a_score = make.with_neighbours(values[-2].to(torch.promote_types(dtype, torch.float32)))
    for threshold in (-math.inf, -1e300, -0.0, 0.0, 1e-60, 0.1, 1e300, math.inf, *at_a_score):
        check(backend, boxes, scores, threshold, 0.5, 340, multi_label)


@MODES
@pytest.mark.parametrize("kind", ["random", "tied"])
def test_caps(backend, kind, mode):
    boxes, scores = head(4, 2, 70, 4, kind, objects=5)
    for limit, candidates in itertools.product((0, 1, 12, 100), (None, 0, 1, 33, 2**63 - 1)):
        check(backend, boxes, scores, 0.2, 0.4, limit, max_candidates=candidates, **mode)


@MODES
@pytest.mark.parametrize("kind", ["random", "rising", "constant", "tied"])
@pytest.mark.parametrize("objects", [2, 40])
def test_no_hidden_cap_when_nearly_all_are_suppressed(backend, objects, kind, mode):
    boxes, scores = head(5, 1, 3000, 4, kind, objects=objects)
    # The worst of all candidates overlaps nothing.
    boxes[0, -1] += 10_000
    scores[0, -1] = -0.5
    _, _, _, indices, counts = check(backend, boxes, scores, -1.0, 0.1, 9 * objects, **mode)
    assert indices[0, counts[0] - 1] == 2999
    check(backend, boxes, scores, -1.0, 0.1, 9 * objects, max_candidates=2500, **mode)


@MODES
@pytest.mark.parametrize(
    "shape", [(1, 1250, 80), (5, 260, 80), (130, 6, 2), (1, 3, 70_000)], ids=str
)
def test_many_scores_images_or_classes(backend, shape, mode):
    boxes, scores = head(6, *shape, dtype=torch.float16)
    scores[1::3] = 0
    check(backend, boxes, scores, 1 - 0.5 / min(shape[2], 1000), 0.5, 50, **mode)


@pytest.mark.parametrize("class_agnostic", [False, True])
def test_a_long_output(backend, class_agnostic):
    boxes, scores = head(7, 1, 2500, 2)
    counts = check(backend, boxes, scores, 0.1, 0.75, 3000, True, class_agnostic)[-1]
    assert 1024 < counts[0] < 3000


@MODES
def test_a_box_for_each_class(backend, mode):
    rng = make.seeded(8)
    boxes, scores = make.boxes(rng, 2, 30, 5, layout="lattice"), make.scores(rng, 2, 30, 5)
    for view in make.VIEWS.values():
        check(backend, view(boxes), scores, 0.3, 0.1, 40, **mode)


@pytest.mark.parametrize("dtype", make.FLOATS + make.INTEGERS, ids=str)
def test_box_dtypes_and_formats(backend, dtype):
    rng = make.seeded(9)
    layout = "degenerate" if dtype.is_floating_point else "lattice"
    for fmt, score_type in zip(make.FORMATS, make.FLOATS, strict=False):
        boxes = make.boxes(rng, 1, 50, layout=layout, dtype=dtype, fmt=fmt)
        check(backend, boxes, make.scores(rng, 1, 50, 2, dtype=score_type), 0.3, 0.25, fmt=fmt)


@MODES
@pytest.mark.parametrize("classes", [3, 21])
def test_views(backend, classes, mode):
    boxes, scores = head(10, 2, 37, classes, "tied")
    yolo = torch.cat((boxes, scores), 2).mT.contiguous().mT
    for pair in (
        *((view(boxes), view(scores)) for view in make.VIEWS.values()),
        (yolo[..., :4], yolo[..., 4:]),
        (boxes[:1].expand_as(boxes), scores[:1].expand_as(scores)),
        (boxes, scores[:, :1].expand_as(scores)),
        (boxes, scores[..., :1].expand_as(scores)),
    ):
        backend.check("multiclass_nms", *pair, 0.8, 0.5, 12, **mode)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("dtype", make.FLOATS, ids=str)
def test_scores_between_those_of_a_view_are_not_seen(backend, dtype, multi_label):
    boxes = make.boxes(make.seeded(11), 1, 70, layout="disjoint")
    for stride, classes in itertools.product((1, 2, 4, 8, 16, 32), (33, 70)):
        scores = torch.full((1, 70, classes * stride + 3), 9, dtype=dtype)
        view = scores[..., 1 : 1 + classes * stride : stride]
        view.copy_(torch.eye(70, classes) - 0.25)
        for threshold in (0.5, -0.125):
            found = backend.check("multiclass_nms", boxes, view, threshold, 0.5, 70, multi_label)
            assert found[-1].item() == classes


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_half_precision_number_is_compared_as_its_float(backend, dtype):
    scores = torch.arange(-(2**15), 2**15).short().view(dtype).view(1, -1, 64)
    boxes = torch.zeros(1, scores.shape[1], 4)
    for threshold in (-math.inf, -1.0, -1e-9, 0.0, 6e-8, 0.1, 65504.0):
        expected = (scores.float() > threshold).any(2).sum()
        for view in (scores, make.VIEWS["transposed"](scores)):
            assert backend.run("multiclass_nms", boxes, view, threshold, 1.0, 1024)[-1] == expected
    check(backend, boxes, scores, -math.inf, 1.0, 1024)


@MODES
@pytest.mark.parametrize("metric", ["ios", "diou"])
def test_other_metrics(backend, metric, mode):
    boxes, scores = head(20, 2, 150, 3)
    for dtype in make.EXPONENTS:
        check(backend, boxes.to(dtype), scores, 0.3, 0.5, 60, metric=metric, **mode)


@MODES
@pytest.mark.parametrize("metric", ["iou", "ios", "probiou"])
def test_rotated_boxes_come_back_as_they_came(backend, metric, mode):
    rng = make.seeded(21)
    shapes, dtypes = [(2, 90), (2, 90, 3), (2, 90)], [torch.float32, torch.float64, torch.int32]
    for fmt, shape, dtype in zip(make.ROTATED, shapes, dtypes, strict=True):
        boxes = make.VIEWS["transposed"](make.rotated_boxes(rng, *shape, dtype=dtype, fmt=fmt))
        scores = make.scores(rng, 2, 90, 3, dtype=make.pick(rng, make.FLOATS))
        found, _, labels, indices, counts = backend.check(
            "multiclass_nms", boxes, scores, 0.3, 0.41, 12, fmt=fmt, metric=metric, **mode
        )
        first = boxes[0, indices[0]] if len(shape) == 2 else boxes[0, indices[0], labels[0]]
        assert counts[0] == 12 and torch.equal(found[0], first.to(found.dtype))


@pytest.mark.parametrize("metric", ["iou", "probiou"])
def test_rotated_boxes_are_suppressed_as_by_batched_nms(backend, metric):
    """With padding, several rounds on CUDA, and a threshold that an overlap equals."""
    rng = make.seeded(22)
    boxes, scores = make.rotated_boxes(rng, 700), make.scores(rng, 700, 2)
    best, labels = scores.max(1)
    overlaps = backend.run("box_iou", boxes[best.argmax()][None], boxes, "cxcywhr", metric)
    for threshold in (0.0, *make.with_neighbours(overlaps[0].topk(2).values[1])):
        options = {"class_agnostic": threshold > 0, "fmt": "cxcywhr", "metric": metric}
        groups = labels * (threshold == 0)
        kept = backend.run("batched_nms", boxes, best, groups, threshold, None, "cxcywhr", metric)
        found, _, _, indices, counts = backend.run(
            "multiclass_nms", boxes[None], scores[None], 0.0, threshold, 701, **options
        )
        assert torch.equal(indices[0, : counts[0]], kept)
        assert torch.equal(found[0, : counts[0]], boxes[kept]) and not found[0, counts[0] :].any()
    for empty in ((boxes[None, :0], scores[None, :0]), (boxes[None], -scores[None])):
        backend.check("multiclass_nms", *empty, 0.0, 0.5, 3, fmt="cxcywhr", metric=metric)
