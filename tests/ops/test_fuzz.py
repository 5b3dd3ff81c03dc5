import dataclasses
from types import SimpleNamespace

import pytest
import torch

from boxops import reference
from tests import fuzz
from tests.backends import BACKENDS, ask_oracle, judge


@pytest.mark.parametrize("seed", range(4))
def test_random_calls(backend, seed):
    for case in range(40):
        op, args = fuzz.draw_case(seed, case, most=800)
        if backend.fits(op, *args):
            backend.check(op, *args)


def test_the_fuzzer_reports_a_wrong_back_end(monkeypatch, capsys):
    arguments = ["--cases", "5", "--boxes", "60", "--backends", BACKENDS[0].id]
    monkeypatch.setattr(fuzz, "DRAWS", {"nms": fuzz.draw_nms})
    assert fuzz.main(arguments) == 0

    backwards = SimpleNamespace(nms=lambda *args: reference.nms(*args).flip(0))
    monkeypatch.setattr(fuzz, "BACKENDS", [dataclasses.replace(BACKENDS[0], ops=backwards)])
    assert fuzz.main(arguments) == 1
    assert f", {BACKENDS[0].id}: nms(torch." in capsys.readouterr().out


def test_a_near_tie_of_anchors_is_no_failure_but_a_wrong_anchor_is():
    """The boxes are one but for half turns, so only rounding tells their overlaps apart."""
    boxes = torch.tensor([[[1.3, 2.1, 9.7, 5.9, 11 + 180 * turns] for turns in range(8)]])
    labels = torch.zeros(1, 1, dtype=torch.int64)
    for degrees in range(10):
        truths = torch.tensor([[[0, 0, 8.0, 7, degrees]]])
        tensors = torch.ones(1, 8, 1), boxes, torch.zeros(8, 2), truths, labels
        call = "match_task_aligned", *tensors, 3, 0.5, 6.0, 0.0, None, "cxcywhr"
        (matches, weights), expected = BACKENDS[0].run(*call), ask_oracle(*call)
        judge((matches, weights), expected, *call)
        with pytest.raises(AssertionError):
            judge((matches.clamp(min=0), weights), expected, *call)
