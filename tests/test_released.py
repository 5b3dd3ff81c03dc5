"""Models that were saved with a release give the same bits."""

import numpy as np
import pytest
import torch

import boxops  # noqa: F401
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
