import itertools

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from boxops import box_iou, match_boxes

METHODS = ("best_truth", "best_detection", "greedy", "optimal")


def scattered(count, extent, seed):
    random = torch.Generator().manual_seed(seed)
    corners = torch.randint(extent, (count, 2), generator=random).double()
    return torch.cat((corners, corners + torch.randint(2, 12, (count, 2), generator=random)), 1)


def best_total(ious):
    ious = ious if len(ious) <= ious.size(1) else ious.T
    choices = itertools.permutations(range(ious.size(1)), len(ious))
    rows = ious.tolist()
    return max(sum(row[j] for row, j in zip(rows, choice, strict=True)) for choice in choices)


def by_the_rule(ious, method, scores):
    if method == "best_detection":
        return sorted([i, j] for j, i in by_the_rule(ious.T, "best_truth", None))
    pairs, free = [], list(range(ious.shape[1]))
    for i in sorted(range(len(ious)), key=lambda i: 0 if scores is None else -scores[i]):
        j = max(free, key=lambda j: ious[i, j], default=None)
        if j is not None and ious[i, j] > 0:
            pairs.append([i, j])
            if method == "greedy":
                free.remove(j)
    return sorted(pairs)


@pytest.mark.parametrize("method", METHODS)
def test_against_brute_force(method):
    for seed, (n, m) in enumerate(itertools.product(range(7), repeat=2)):
        detections, truths = scattered(n, 6, seed), scattered(m, 6, 100 + seed)
        scores, threshold = detections[:, 0] % 3, (0, 0.2, 0.25)[seed % 3]
        pairs, values = match_boxes(detections, truths, method, threshold, scores)
        ious = box_iou(detections, truths)
        ious[ious < threshold] = 0
        assert pairs.dtype == torch.int64 and pairs.tolist() == sorted(pairs.tolist())
        assert torch.equal(values, ious[pairs[:, 0], pairs[:, 1]]) and (values > 0).all()
        if method == "optimal":
            assert len(pairs[:, 0].unique()) == len(pairs[:, 1].unique()) == len(pairs)
            assert values.sum() == pytest.approx(best_total(ious))
        else:
            assert pairs.tolist() == by_the_rule(ious, method, scores)


@pytest.mark.parametrize("extent", [10, 90, 600], ids=["dense", "one sparse group", "many groups"])
def test_groups_give_the_whole_matrix_optimum(extent):
    detections, truths = scattered(700, extent, 0), scattered(600, extent, 1)
    ious = box_iou(detections, truths).numpy()
    pairs, values = match_boxes(detections, truths)
    assert len(pairs[:, 0].unique()) == len(pairs[:, 1].unique()) == len(pairs)
    assert values.sum() == pytest.approx(ious[linear_sum_assignment(-ious)].sum(), abs=1e-9)


@pytest.mark.parametrize("method", METHODS[:3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.int32])
def test_many_boxes_with_ties_follow_the_rule(method, dtype):
    detections, truths = scattered(400, 60, 0).to(dtype), scattered(300, 60, 1).to(dtype)
    truths[:3] = torch.tensor([[9, 9, 0, 0], [-999, -999, 999, 999], [5, 5, 5, 5]])
    scores = detections[:, 0] % 7
    pairs, values = match_boxes(detections.T.contiguous().T, truths, method, 0.1, scores)
    ious = box_iou(detections, truths)
    ious[ious < 0.1] = 0
    assert pairs.tolist() == by_the_rule(ious.numpy(), method, scores)
    assert torch.equal(values, ious[pairs[:, 0], pairs[:, 1]]) and values.dtype == ious.dtype


@pytest.mark.parametrize("jitter", [0, 0.5], ids=["with ties", "without"])
def test_optimal_totals_are_those_of_scipy(jitter):
    torch.manual_seed(0)
    for seed in range(200):
        detections, truths = scattered(seed, 40, seed), scattered(40, 40, 999 + seed)
        detections += jitter * torch.rand(detections.shape)
        ious = box_iou(detections, truths).numpy()
        pairs, values = match_boxes(detections, truths)
        assert len(pairs[:, 0].unique()) == len(pairs[:, 1].unique()) == len(pairs)
        assert values.sum() == pytest.approx(ious[linear_sum_assignment(-ious)].sum(), abs=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_connected_scene_needs_no_matrix(method):
    """The matrix would take 80 GB."""
    torch.manual_seed(0)
    truths = scattered(100_000, 2000, 0) + torch.rand(100_000, 4)
    pairs, ious = match_boxes(truths.flip(0), truths, method, scores=torch.ones(100_000))
    assert (pairs.sum(1) == 99_999).all() and ious.tolist() == [1] * 100_000


def test_identical_boxes_are_all_paired():
    boxes = torch.tensor([0.0, 0, 9, 9]).expand(1000, 4)
    pairs, _ = match_boxes(boxes, boxes)
    assert sorted(pairs[:, 1].tolist()) == pairs[:, 0].tolist() == list(range(1000))


@pytest.mark.parametrize("scores", list(itertools.permutations([0.9, 0.5, float("nan")])))
def test_of_identical_detections_the_best_score_gets_the_best_truth(scores):
    detections = torch.tensor([[0.0, 0, 10, 10]] * 3)
    truths = torch.tensor([[0.0, 0, 10, 5], [0, 0, 10, 9]])
    pairs, _ = match_boxes(detections, truths, scores=torch.tensor(scores))
    assert dict(pairs.tolist()) == {scores.index(0.9): 1, scores.index(0.5): 0}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nan_boxes_match_nothing(method, dtype):
    boxes = torch.tensor([[float("nan"), 0, 9, 9], [0, 0, 9, 9]], dtype=dtype, requires_grad=True)
    pairs, ious = match_boxes(boxes, boxes, method, 1.0, torch.ones(2))
    assert pairs.tolist() == [[1, 1]] and ious.tolist() == [1] and ious.dtype == torch.float32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": "best"}, "method must be 'best_truth', .* or 'optimal', got 'best'"),
        ({"method": "greedy"}, "scores must be given for the method 'greedy', got None"),
        ({"scores": torch.ones(3)}, r"scores must have shape \[2\], one for each box, got \[3\]"),
        ({"iou_threshold": float("nan")}, "iou_threshold must be in"),
        ({"truths": torch.ones(4)}, r"truths must have shape \[N, 4\], got \[4\]"),
        ({"truths": torch.ones(2, 4) > 0}, "truths must have an integer dtype, or float16"),
        ({"detections": [[0, 0, 1, 1]]}, "detections must be a tensor, got list"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        match_boxes(**{"detections": torch.ones(2, 4), "truths": torch.ones(2, 4), **change})


@pytest.mark.parametrize("method", METHODS)
def test_unusual_arguments_give_the_usual_pairs(method):
    boxes, scores = torch.tensor([[0.0, 0, 10, 10], [20, 20, 30, 30]]), torch.ones(2)
    far, expected = boxes.double() + 1e9, [[0, 0], [1, 1]]

    def pairs(detections, truths, threshold=0.1):
        return match_boxes(detections, truths, method, threshold, scores)[0]

    for threshold in (0, np.float32(0.1), torch.tensor(0.1)):
        assert pairs(far, far + 1, threshold).tolist() == expected
    assert pairs(torch._neg_view(-boxes), boxes + 1).tolist() == expected
    gradient = torch.func.grad(lambda own: own[pairs(own, boxes[1:])[:, 0]].sum())(boxes)
    assert gradient.tolist() == [[0] * 4, [1] * 4]
