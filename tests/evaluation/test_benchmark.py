import pytest

from bench.evaluation import Size, measure, write_files


def test_all_entrants_evaluate_the_same_data(tmp_path):
    write_files(Size(10), tmp_path)
    peer = measure("pycocotools", Size(10), tmp_path, 0).stats
    assert 0.1 < peer[0] < 0.9
    for name in ("Evaluator", "evaluate"):
        assert measure(name, Size(10), tmp_path, 0).stats == pytest.approx(peer, abs=1e-12)
