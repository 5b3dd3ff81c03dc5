"""What is particular to `boxops_numpy`. Its results are judged by the shared cases in ops/."""

import inspect
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

import boxops
import boxops_numpy
from boxops_numpy import _core
from tests import generators as make
from tests.building import ROOT

rng = make.seeded(0)
BOXES, SCORES = make.boxes(rng, 60).numpy(), make.scores(rng, 60, 3).numpy()
LABELS = rng.integers(3, size=60)
CALLS = {
    "box_iou": (BOXES, BOXES[:7]),
    "nms": (BOXES, SCORES[:, 0], 0.5),
    "batched_nms": (BOXES, SCORES[:, 0], LABELS, 0.5),
    "soft_nms": (BOXES, SCORES[:, 0], 0.3, 0.5, 0.1, "linear", LABELS),
    "multiclass_nms": (BOXES[None], SCORES[None], 0.2, 0.5),
    "match_anchors": (BOXES[:7], BOXES, 0.7, 0.3),
    "match_boxes": (BOXES[:30], BOXES[30:], "greedy", 0.1, SCORES[:30, 0]),
}


def call(module, name, change):
    result = getattr(module, name)(
        *(change(x) if isinstance(x, np.ndarray) else x for x in CALLS[name])
    )
    return result if isinstance(result, tuple) else (result,)


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def in_packed_records(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def unaligned(array):
    return np.frombuffer(b" " + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def widened(array):
    return array.astype(np.float64) if array.dtype.kind == "f" else array


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, swapped, in_packed_records, unaligned, torch.from_numpy, np.ndarray.tolist],
)
def test_every_form_of_an_array_gives_torchs_bits(name, form):
    same_numbers = widened if form is np.ndarray.tolist else np.copy
    expected = call(boxops, name, lambda array: torch.from_numpy(same_numbers(array)))
    for got, wanted in zip(call(boxops_numpy, name, form), expected, strict=True):
        assert type(got) is np.ndarray and got.flags.c_contiguous and got.flags.owndata
        np.testing.assert_array_equal(got, wanted.numpy(), strict=True)


@pytest.mark.parametrize(
    "name", sorted(set(boxops_numpy.__all__) & set(boxops.__all__) - {"Detections"})
)
def test_the_arguments_are_those_of_boxops(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (boxops_numpy, boxops))
    assert [(p.name, p.default) for p in ours.values()] == [
        (p.name, p.default) for p in theirs.values()
    ]


def test_lists_as_people_type_them():
    boxes = [[0, 0, 10, 10], (1, 1, 10, 10), [20, 20, 30, 30]]
    assert boxops_numpy.nms(boxes, [1, 3, 2], np.float32(0.5), np.int8(9)).tolist() == [1, 2]
    assert boxops_numpy.batched_nms([], [], [], 0.5).shape == (0,)
    assert boxops_numpy.box_iou([], boxes).shape == (0, 3)
    assert boxops_numpy.match_boxes(boxes, [])[0].shape == (0, 2)


