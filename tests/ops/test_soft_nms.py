import itertools

import pytest
import torch

from tests import generators as make
from tests.backends import assert_same

both_methods = pytest.mark.parametrize("method", ["gaussian", "linear"])


def call(boxes, scores, method, labels=None, floor=0.001, sigma=0.5, threshold=0.3, limit=None):
    return "soft_nms", boxes, scores, threshold, sigma, floor, method, labels, limit


@both_methods
def test_sizes(backend, method):
    for count in (0, 1, 2, 7, 8, 9, 31, 33, 65, 130, 513):
        rng = make.seeded(0, count)
        backend.check(*call(make.boxes(rng, count), make.scores(rng, count), method))


@pytest.mark.parametrize("kind", ["one", "many"])
def test_thousands_of_boxes(backend, kind):
    rng = make.seeded(1)
    boxes = torch.tensor(make.clusters(rng, 5000, objects=60)).float()
    labels = make.labels(rng, 5000, kind)
    backend.check(*call(boxes, make.scores(rng, 5000), "linear", labels, floor=0.2, limit=400))


@both_methods
@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_layouts(backend, layout, method):
    rng = make.seeded(2)
    backend.check(*call(make.boxes(rng, 100, layout=layout), make.scores(rng, 100), method))


@both_methods
def test_groups(backend, method):
    rng = make.seeded(3)
    boxes, scores = torch.tensor(make.clusters(rng, 90, objects=3)), make.scores(rng, 90)
    for kind in make.LABELS:
        backend.check(*call(boxes, scores, method, make.labels(rng, 90, kind)))


@pytest.mark.parametrize("kind", ["constant", "tied", "special", "wide", "bunched"])
def test_ties_and_thresholds_of_any_sign(backend, kind):
    rng = make.seeded(4)
    boxes = make.boxes(rng, 70, layout="lattice")
    for floor, dtype in zip((0.125, 0.0, -0.125, -torch.inf, -1.0), itertools.cycle(make.FLOATS)):
        scores = make.scores(rng, 70, kind=kind, dtype=dtype)
        backend.check(*call(boxes, scores, "linear", floor=floor, threshold=0.25))
        backend.check_against_cpu(*call(boxes, scores, "gaussian", floor=floor))


def test_extreme_options(backend):
    rng = make.seeded(5)
    boxes, scores = make.boxes(rng, 60), make.scores(rng, 60)
    for sigma in (1e-300, 1e-3, 0.03, 1e30, torch.inf):
        backend.check(*call(boxes, scores, "gaussian", sigma=sigma))
    for threshold in (0.0, 1.0):
        backend.check(*call(boxes, scores, "linear", threshold=threshold))
    assert len(backend.check(*call(boxes, scores, "linear", floor=torch.inf))[0]) == 0


@both_methods
def test_dtypes_and_views(backend, method):
    rng = make.seeded(6)
    boxes, scores = make.boxes(rng, 40, layout="lattice"), make.scores(rng, 40)
    labels = make.labels(rng, 40)
    for dtype, view in zip(make.FLOATS + make.INTEGERS, itertools.cycle(make.VIEWS.values())):
        own_scores = view(scores.to(make.pick(rng, make.FLOATS)))
        own_labels = view(labels.to(make.pick(rng, make.INTEGERS)))
        backend.check(*call(view(boxes.to(dtype)), own_scores, method, own_labels))


@both_methods
def test_max_output_gives_a_prefix(backend, method):
    rng = make.seeded(7)
    inputs = make.boxes(rng, 80), make.scores(rng, 80), method, make.labels(rng, 80), 0.1
    kept, scores = backend.check(*call(*inputs))
    for limit in (0, 1, 33, len(kept) - 1, len(kept), len(kept) + 1, 2**63 - 1):
        assert_same(backend.run(*call(*inputs, limit=limit)), (kept[:limit], scores[:limit]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_enough_boxes_for_a_tree_of_several_levels(backend, dtype):
    rng = make.seeded(9)
    boxes, scores = make.boxes(rng, 6000, dtype=dtype), make.scores(rng, 6000)
    for labels in (None, make.labels(rng, 6000)):
        backend.check("soft_nms", boxes, scores, 0.1, 0.5, 0.001, "linear", labels, 400)
