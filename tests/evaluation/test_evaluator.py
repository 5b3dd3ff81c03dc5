import datetime
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as distributed

from boxops import box_convert
from boxops.evaluation import Evaluator
from boxops_numpy import evaluation as on_arrays
from tests.evaluation.samples import as_tensors, random_coco

PREDICTIONS, TARGETS = as_tensors(*random_coco(5))


def result(*batches, predictions=PREDICTIONS, targets=TARGETS, all_ranks=True, **options):
    evaluator = Evaluator(**options)
    for batch in batches:
        evaluator.update([predictions[i] for i in batch], [targets[i] for i in batch])
    return evaluator.compute(all_ranks=all_ranks).to_dict()


def changed(items, **changes):
    return [
        item | {key: change(item[key]) for key, change in changes.items() if key in item}
        for item in items
    ]


def result_after(fmt="xyxy", **changes):
    sides = {"predictions": changed(PREDICTIONS, **changes), "targets": changed(TARGETS, **changes)}
    return result(range(12), **sides, fmt=fmt)


def test_batching_order_and_repeats_change_nothing():
    assert result(range(11, 5, -1), [], [7, 0], range(7)) == result(range(12))


def test_an_id_that_comes_again_with_other_truths_is_an_error():
    targets = [target | {"image_id": i % 2} for i, target in enumerate(TARGETS)]
    with pytest.raises(ValueError, match="came again with other truths"):
        result([0, 1], [2, 3], targets=targets)


def test_the_default_device_does_not_matter():
    lists = changed(TARGETS, labels=torch.Tensor.tolist)
    expected = result(range(12))
    with torch.device("meta"):
        assert result(range(12), [], targets=lists) == expected


@pytest.mark.parametrize(
    "convert",
    [torch.Tensor.numpy, torch.Tensor.tolist, lambda x: x.numpy().astype(">f8", order="F")],
)
def test_arrays_and_lists_give_the_same_result_as_tensors(convert):
    changes = dict.fromkeys(("boxes", "scores", "labels", "area", "iscrowd"), convert)
    evaluator = on_arrays.Evaluator()
    evaluator.update(changed(PREDICTIONS, **changes), changed(TARGETS, **changes))
    assert evaluator.compute().to_dict() == result(range(12))


WITHOUT_TORCH = """
import gc, os, sys
before = gc.get_threshold(), gc.isenabled(), dict(os.environ)
sys.modules["torch"] = None
from boxops_numpy.evaluation import Evaluator, draw_matches, draw_nms
image = {"boxes": [[0, 0, 9, 9]], "scores": [1], "labels": [0]}
evaluator = Evaluator()
evaluator.update([image], [image])
assert evaluator.compute().mAP == 1
assert before == (gc.get_threshold(), gc.isenabled(), dict(os.environ))
assert draw_matches(image, image).axes and draw_nms(image["boxes"], [0]).axes
"""


@pytest.mark.slow
def test_arrays_need_no_torch_and_leave_the_process_as_it_was():
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH], cwd=Path(__file__).parents[2], check=True)


def test_images_without_ids_all_count():
    targets = [{key: target[key] for key in ("boxes", "labels")} for target in TARGETS]
    assert result(range(12), range(12), targets=targets)["images"] == 24


@pytest.mark.parametrize(
    "changes",
    [
        {"boxes": lambda x: x.float().requires_grad_(), "scores": lambda x: x.bfloat16()},
        {
            "labels": lambda x: x.float(),
            "iscrowd": lambda x: x.bool(),
            "scores": lambda x: x.half(),
        },
        {"boxes": lambda x: x.numpy(), "labels": lambda x: x.tolist()},
        {"boxes": lambda x: x if len(x) else torch.tensor([]), "labels": lambda x: x.byte()},
        {"scores": lambda x: x.flip(0).numpy()[::-1]},
        {"labels": lambda x: x if len(x) else torch.empty(0, 1)},
        {"image_id": lambda i: torch.tensor([i])},
        {"image_id": lambda i: f"image {i:04}"},
        {"fmt": "cxcywh", "boxes": lambda x: box_convert(x, "xyxy", "cxcywh")},
    ],
)
def test_other_types_give_the_same_result(changes):
    assert result_after(**changes) == result_after()


