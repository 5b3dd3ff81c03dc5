import sys

import pytest

from bench import rotated_evaluation
from bench.evaluation import Size, measure, write_files
from tests import peers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


def test_all_entrants_evaluate_the_same_data(tmp_path):
    write_files(Size(10), tmp_path)
    peer = measure("pycocotools", Size(10), tmp_path, 0).stats
    assert 0.1 < peer[0] < 0.9
    for name in ("Evaluator", "evaluate"):
        assert measure(name, Size(10), tmp_path, 0).stats == pytest.approx(peer, abs=1e-12)


@pytest.mark.slow
def test_rotated_statistics_agree_with_hotcoco(capsys, monkeypatch):
    monkeypatch.setattr(rotated_evaluation, "configure", lambda threads: None)  # sets variables
    peers.require("hotcoco")
    rotated_evaluation.main(["--images", "5", "--repeats", "1"])
    assert "all statistics agree" in capsys.readouterr().out
