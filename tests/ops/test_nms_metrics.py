"""NMS by `ios` and `diou`: skipping the boxes that are out of reach must change nothing."""

import pytest
import torch

from boxops import reference
from tests import generators as make

pytestmark = pytest.mark.parametrize("metric", ["ios", "diou"])


@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_layouts(backend, layout, metric):
    rng = make.seeded(0)
    for threshold, dtype in ((0.0, torch.float64), (0.25, torch.float32), (0.8, torch.float32)):
        boxes, scores = make.boxes(rng, 400, layout=layout, dtype=dtype), make.scores(rng, 400)
        backend.check("nms", boxes, scores, threshold, None, "xyxy", metric)


@pytest.mark.parametrize("count", [0, 1, 33, 2000, 17_000])
def test_groups_formats_and_limits(backend, count, metric):
    rng = make.seeded(1)
    boxes = torch.tensor(make.clusters(rng, count, objects=40)).float()
    boxes[:, 2:] -= boxes[:, :2]
    inputs = boxes, make.scores(rng, count, kind="tied"), make.labels(rng, count, "lopsided")
    for limit in (None, 20):
        backend.check("batched_nms", *inputs, 0.3, limit, "xywh", metric)


@pytest.mark.parametrize("dtype, exponents", make.SCALES, ids=str)
def test_the_index_finds_a_box_at_the_very_edge_of_reach(backend, dtype, exponents, metric):
    rng = make.seeded(2)
    scores = make.scores(rng, 240, kind="falling")
    for offset in (50, -0.01 / torch.finfo(dtype).eps):
        for near in (1e-4, *rng.uniform(0.2, 1, 3)):
            pair = make.planted_pairs(rng, 1, near, dtype, offset, exponents)[rng.permutation(2)]
            overlap = reference.box_iou(pair[:1], pair[1:], metric=metric, eps=0)[0, 0]
            boxes = torch.cat((pair.new_zeros(31, 4), pair[:1], pair[1].expand(208, 4)))
            for threshold in make.with_neighbours(overlap.nan_to_num(0).clamp(0, 1))[:2]:
                kept = backend.run("nms", boxes, scores, threshold, None, "xyxy", metric)
                assert (32 not in kept) == (overlap > threshold)


def test_specks_inside_a_large_box(backend, metric):
    specks = make.boxes(make.seeded(3), 600, layout="disjoint")
    boxes = torch.cat((specks[:40], torch.tensor([[-1e4, -1e4, 1e4, 1e4]]), specks[40:]))
    boxes[:40] += 1e5
    scores = make.scores(make.seeded(3), 601, kind="falling")
    kept = backend.check("nms", boxes, scores, 0.99, None, "xyxy", metric)
    assert len(kept) == {"ios": 41, "diou": 601}[metric]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_no_result_depends_on_the_unit(backend, dtype, metric):
    """Scaling by a power of 2 changes no rounding."""
    rng = make.seeded(3)
    boxes, scores = make.boxes(rng, 300, dtype=dtype), make.scores(rng, 300)
    kept = backend.check("nms", boxes, scores, 0.4, None, "xyxy", metric)
    for scale in (2.0**-30, 2.0**-16, 2.0**20):
        assert torch.equal(
            backend.run("nms", boxes * scale, scores, 0.4, None, "xyxy", metric), kept
        )