def test_boxes_in_another_unit_or_format():
    assert "fractions" in result_after(boxes=lambda x: x / 1000)["notes"][0]
    with pytest.raises(ValueError, match="the truths' boxes are a corner and a size"):
        result_after(boxes=lambda x: box_convert(x, "xyxy", "xywh"))


def test_labels_are_any_integers():
    moved = result_after(labels=lambda x: (x - 2) * 2**60 + 1)
    assert list(moved["per_class"].values()) == list(result_after()["per_class"].values())
    assert next(iter(moved["per_class"])) == str(1 - 2**60)


def test_an_empty_float_tensor_does_not_round_the_labels():
    moved = result_after(labels=lambda x: x + 2**30 if len(x) else torch.tensor([]))
    assert list(moved["per_class"].values()) == list(result_after()["per_class"].values())


def test_optional_keys_may_be_in_some_images_only():
    targets = [t if t["iscrowd"].any() else {k: t[k] for k in t if k != "iscrowd"} for t in TARGETS]
    assert result(range(12), targets=targets) == result(range(12))


def test_tensors_are_copied_and_compute_and_reset_can_repeat():
    evaluator = Evaluator()
    for prediction, target in zip(*as_tensors(*random_coco(5)), strict=True):
        evaluator.update([prediction], [target])
        for tensor in (*prediction.values(), target["boxes"], target["labels"], target["area"]):
            tensor.zero_()
    assert evaluator.compute().to_dict() == evaluator.compute().to_dict() == result(range(12))
    evaluator.reset()
    assert evaluator.compute().mAP is None and "mAP -" in str(evaluator.compute())


def test_names():
    assert list(result(range(12), names="-aabc")["per_class"]) == ["a (1)", "a (2)", "b", "c"]
    with pytest.raises(ValueError, match="names must have an entry for each label, got none for 2"):
        result(range(12), names={1: "a"})


GOOD = {"boxes": torch.ones(2, 4), "scores": torch.ones(2), "labels": torch.ones(2, dtype=int)}


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        (GOOD, "predictions must be a list with a dict for each image"),
        ([GOOD], "must have the same length, got 1 and 2"),
        ([GOOD, {"boxes": torch.ones(2, 4)}], "predictions[1] must have the key 'labels'"),
        ([GOOD, GOOD | {"boxes": torch.ones(2, 5)}], "[1]['boxes'] must have shape [N, 4]"),
        ([GOOD, GOOD | {"scores": torch.ones(3)}], "[1]['scores'] must have shape [2]"),
        ([GOOD, GOOD | {"scores": torch.ones(2) / 0}], "[1]['scores'] must be finite"),
        ([GOOD, GOOD | {"boxes": torch.ones(2, 4) / 0}], "[1]['boxes'] must be finite"),
        ([GOOD, GOOD | {"labels": torch.ones(2) / 2}], "[1]['labels'] must be whole"),
        ([GOOD, GOOD | {"labels": ["a", "b"]}], "[1]['labels'] must be an array of numbers"),
        ([GOOD, GOOD | {"image_id": torch.ones(2)}], "image_id must be one integer"),
    ],
)
def test_a_bad_batch_is_named_and_leaves_no_trace(predictions, message):
    evaluator = Evaluator()
    with pytest.raises((TypeError, ValueError)) as error:
        evaluator.update(predictions, [GOOD, GOOD])
    assert message in str(error.value)
    assert evaluator.compute().images == 0


SHARES = ([[2, 1]], [[1], [3]], [])


def run_rank(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group(
        "gloo", f"file://{folder}/store", datetime.timedelta(minutes=2), len(SHARES), rank
    )
    alone = result(*SHARES[rank], all_ranks=False) if rank == 0 else None
    (folder / f"{rank}.json").write_text(json.dumps([result(*SHARES[rank]), alone]))
    distributed.destroy_process_group()


@pytest.mark.slow
def test_all_ranks_merge_and_count_each_image_once(tmp_path):
    torch.multiprocessing.spawn(run_rank, (tmp_path,), len(SHARES))
    results = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(len(SHARES))]
    expected = result([1, 2, 3])
    assert expected["mAP"] > 0
    assert [merged for merged, _ in results] == [expected] * len(SHARES)
    assert results[0][1] == result([1, 2])
