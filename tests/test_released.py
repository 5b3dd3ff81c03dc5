"""Models that were saved with a release give the same bits."""

import pickle

import numpy as np
import pytest
import torch

import boxops
from tests.backends import assert_same

pytestmark = pytest.mark.filterwarnings(r"ignore:`torch\.jit\.")


@pytest.mark.parametrize("name", ["scripted.pt", "traced.pt", "exported.pt2"])
def test_a_saved_model(shared_data, name):
    file = shared_data / "released" / name
    model = torch.export.load(file).module() if file.suffix == ".pt2" else torch.jit.load(file)
    saved = {key: torch.from_numpy(x) for key, x in np.load(file.with_name("expected.npz")).items()}
    expected = tuple(saved[key] for key in sorted(saved) if key.startswith("out"))
    assert len(expected) == 14
    assert_same(tuple(model(saved["boxes"], saved["scores"])), expected)


def test_a_module_that_was_pickled_whole():
    old = boxops.MulticlassNMS(0.1, 0.5)
    head = torch.rand(1, 9, 4), torch.rand(1, 9, 2)
    expected = old(*head)
    released = "score_threshold iou_threshold max_output multi_label class_agnostic max_candidates"
    for name in vars(old).keys() - vars(torch.nn.Module()).keys() - {*released.split(), "fmt"}:
        delattr(old, name)
    loaded = pickle.loads(pickle.dumps(old))
    assert_same(loaded(*head), expected)
    assert_same(tuple(torch.jit.script(loaded)(*head)), tuple(expected))
