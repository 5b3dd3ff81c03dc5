import dataclasses
from types import SimpleNamespace

import pytest

from boxops import reference
from tests import fuzz
from tests.backends import BACKENDS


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
