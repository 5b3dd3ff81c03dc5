import itertools

import pytest
import torch

from tests import generators as make
from tests.backends import assert_same

OPTIONS = [("iou", "mean"), ("ios", "enclose"), ("diou", "enclose")]
ROW = torch.tensor([[0.0, 0, 10, 10], [6, 0, 16, 10], [2, 0, 14, 10], [30, 0, 31, 1]])


def test_a_box_joins_the_best_kept_box_and_not_the_nearest(backend):
    scores = torch.tensor([0.75, 0.5, 0.25, 1])
    merged, keep, groups = backend.check("merge_boxes", ROW, scores, 0.3)
    assert keep.tolist() == [3, 0, 1] and groups.tolist() == [1, 2, 1, 0]
    assert merged.tolist() == [[30, 0, 31, 1], [0, 0, 14, 10], [6, 0, 16, 10]]
    means = backend.check("merge_boxes", ROW, scores, 0.3, None, "iou", "mean")[0]
    assert means[1].tolist() == [0.5, 0, 11, 10]


@pytest.mark.parametrize("scores", [[0.0, 0], [1, -1], [-1, -2], [1, torch.nan]], ids=str)
def test_without_a_positive_weight_the_mean_is_the_kept_box(backend, scores):
    options = 0.3, None, "iou", "mean"
    merged, *_ = backend.check("merge_boxes", ROW[::2], torch.tensor(scores).float(), *options)
    assert_same(merged, ROW[:1])


def test_sizes(backend):
    for count, options in zip((0, 1, 2, 17, 31, 32, 33, 65, 257, 700), itertools.cycle(OPTIONS)):
        rng = make.seeded(0, count)
        boxes, scores = make.boxes(rng, count), make.scores(rng, count)
        backend.check("merge_boxes", boxes, scores, 0.3, None, *options)
    merged, keep, groups = backend.run("merge_boxes", torch.tensor([]), torch.tensor([]), 0.5)
    assert (merged.shape, keep.shape, groups.shape) == ((0, 4), (0,), (0,))


@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_layouts(backend, layout):
    rng = make.seeded(1)
    for threshold, options in zip((0.25, 0.5, 0.0), OPTIONS, strict=True):
        boxes, scores = make.boxes(rng, 150, layout=layout), make.scores(rng, 150)
        backend.check("merge_boxes", boxes, scores, threshold, None, *options)
    assert len(backend.run("merge_boxes", boxes, scores, 1.0)[1]) == 150


@pytest.mark.parametrize("metric, method", OPTIONS[:2])
@pytest.mark.parametrize("count, dtype", [(1500, torch.float64), (7000, torch.float32)], ids=str)
def test_enough_boxes_for_an_index(backend, count, dtype, metric, method):
    """At so low a threshold most boxes have several kept boxes to choose from."""
    rng = make.seeded(2)
    boxes, scores = make.boxes(rng, count, dtype=dtype), make.scores(rng, count)
    _, keep, _ = backend.check("merge_boxes", boxes, scores, 0.21, None, metric, method)
    assert_same(keep, backend.run("nms", boxes, scores, 0.21, None, "xyxy", metric))


def test_labels(backend):
    rng = make.seeded(3)
    boxes, scores = torch.tensor(make.clusters(rng, 120, objects=4)), make.scores(rng, 120)
    for kind, options in zip(make.LABELS, itertools.cycle(OPTIONS)):
        labels = make.labels(rng, 120, kind)
        _, keep, groups = backend.check("merge_boxes", boxes, scores, 0.5, labels, *options)
        assert_same(labels[keep[groups]], labels)
        expected = backend.run("batched_nms", boxes, scores, labels, 0.5, None, "xyxy", options[0])
        assert_same(keep, expected)


def test_scores_dtypes_and_views(backend):
    rng = make.seeded(4)
    boxes, labels = make.boxes(rng, 60, layout="lattice"), make.labels(rng, 60)
    rounds = map(itertools.cycle, (make.VIEWS.values(), make.SCORES, make.FLOATS[:3]))
    for dtype, view, kind, score_type in zip(make.FLOATS + make.INTEGERS, *rounds, strict=False):
        scores = view(make.scores(rng, 60, kind=kind, dtype=score_type))
        arguments = view(boxes.to(dtype)), scores, 0.25, view(labels.short())
        backend.check("merge_boxes", *arguments, "ios", "mean")
