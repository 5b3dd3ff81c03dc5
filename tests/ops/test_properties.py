"""Hypothesis searches for inputs on which a back end and the oracle differ."""

import pytest
import torch

from boxops import reference
from tests import generators as make
from tests.backends import BACKENDS, as_parameters, assert_same

hypothesis = pytest.importorskip("hypothesis")
st = pytest.importorskip("hypothesis.strategies")

pytestmark = pytest.mark.parametrize("backend", as_parameters(BACKENDS))


def for_all(examples, **strategies):
    """The same examples in every run and on every back end, which so share the oracle's answers."""
    settings = hypothesis.settings(
        max_examples=examples,
        deadline=None,
        database=None,
        suppress_health_check=[hypothesis.HealthCheck.too_slow],
    )
    return lambda test: hypothesis.seed(0)(settings(hypothesis.given(**strategies)(test)))


numbers = st.integers(-2, 5).map(float) | st.sampled_from(make.SPECIAL) | st.floats(width=32)
whole = st.integers(0, 3).map(float)
any_box = st.tuples(*[numbers] * 4) | st.tuples(
    whole, whole, whole.map((3.0).__add__), whole.map((3.0).__add__)
)
labels = st.integers(0, 1) | st.integers(-(2**63), 2**63 - 1)
rows = st.lists(st.tuples(any_box, numbers, labels), min_size=2, max_size=10)
thresholds = st.sampled_from((0.0, 0.2, 0.25, 1 / 3, 0.5, 1.0)) | st.floats(0, 1)
float_types = st.sampled_from(make.FLOATS)
formats = st.sampled_from(make.FORMATS)
seeds = st.integers(0, 2**32)


def columns(rows, dtype):
    boxes, scores, labels = zip(*rows, strict=True)
    return torch.tensor(boxes).to(dtype), torch.tensor(scores), torch.tensor(labels)


@for_all(60, rows=rows, dtype=float_types, fmt=formats)
def test_iou_is_the_oracles_and_symmetric(backend, rows, dtype, fmt):
    boxes = columns(rows, dtype)[0]
    iou = backend.check("box_iou", boxes, boxes, fmt)
    assert_same(iou, iou.T)
    assert not ((iou < 0) | (iou > 1)).any()


@for_all(60, rows=rows, dtype=float_types, threshold=thresholds, fmt=formats)
def test_nms_agrees_with_box_iou(backend, rows, dtype, threshold, fmt):
    boxes, scores, _ = columns(rows, dtype)
    kept = backend.check("nms", boxes, scores, threshold, None, fmt)
    too_much = backend.run("box_iou", boxes[kept], boxes, fmt) > threshold
    assert not too_much[:, kept].triu(1).any()
    assert too_much.any(0).index_fill(0, kept, True).all()


@for_all(60, rows=rows, threshold=thresholds, limit=st.none() | st.integers(0, 10))
def test_batched_nms(backend, rows, threshold, limit):
    backend.check("batched_nms", *columns(rows, torch.float32), threshold, limit)


@for_all(
    40,
    rows=st.lists(
        st.tuples(any_box, st.tuples(numbers, numbers, numbers), st.just(0)), min_size=1, max_size=6
    ),
    thresholds=st.tuples(numbers.filter(lambda number: number == number), thresholds),
    options=st.tuples(
        st.integers(1, 9), st.booleans(), st.booleans(), st.none() | st.integers(0, 9)
    ),
)
def test_multiclass_nms(backend, rows, thresholds, options):
    boxes, scores, _ = columns(rows, torch.float32)
    backend.check("multiclass_nms", boxes[None], scores[None], *thresholds, *options)


@for_all(
    20,
    seed=seeds,
    near=st.floats(0.01, 0.99),
    scale=st.sampled_from(make.SCALES),
    offset=st.floats(-1e7, 1e7),
)
def test_a_threshold_at_a_planted_pair_and_one_place_either_side(
    backend, seed, near, scale, offset
):
    rng = make.seeded(seed)
    boxes = make.planted_pairs(rng, 120, near, scale[0], offset, scale[1])
    scores = make.scores(rng, 240, kind="tied")
    iou = reference.box_iou(boxes[:1], boxes[1:2])[0, 0].nan_to_num(near)
    for threshold in make.with_neighbours(iou):
        backend.check("nms", boxes, scores, threshold)
