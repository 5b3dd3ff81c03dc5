"""`merge_boxes` and `fuse_boxes` as users call them, and beside other libraries."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import boxops
import boxops_numpy
from tests import generators as make
from tests import peers


def test_the_sliced_image_example_makes_cut_objects_whole(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/sliced_image.py"), run_name="__main__")
    by_nms, merged = capsys.readouterr().out.split("Merging gives")
    assert (by_nms.count("cut"), merged.count("cut"), merged.count("whole")) == (2, 0, 4)


def three_models(seed):
    """In [0, 1], which is all that ensemble-boxes takes."""
    rng = make.seeded(seed)
    columns = (make.clusters(rng, 600) + 200) / 1000, rng.random(600), rng.integers(3, size=600)
    return [np.split(column, (100, 350)) for column in columns]


@pytest.mark.slow
@pytest.mark.parametrize("weights, threshold", [(None, 0.55), ([2, 1, 0.5], 0.3), ([1, 1, 4], 0.7)])
def test_fusion_agrees_with_ensemble_boxes(weights, threshold):
    theirs = peers.require("ensemble_boxes").weighted_boxes_fusion
    models = three_models(int(100 * threshold))
    ours = boxops_numpy.fuse_boxes(*models, weights, threshold)
    assert len(ours[0]) < 550
    for got, expected in zip(ours, theirs(*models, weights, threshold), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["iou", "ios"])
def test_the_groups_are_sahis(metric):
    peers.require("sahi")
    from sahi.postprocess._numpy_backend import greedy_nmm_numpy

    boxes, scores, labels = map(np.concatenate, three_models(0))
    _, keep, groups = boxops_numpy.merge_boxes(1000 * boxes, scores, 0.5, metric=metric)
    theirs = greedy_nmm_numpy(np.column_stack((1000 * boxes, scores, labels)), metric.upper(), 0.5)
    assert keep.tolist() == list(theirs)
    assert all((groups[members] == row).all() for row, members in enumerate(theirs.values()))


@pytest.mark.parametrize("module, convert", [(boxops, torch.tensor), (boxops_numpy, np.array)])
def test_fusion_takes_lists_and_tuples_and_names_anything_else(module, convert):
    models = [[convert(own) for own in column] for column in three_models(1)]
    expected = module.fuse_boxes(*models, [2.0, 1.0, 1.0])
    for weights in ((2, 1, 1), convert([2, 1, 1])):
        for pair in zip(module.fuse_boxes(*map(tuple, models), weights), expected, strict=True):
            np.testing.assert_array_equal(*pair)

    boxes, scores, labels = models
    with pytest.raises(TypeError, match=r"boxes must be a list with an? \w+ for each model"):
        module.fuse_boxes(boxes[0], scores, labels)
    with pytest.raises((TypeError, ValueError), match=r"scores\[2\] must be an? \w+, got None"):
        module.fuse_boxes(boxes, [*scores[:2], None], labels)
    with pytest.raises(ValueError, match="boxes must hold the boxes of at least one model"):
        module.fuse_boxes([], [], [])


def test_fusion_of_plain_lists_in_which_a_model_found_nothing():
    boxes, scores, labels = boxops_numpy.fuse_boxes([[], [[0, 0, 9, 9]]], [[], [1]], [[], [4]])
    assert (boxes.tolist(), scores.tolist(), labels.tolist()) == ([[0, 0, 9, 9]], [0.5], [4])
