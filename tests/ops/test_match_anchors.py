import itertools

import pytest
import torch

from tests import generators as make


def check_both(backend, truths, anchors, high=0.6, low=0.3):
    return [backend.check("match_anchors", truths, anchors, high, low, b) for b in (False, True)]


@pytest.mark.parametrize(
    "truths, anchors",
    [
        *((0, 0), (0, 9), (3, 0), (1, 1), (2, 7), (33, 17), (65, 511), (5, 513), (300, 600)),
        *((1100, 70), (20, 2900), (7, 140_000)),
    ],
)
def test_sizes(backend, truths, anchors):
    boxes = make.boxes(make.seeded(0), truths + anchors, layout="lattice")
    check_both(backend, boxes[:truths], boxes[truths:], 0.5, 0.25)


@pytest.mark.parametrize("layout", make.LAYOUTS)
def test_layouts(backend, layout):
    for dtype in make.EXPONENTS:
        boxes = make.boxes(make.seeded(1), 1100, layout=layout, dtype=dtype)
        check_both(backend, boxes[::97], boxes[1::2])
        check_both(backend, boxes[::97].nan_to_num(), boxes[1::2].nan_to_num(), 1.0, 0.0)


def test_a_grid_in_which_many_anchors_tie_for_a_truth(backend):
    corners = 8.0 * torch.cartesian_prod(torch.arange(50), torch.arange(50))
    anchors = torch.cat((corners, corners + 32), 1)
    truths = torch.tensor([[77.0, 77, 82, 82], [200, 200, 232, 232], [900, 900, 910, 910]])
    (strict, _), (lenient, _) = check_both(backend, truths, anchors)
    assert [(matches == 0).sum() for matches in (strict, lenient)] == [0, 9]
    assert (lenient == 1).any() and not (lenient == 2).any()


def test_dtypes_and_views(backend):
    rng = make.seeded(2)
    boxes = make.boxes(rng, 90, layout="lattice")
    for dtype, view in zip(make.FLOATS + make.INTEGERS, itertools.cycle(make.VIEWS.values())):
        check_both(backend, view(boxes[:9].to(dtype)), boxes[9:].half(), 1 / 3, 0.2)
        check_both(backend, boxes[:9], view(boxes[9:].to(dtype)), 1 / 3, 0.2)


@pytest.mark.parametrize("dtype", [*make.EXPONENTS, torch.int32], ids=str)
def test_thresholds_at_an_iou_and_one_place_either_side(backend, dtype):
    truth, anchor = torch.tensor([[[0, 0, 10, 10]], [[0, 0, 10, 7]]], dtype=dtype)
    thresholds = make.with_neighbours(backend.run("box_iou", truth, anchor)[0, 0])
    for low, missed in ((0.0, -2), (1.0, -1)):
        matches = [backend.check("match_anchors", truth, anchor, t, t * low)[0] for t in thresholds]
        assert torch.cat(matches).tolist() == [0, 0, missed]


@pytest.mark.parametrize("dtype", [*make.EXPONENTS, torch.int32], ids=str)
def test_an_iou_of_so_many_hundredths_reaches_a_threshold_of_as_many(backend, dtype):
    truth = torch.tensor([[0, 0, 1, 100]], dtype=dtype)
    anchors = torch.tensor([[0, 0, 1, height] for height in range(101)], dtype=dtype)
    for low, high in ((35, 70), (45, 90), (30, 60)):
        matches, _ = backend.check("match_anchors", truth, anchors, high / 100, low / 100)
        assert matches.tolist() == [-1] * low + [-2] * (high - low) + [0] * (101 - high)
