import json
import os
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch

import boxops
from bench import operations, report, ways
from bench.__main__ import main
from bench.case import FASTEST, Case, Peer, Prepared, Settings, Target
from bench.measure import EMPTY_CALL, OURS, Row, Timing, count_launches, measure
from bench.scenes import rotated_scenes, scene
from bench.suites import SUITES
from boxops import _native, reference
from tests.backends import cpu_settings

pytestmark = pytest.mark.slow

QUICK = Settings(torch.device("cpu"), gpu_rows=False, captures=None, quick=True)


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """Takes back what the benchmark sets for the whole process, and saves its pauses."""
    monkeypatch.setattr("bench.timing.wait_until_idle", lambda device: None)
    with mock.patch.dict(os.environ):
        yield
    sys.modules.pop("openvino.tools.ovc", None)


def run(folder, *options):
    status = main(["--quick", "--out", str(folder), *options])
    return status, json.loads((folder / "results.json").read_text())["rows"]


@pytest.mark.parametrize("options", [[], ["--gpu-rows"]])
def test_a_run_checks_times_and_reports(tmp_path, options):
    status, rows = run(tmp_path, "--peers", "torchvision", *options)
    assert status == 0
    assert {row["name"].split()[0] for row in rows} >= {"nms", "box_iou", "multiclass_nms"}
    table = (tmp_path / "results.md").read_text(encoding="utf-8")
    for row in rows:
        assert row["right"] and not row["failures"]
        assert not any(timing["differs"] for timing in row["timings"].values())
        assert f"| {row['name']} |" in table


def test_captures(tmp_path, shared_data):
    only = "nms coco_yolox_val|dense_nanodet 0.25, whole|soft_nms.*deploy"
    captures = str(shared_data / "candidates")
    status, rows = run(tmp_path, "--captures", captures, "--only", only, "--peers", "none")
    assert (status, len(rows)) == (0, 5)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_the_sweep_ranks_the_worst_first(tmp_path):
    only = "^(nms|box_iou|complete.*loss) .*(strided|int32|cxcywh|offsets|torch.ops|patched)"
    build = boxops.build_info()
    options = "--only", only, "--peers", "torchvision", "--simd", ",".join(build["simd_targets"])
    status, rows = run(tmp_path, "--suite", "sweep", *options)
    assert boxops.build_info() == build
    assert all(row["other_targets"] == build["simd_targets"][1:] for row in rows)
    ratios = [row["ratio"] for row in rows]
    assert status == 0 and len(ratios) > 5 and ratios == sorted(ratios)


def one_case(operation=operations.NMS, peers=()):
    inputs = [(*scene(100)[:2], 0.5)]
    return Case("case", operation, lambda: inputs, peers, [Target(FASTEST, 1)])


def test_a_wrong_result_fails_the_run(tmp_path, monkeypatch):
    wrong = replace(operations.NMS, call=lambda *arguments: reference.nms(*arguments)[1:])
    monkeypatch.setitem(SUITES, "nms", lambda settings: [one_case(wrong)])
    assert run(tmp_path, "--suite", "nms", "--peers", "none")[0] == 1
    assert "WRONG RESULT" in (tmp_path / "results.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("slowest, excused", [(5e-6, True), (9e-6, False)])
def test_a_miss_is_excused_only_if_the_call_itself_is_most_of_it(slowest, excused):
    row = Row("case", 1, True, False, other_targets=("narrow",), targets={"2x": False})
    row.timings = {OURS: Timing(5e-6), "narrow": Timing(slowest), EMPTY_CALL: Timing(4e-6)}
    assert ("**no**" not in report.line(row)) == excused


def test_a_peer_that_differs_is_marked_and_one_that_fails_is_noted():
    peers = [
        Peer("lazy", "library", lambda *_: Prepared(lambda: torch.arange(3))),
        Peer("broken", "library", lambda *_: Prepared(lambda: 1 / 0)),
        Peer("panicking", "library", mock.Mock(side_effect=BaseException("panic"))),
    ]
    row = measure(one_case(peers=peers), QUICK, ["library"])
    assert "| lazy † |" in report.line(row)
    assert row.failures["broken"].startswith("ZeroDivisionError")
    assert row.failures["panicking"] == "BaseException: panic"


def test_the_fast_check_accepts_only_the_oracles_answer(monkeypatch):
    monkeypatch.setattr(operations, "PAIRS_AT_ONCE", 2_000)
    arguments = (*scene(300, classes=2), 0.5)
    kept = reference.batched_nms(*arguments)
    assert operations.is_nms(kept, *arguments)
    order = arguments[1].argsort(descending=True, stable=True)
    for flipped in order[::20]:
        one_changed = order[torch.isin(order, kept) ^ (order == flipped)]
        assert not operations.is_nms(one_changed, *arguments)
    assert not operations.is_nms(kept.flip(0), *arguments)


def test_the_soft_nms_check_accepts_only_the_right_answer():
    arguments = (*scene(100)[:2], 0.3, 0.5, 0.01)
    kept, scores = operations.SOFT_NMS.call(*arguments)
    assert operations.SOFT_NMS.is_right((kept, scores), *arguments)
    swapped = [1, 0, *range(2, len(kept))]
    for wrong in [
        (kept[:-1], scores[:-1]),
        (kept[swapped], scores[swapped]),
        (kept, scores * 1.001),
        operations.SOFT_NMS.call(*arguments[:-1], 0.001),
    ]:
        assert not operations.SOFT_NMS.is_right(wrong, *arguments)


@pytest.mark.parametrize("count, holds", [(4, True), (5, False), (RuntimeError("busy"), None)])
def test_launches_are_judged_and_a_failing_profiler_is_noted(monkeypatch, count, holds):
    monkeypatch.setattr("bench.timing.launches", mock.Mock(side_effect=[count]))
    row = measure(one_case(), QUICK, [])
    count_launches(one_case(), row, 4)
    assert row.targets["≤ 4 launches"] is holds
    assert bool(row.failures) == (holds is None)


@pytest.mark.parametrize(
    "option, value",
    [
        ("--peers", "tv"),
        ("--only", "("),
        ("--only", "zzz"),
        ("--threads", "0"),
        ("--captures", "."),
    ],
)
def test_a_bad_option_is_named(capsys, option, value):
    with pytest.raises(SystemExit):
        main(["--quick", option, value])
    message = capsys.readouterr().err.splitlines()[-1]
    assert option in message and value in message


def test_the_rotated_capture_is_turned_into_counter_clockwise_degrees(shared_data):
    captures = shared_data / "candidates"
    boxes = rotated_scenes(replace(QUICK, captures=captures))[0].boxes
    with np.load(captures / "obb_yolo26_low.npz") as file:
        assert np.allclose(boxes[:, 4], -np.degrees(file["boxes"][: len(boxes), 4]))


def test_each_kernel_is_timed_against_itself(capsys, monkeypatch):
    monkeypatch.setattr(ways, "TURN_SECONDS", 0)
    build = boxops.build_info()
    with cpu_settings(build["simd_target"], build["threads"]):
        ways.main(["simd", "--boxes", "30"])
    heading, *rows = (line.split() for line in capsys.readouterr().out.splitlines())
    assert heading[1:] == build["simd_targets"]
    assert {row[0].strip(",") for row in rows} >= set(_native.OPS) - {
        "box_iou_loss",
        "box_iou_backward",
    }