def test_an_empty_list_widens_no_result():
    assert boxops_numpy.match_anchors([], BOXES, 0.7, 0.3)[1].dtype == np.float32
    fused = boxops_numpy.fuse_boxes([BOXES, []], [SCORES[:, 0], []], [LABELS, []])
    assert [array.dtype for array in fused] == [np.float32, np.float32, np.int64]


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("form", [list, np.ma.array])
def test_a_list_of_rows_and_an_empty_mask_change_nothing(name, form):
    results = call(boxops_numpy, name, form), call(boxops_numpy, name, np.copy)
    for got, wanted in zip(*results, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_the_evaluator_refuses_masked_entries():
    found = {"boxes": BOXES, "scores": np.ma.masked_less(SCORES[:, 0], 0.5), "labels": LABELS}
    with pytest.raises(ValueError, match=r"predictions\[0\]\['scores'\] must have no masked"):
        boxops_numpy.evaluation.Evaluator().update([found], [found])


def test_the_manual_lists_every_function():
    manual = (ROOT / "docs/numpy.md").read_text(encoding="utf-8")
    assert [name for name in boxops_numpy.__all__ if f"`{name}" not in manual] == []


@pytest.mark.parametrize(
    "change, error, message",
    [
        ({"boxes": None}, ValueError, "boxes must be an array, got None"),
        ({"boxes": [[0, 0, 1, 1], [0, 0, 1]]}, ValueError, "boxes must .* rows are equally long"),
        ({"boxes": BOXES.astype(object)}, ValueError, "boxes must have .* got dtype object"),
        ({"boxes": BOXES.astype("U9")}, ValueError, "boxes must have .* got dtype <U9"),
        ({"boxes": BOXES > 0}, ValueError, "boxes must have .* got dtype bool"),
        ({"scores": LABELS}, ValueError, "scores must have dtype float16, .* got dtype int64"),
        ({"scores": [None] * 60}, ValueError, "scores must have .* got dtype object"),
        ({"scores": ["0.5"] * 60}, ValueError, "scores must have .* got dtype <U3"),
        ({"boxes": np.ma.masked_less(BOXES, 50)}, ValueError, "boxes must have no masked entries"),
        ({"idxs": np.ma.masked_equal(LABELS, 0)}, ValueError, "idxs must have no masked entries"),
        ({"idxs": SCORES[:, 0]}, ValueError, "idxs must have an integer dtype.* got dtype float32"),
        ({"idxs": None}, ValueError, "idxs must be an array, got None"),
        ({"iou_threshold": "0.5"}, TypeError, "iou_threshold must be a number, got '0.5'"),
        ({"iou_threshold": [0.5] * 9999}, TypeError, "iou_threshold must be a number"),
        ({"max_output": 2.5}, TypeError, "max_output must be an integer or None, got 2.5"),
        ({"fmt": None}, TypeError, "fmt must be a string, got None"),
    ],
)
def test_a_bad_argument_gets_a_short_error(change, error, message):
    good = {"boxes": BOXES, "scores": SCORES[:, 0], "idxs": LABELS, "iou_threshold": 0.5}
    with pytest.raises(error, match=message) as raised:
        boxops_numpy.batched_nms(**good | change)
    assert len(str(raised.value)) < 200


def test_a_long_call_lets_other_threads_run():
    boxes, ticks, done = np.tile(BOXES, (30, 1)), [], threading.Event()

    def tick():
        while not done.wait(0.0001):
            ticks.append(None)

    interval, ticker = sys.getswitchinterval(), threading.Thread(target=tick)
    sys.setswitchinterval(1000)  # so only a call that gives up the GIL lets the ticker in
    try:
        ticker.start()
        before = len(ticks)
        for _ in range(200):
            boxops_numpy.box_iou(boxes, boxes, metric="ciou")
            if moved := len(ticks) > before:
                break
    finally:
        done.set()
        sys.setswitchinterval(interval)
        ticker.join()
    assert moved


def test_the_thread_count_follows_torch_until_it_is_set():
    assert boxops_numpy.get_num_threads() == torch.get_num_threads()
    try:
        boxops_numpy.set_num_threads(np.int64(7))
        assert boxops_numpy.get_num_threads() == 7 != torch.get_num_threads()
    finally:
        _core.set_threads(0)
    with pytest.raises(ValueError, match="count must be from 1 to 1024, got 0"):
        boxops_numpy.set_num_threads(0)


IMPORT_AND_CALL = """
import gc, os, sys
import numpy
before = gc.get_threshold(), dict(os.environ)
import boxops_numpy
assert boxops_numpy.nms([[0, 0, 1, 1]] * 2, [1, 2], 0.5).tolist() == [1]
assert not {"matplotlib", "msgspec", "scipy"} & set(sys.modules)
assert boxops_numpy.evaluation.Evaluator().compute().mAP is None
assert "torch" not in sys.modules and before == (gc.get_threshold(), os.environ)
"""


def test_it_imports_no_torch_and_changes_no_setting():
    subprocess.run([sys.executable, "-c", IMPORT_AND_CALL], cwd=ROOT, check=True)
