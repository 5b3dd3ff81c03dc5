import itertools
import math

import pytest
from torch import tensor, zeros

from tests import generators as make
from tests.ops.test_errors import refused


@pytest.fixture(autouse=True)
def needs_the_op(backend):
    if "fuse_boxes" not in backend.names:
        pytest.skip(f"{backend.id} has no fuse_boxes")


def models(rng, count, layout="clusters", scores="random", labels="few"):
    """Boxes, scores and labels, each dealt out to three models."""
    boxes = make.boxes(rng, count, layout=layout)
    columns = boxes, make.scores(rng, count, kind=scores), make.labels(rng, count, labels)
    return [[column[model::3] for model in range(3)] for column in columns]


def one_model(backend, boxes, scores, threshold):
    labels = zeros(len(scores)).long()
    lists = [tensor(boxes).float()], [tensor(scores)], [labels]
    return backend.check("fuse_boxes", *lists, None, threshold)[0].tolist()


def test_two_models(backend):
    boxes = [tensor([[0.0, 0, 10, 10], [50, 50, 60, 60]]), tensor([[4.0, 0, 10, 10]])]
    scores, labels = [tensor([0.25, 1]), tensor([0.25])], [tensor([7, 7]), tensor([7])]
    boxes, scores, labels = backend.check("fuse_boxes", boxes, scores, labels, [3.0, 1.0])
    assert boxes.tolist() == [[50, 50, 60, 60], [1, 0, 10, 10]]
    assert scores.tolist() == [0.75, 0.25] and labels.tolist() == [7, 7]


def test_a_box_is_compared_with_the_fused_box(backend):
    """The third does not even touch the first."""
    boxes = [[0, 0, 10, 1], [6, 0, 16, 1], [10.5, 0, 13, 1]]
    assert one_model(backend, boxes, [0.5] * 3, 0.2) == [[5.5, 0, 13, 1]]


def test_the_greater_iou_wins_and_then_the_first_cluster(backend):
    boxes = [[6, 0, 10, 1], [0, 0, 4, 1], [2, 0, 8, 1]]
    assert [4, 0, 9, 1] in one_model(backend, boxes, [0.5] * 3, 0.1)
    boxes[2] = [1, 0, 8, 1]
    assert [0.5, 0, 6, 1] in one_model(backend, boxes, [0.5] * 3, 0.1)


def test_an_iou_at_the_threshold_does_not_join(backend):
    boxes = [[0, 0, 10, 10], [0, 0, 10, 3]]
    assert one_model(backend, boxes, [0.9, 0.8], 0.3) == boxes


def test_sizes(backend):
    for count in (0, 1, 2, 16, 17, 49, 257, 1000):
        backend.check("fuse_boxes", *models(make.seeded(0, count), count, labels="one"))
    nothing = [tensor([])]
    assert backend.check("fuse_boxes", nothing, nothing, nothing)[0].shape == (0, 4)


@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_layouts(backend, layout):
    rng = make.seeded(1)
    for threshold in (0.0, 0.55):
        backend.check("fuse_boxes", *models(rng, 200, layout), [2.0, 0.0, 0.7], threshold)


def test_a_cluster_that_turns_inside_out_takes_no_more_boxes(backend):
    """A negative score pushes the fused box's right side past its left."""
    boxes = [[0, 0, 10, 10], [0, 0, 16, 10], [0, 0, 10, 10]]
    assert one_model(backend, boxes, [1, -0.75, -1], 0.5) == [[0, 0, -8, 10], [0, 0, 10, 10]]


def test_long_thin_boxes(backend):
    rng = make.seeded(2)
    boxes, scores, labels = models(rng, 300, labels="one")
    for stretch in ([1e6, 1], [1e-20, 1e20]):
        stretched = [own * tensor(stretch * 2) for own in boxes]
        backend.check("fuse_boxes", stretched, scores, labels)


def test_scores_and_labels(backend):
    """Negative scores put a fused box outside all of its members."""
    rng = make.seeded(2)
    for scores, labels in zip(make.SCORES, itertools.cycle(make.LABELS)):
        backend.check("fuse_boxes", *models(rng, 120, "lattice", scores, labels), None, 0.25)


def test_each_model_has_its_own_dtypes_and_views(backend):
    rng = make.seeded(3)
    types = make.FLOATS * 3 + make.INTEGERS, make.FLOATS, make.INTEGERS
    for view in make.VIEWS.values():
        lists = [
            [view(own.to(make.pick(rng, dtypes))) for own in column]
            for column, dtypes in zip(models(rng, 50, "lattice"), types, strict=True)
        ]
        backend.check("fuse_boxes", *lists)


@pytest.mark.parametrize(
    "position, value, name, accepted, got",
    [
        (0, [zeros(3, 4), zeros(2, 5)], r"boxes\[1\]", "[N, 4]", [2, 5]),
        (0, [zeros(3, 4).bool(), zeros(2, 4)], r"boxes\[0\]", "float32", "ool"),
        (1, [zeros(2), zeros(3)], r"scores\[0\]", "[3]", [2]),
        (1, [zeros(3)], "scores", "2 items", 1),
        (2, [zeros(3).long(), zeros(2)], r"labels\[1\]", "integer", "loat"),
        (2, [], "labels", "2 items", 0),
        (3, [1.0, 1.0, 1.0], "weights", "2 items", 3),
        (3, [0.0, 0.0], "weights", "sum above 0", 0),
        *((3, [2.0, bad], "weights", "finite and 0", bad) for bad in (-1, math.inf, math.nan)),
        (4, 1.5, "iou_threshold", "[0, 1]", 1.5),
    ],
)
def test_errors(backend, position, value, name, accepted, got):
    arguments = [[zeros(3, 4), zeros(2, 4)], [zeros(3), zeros(2)]]
    arguments += [[own.long() for own in arguments[1]], None, 0.5]
    arguments[position] = value
    with refused(name, accepted, got):
        backend.run("fuse_boxes", *arguments)
