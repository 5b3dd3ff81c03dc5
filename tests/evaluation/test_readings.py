"""Input that was misread stops and names its reading; input that was read rightly never stops."""

import json
import re

import numpy as np
import pytest

from boxops_numpy.cli import main
from boxops_numpy.dataset import FORMATS, from_xywh
from boxops_numpy.evaluation import Evaluator, Source, evaluate
from tests.evaluation.samples import write

COCO_IDS = [i for i in range(1, 91) if i not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


def scene(seed, images, classes, per_image, large=False):
    """A COCO data set. Its file names are its ids in another order."""
    rng = np.random.default_rng(seed)
    stems = rng.permutation(images) + 1
    owners = np.repeat(np.arange(images), rng.integers(1, 2 * per_image, images))
    shares = 1 / np.arange(1, len(classes) + 1)
    labels = rng.choice(classes, len(owners), p=shares / shares.sum())
    return {
        "images": [
            {"id": i + 1, "file_name": f"{stems[i]}.jpg", "width": 640, "height": 480}
            for i in range(images)
        ],
        "categories": [{"id": i, "name": f"thing{i}"} for i in classes],
        "annotations": [
            {"image_id": int(image) + 1, "category_id": int(label), "bbox": any_box(rng, large)}
            for image, label in zip(owners, labels, strict=True)
        ],
    }


def any_box(rng, large):
    size = rng.uniform(*((0.5, 0.95) if large else (0.04, 0.4)), 2) * (640, 480)
    return [*(rng.random(2) * ((640, 480) - size)).tolist(), *size.tolist()]


def detect(seed, truth, noise=0.04, recall=0.9, accuracy=0.9, clutter=1, large=False, bias=0):
    rng = np.random.default_rng(seed + 1000)
    classes = [category["id"] for category in truth["categories"]]
    found = []
    for box in truth["annotations"]:
        if rng.random() < recall:
            errors = (noise * rng.normal(size=4) + bias) * np.tile(box["bbox"][2:], 2)
            label = box["category_id"] if rng.random() < accuracy else int(rng.choice(classes))
            moved = {"bbox": abs(box["bbox"] + errors).tolist(), "score": rng.uniform(0.3, 1)}
            found.append(box | moved | {"category_id": label})
    for image in truth["images"] * clutter:
        guess = {"category_id": int(rng.choice(classes)), "score": rng.uniform(0, 0.5)}
        found.append({"image_id": image["id"], "bbox": any_box(rng, large), **guess})
    return found


def as_arrays(truth, found):
    def item(boxes, image, *keys):
        own = [box for box in boxes if box["image_id"] == image["id"]]
        columns = {"boxes": "bbox", "labels": "category_id", "scores": "score"}
        return {key: [box[columns[key]] for box in own] for key in ("boxes", "labels", *keys)}

    images = truth["images"]
    return [item(found, i, "scores") for i in images], [
        item(truth["annotations"], i) for i in images
    ]


def in_format(boxes, fmt):
    return [box | {"bbox": from_xywh(np.array([box["bbox"]]), fmt)[0].tolist()} for box in boxes]


def relabelled(boxes, change):
    return [box | {"category_id": change(box["category_id"])} for box in boxes]


def by_stem(boxes, truth):
    stems = {image["id"]: int(image["file_name"][:-4]) for image in truth["images"]}
    return [box | {"image_id": stems[box["image_id"]]} for box in boxes]


@pytest.fixture
def stops_then_gives(tmp_path, monkeypatch, capsys):
    """The options that the message names, and the mAP under them."""
    monkeypatch.chdir(tmp_path)

    def run(truth, found, *options):
        names = [n + ".json" * ("0.txt" not in side) for n, side in (("t", truth), ("d", found))]
        for name, side in zip(names, (truth, found), strict=True):
            write(tmp_path / name, side)
        command = ["eval", *names, *options, "--json"]
        assert main(command) == 2
        named = re.search(r"Pass (--[^,.]*)", message := capsys.readouterr().err)
        assert named, message
        assert main([*command, *named[1].split()]) == 0, capsys.readouterr().err
        return named[1], pytest.approx(json.loads(capsys.readouterr().out)["mAP"], abs=1e-3)

    return run


@pytest.fixture
def true_map(tmp_path):
    def run(truth, found):
        return evaluate(write(tmp_path / "a.json", truth), write(tmp_path / "b.json", found)).mAP

    return run


MISTAKES = {
    "--detection-layout xyxy": lambda found, truth: in_format(found, "xyxy"),
    "--detection-layout cxcywh": lambda found, truth: in_format(found, "cxcywh"),
    "--detection-first-class 1": lambda found, truth: relabelled(found, lambda i: i + 1),
    "--detection-first-class -1": lambda found, truth: relabelled(found, lambda i: i - 1),
    "--detection-numbering contiguous": lambda found, truth: relabelled(found, COCO_IDS.index),
    "--detection-first-class 1 --detection-numbering contiguous": lambda found, truth: relabelled(
        found, lambda i: COCO_IDS.index(i) + 1
    ),
    "--join-images name": by_stem,
    "--join-images name --detection-layout xyxy --detection-numbering contiguous": (
        lambda found, truth: relabelled(in_format(by_stem(found, truth), "xyxy"), COCO_IDS.index)
    ),
}


@pytest.mark.parametrize(
    "detector", [{}, {"noise": 0.07, "recall": 0.6, "accuracy": 0.7, "clutter": 9}]
)
@pytest.mark.parametrize("options", MISTAKES)
def test_a_mistake_in_results_is_named(stops_then_gives, true_map, options, detector):
    truth = scene(0, 40, COCO_IDS, 4)
    found = detect(0, truth, **detector)
    assert stops_then_gives(truth, MISTAKES[options](found, truth)) == (
        options,
        true_map(truth, found),
    )
    assert evaluate("t.json", "d.json", as_given=True, join_images="id").mAP < true_map(
        truth, found
    )


@pytest.mark.parametrize("both", [False, True])
def test_corners_in_the_truth_are_named(stops_then_gives, true_map, both):
    truth = scene(1, 20, [1, 2], 3)
    found = detect(1, truth)
    misread = truth | {"annotations": in_format(truth["annotations"], "xyxy")}
    assert stops_then_gives(misread, in_format(found, "xyxy") if both else found) == (
        "--truth-layout xyxy" + " --detection-layout xyxy" * both,
        true_map(truth, found),
    )


def test_corners_show_without_a_truth_or_sizes(stops_then_gives, true_map, tmp_path, capsys):
    truth = scene(1, 60, [1, 2], 3)
    found = detect(1, truth)
    unsized = {"annotations": in_format(truth["annotations"], "xyxy")}
    assert stops_then_gives(unsized, in_format(found, "xyxy"))[1] == true_map(truth, found)
    assert main(["nms", "d.json", "-o", "kept.json"]) == 2
    assert "Pass --detection-layout xyxy" in capsys.readouterr().err
    for arguments in ("d.json --detection-layout xyxy", "d.json --as-given", "b.json"):
        assert main(["nms", *arguments.split(), "-o", "kept.json"]) == 0


def as_text(boxes, images):
    files = {f"{image['id'] - 1}.txt": "" for image in images}
    for box in boxes:
        fields = [box["category_id"], *[box.get("score")] * ("score" in box), *box["bbox"]]
        files[f"{box['image_id'] - 1}.txt"] += " ".join(map(str, fields)) + "\n"
    return files


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("formats", [("xyxy", "xywh"), ("xywh", "xyxy"), ("xyxy", "cxcywh")])
def test_the_format_of_text_is_named(stops_then_gives, true_map, formats, large):
    truth = scene(2, 20, [0, 1], 1 if large else 3, large)
    found = detect(2, truth)
    sides = zip((truth["annotations"], found), formats, strict=True)
    files = [as_text(in_format(boxes, fmt), truth["images"]) for boxes, fmt in sides]
    assert stops_then_gives(*files)[1] == true_map(truth, found)


@pytest.mark.parametrize("first", [0, 1])
def test_coco_s_ids_against_a_truth_without_gaps(stops_then_gives, true_map, first):
    truth = scene(3, 40, list(range(first, 80 + first)), 4)
    found = detect(3, truth)
    assert stops_then_gives(truth, relabelled(found, lambda i: COCO_IDS[i - first])) == (
        "--detection-numbering coco91" + " --truth-first-class 1" * first,
        true_map(truth, found),
    )


def test_coco_s_80_against_some_of_its_classes(stops_then_gives, true_map):
    truth = scene(4, 20, [1, 3, 18, 44, 90], 4)
    found = detect(4, truth)
    assert stops_then_gives(truth, relabelled(found, COCO_IDS.index)) == (
        "--detection-numbering coco80",
        true_map(truth, found),
    )


def test_any_gaps_in_the_detections_alone(stops_then_gives, true_map):
    truth = scene(5, 20, [0, 1, 2], 4)
    found = detect(5, truth)
    assert stops_then_gives(truth, relabelled(found, [5, 100, 700].__getitem__)) == (
        "--detection-numbering gapped",
        true_map(truth, found),
    )


@pytest.mark.parametrize("side", ["truth", "detection"])
def test_numbers_from_1_under_a_names_file(stops_then_gives, true_map, tmp_path, side):
    truth = scene(6, 20, [0, 1, 2], 4)
    found = detect(6, truth)
    files = [
        as_text(relabelled(in_format(boxes, "xyxy"), (role == side).__add__), truth["images"])
        for role, boxes in (("truth", truth["annotations"]), ("detection", found))
    ]
    write(tmp_path / "names", "a\nb\nc\n")
    assert stops_then_gives(*files, "--names", "names") == (
        f"--{side}-first-class 1",
        true_map(truth, found),
    )


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda found: in_format(found, "xyxy"), "--detection-layout xyxy"),
        (lambda found: relabelled(found, COCO_IDS.index), "--detection-numbering contiguous"),
    ],
)
def test_the_real_coco_sample(shared_data, stops_then_gives, change, options):
    folder = shared_data / "evaluation" / "coco_val2014_fake100"
    truth, found = (json.loads((folder / name).read_text()) for name in ("gt.json", "dt.json"))
    assert stops_then_gives(truth, change(found)) == (options, 0.504581)


@pytest.mark.parametrize("order", [[1, 0], [2, 0, 3, 1], [7, 3, 0, 5, 1, 6, 2, 4]])
def test_classes_in_another_order(tmp_path, true_map, order):
    truth = scene(11, 30, sorted(order), 4)
    found = detect(11, truth)
    files = (
        write(tmp_path / "t.json", truth),
        write(tmp_path / "d.json", relabelled(found, order.index)),
    )
    with pytest.raises(ValueError, match=r"different orders.*--detection-names"):
        evaluate(*files)
    names = write(tmp_path / "names", "".join(f"thing{i}\n" for i in order))
    report = evaluate(files[0], Source(files[1], names=names))
    assert report.mAP == pytest.approx(true_map(truth, found))


def test_a_truth_with_other_splits(tmp_path):
    truth = scene(7, 60, [1, 2], 4)
    found = [box for box in detect(7, truth, recall=0.4) if box["image_id"] <= 30]
    files = write(tmp_path / "t.json", truth), write(tmp_path / "d.json", found)
    with pytest.raises(ValueError, match=r"30 of the 60 images .* --subset"):
        evaluate(*files)
    whole = evaluate(*files, subset="all")
    assert (whole.images, whole.images_without_detections) == (60, 30)
    assert evaluate(*files, as_given=True).mAP == whole.mAP
    stems = [image["file_name"][:-4] for image in truth["images"][:30]]
    listed = write(tmp_path / "cat_val.txt", "".join(f"{stem} -1\n" for stem in stems))
    reports = [evaluate(*files, subset=s) for s in ("detected", listed, stems, [*range(1, 31)])]
    assert {(r.images, r.images_without_detections, r.mAP > whole.mAP) for r in reports} == {
        (30, 0, True)
    }
    with pytest.raises(ValueError, match=r"val\.txt:2: the truth has no image 'x'"):
        evaluate(*files, subset=write(tmp_path / "val.txt", f"{stems[0]}\nx\n"))


def test_empty_files_and_dropped_scores_are_results(tmp_path):
    truth = write(tmp_path / "t", {f"{i}.txt": "cat 0 0 9 9" for i in range(30)})
    rows = ["cat 0.9 0 0 9 9", "cat 0.1 0 0 9 9", ""]
    found = write(tmp_path / "d", {f"{i}.txt": rows[i % 3] for i in range(30)})
    assert evaluate(truth, found, min_score=0.5).images_without_detections == 20


@pytest.mark.parametrize(
    ("mistake", "claim"),
    [("--detection-layout xyxy", "corners"), ("--detection-first-class 1", "one higher")],
)
def test_arrays_are_checked_too(mistake, claim):
    truth = scene(8, 20, [1, 2, 3], 4)
    sides = as_arrays(truth, MISTAKES[mistake](detect(8, truth), truth))
    checking, trusting = Evaluator(fmt="xywh"), Evaluator(fmt="xywh", as_given=True)
    checking.update(*sides)
    trusting.update(*sides)
    with pytest.raises(ValueError, match=f"{claim}.*as_given=True"):
        checking.compute()
    assert trusting.compute().mAP < 0.2


DETECTORS = {
    "good": {},
    "perfect": {"noise": 0, "recall": 1, "accuracy": 1, "clutter": 0},
    "loose": {"noise": 0.25},
    "too small and early": {"noise": 0.1, "bias": -0.15},
    "too large and late": {"noise": 0.1, "bias": 0.2},
    "shy": {"noise": 0.2, "recall": 0.2, "accuracy": 0.5, "clutter": 0},
    "random classes": {"accuracy": 0},
    "random": {"recall": 0, "clutter": 20},
    "silent": {"recall": 0, "clutter": 0},
}


@pytest.mark.parametrize("detector", DETECTORS)
@pytest.mark.parametrize(("images", "per_image"), [(1, 1), (2, 2), (5, 1), (12, 3), (60, 1)])
def test_right_input_never_stops(tmp_path, detector, images, per_image):
    for seed, classes in enumerate(([1], [0, 1], [1, 2, 4, 7], COCO_IDS)):
        large, fmt = seed % 2 == 0, FORMATS[seed % 3]
        truth = scene(seed, images, classes, per_image, large)
        found = detect(seed, truth, large=large, **DETECTORS[detector])
        report = evaluate(write(tmp_path / "t.json", truth), write(tmp_path / "d.json", found))
        evaluator = Evaluator(fmt=fmt)
        converted = truth | {"annotations": in_format(truth["annotations"], fmt)}
        evaluator.update(*as_arrays(converted, in_format(found, fmt)))
        assert evaluator.compute().mAP == pytest.approx(report.mAP, abs=1e-9)


def test_large_objects_in_photos_of_many_sizes_are_no_corners(true_map):
    truth = scene(10, 60, [1], 1, large=True)
    for box, image in zip(truth["annotations"], truth["images"], strict=True):
        scale = image["id"] / 6
        box["bbox"] = [scale * x for x in box["bbox"]]
        image |= {"width": 640 * scale, "height": 480 * scale}
    assert true_map(truth, detect(10, truth, clutter=0)) > 0.4


def test_a_detector_that_always_says_one_class_does_not_stop(true_map):
    truth = scene(9, 60, [1, 2, 3], 4)
    assert true_map(truth, relabelled(detect(9, truth), lambda i: 2)) < 0.2


@pytest.mark.parametrize("kept", [0.05, 0.1, 0.2, 0.3, 0.4, "14", "7 11", "6 8 14"])
def test_a_high_threshold_or_a_few_classes_are_no_split(shared_data, tmp_path, kept):
    folder = shared_data / "evaluation" / "padilla_voc100"
    truth = folder / "gts" / "coco_format_v2" / "instances_v2.json"
    results = json.loads((folder / "dets" / "coco_format" / "coco_dets.json").read_text())
    found = results["annotations"]
    if isinstance(kept, str):
        found = [box for box in found if str(box["category_id"]) in kept.split()]
    else:
        found = sorted(found, key=lambda box: -box["score"])[: int(kept * len(found))]
    ids = {box["image_id"] for box in found}
    images = [image for image in results["images"] if image["id"] in ids]
    file = write(tmp_path / "d.json", results | {"images": images, "annotations": found})
    assert evaluate(truth, file).images_without_detections > 30


def test_a_small_split_is_told_by_its_folder(tmp_path):
    row = "cat 0 0 9 9"
    found = write(tmp_path / "d", {f"{i}.txt": "cat 0.9 0 0 9 9" for i in range(40)})
    for name in ("test", "night"):
        write(tmp_path / name / "val", {f"{i}.txt": row for i in range(40)})
        write(tmp_path / name / name, {f"{i}.txt": row for i in range(40, 50)})
    with pytest.raises(ValueError, match=r"10 of the 50 images .* all of test/"):
        evaluate(tmp_path / "test", found)
    assert evaluate(tmp_path / "night", found, "voc").mAP == pytest.approx(0.8)


def test_results_for_more_splits_are_no_backgrounds(tmp_path):
    row = "0 0.5 0.5 0.2 0.2"
    truth = Source(write(tmp_path / "t", {f"{i}.txt": row for i in range(20)}), "yolo")

    def found(other_score):
        rows = {f"{i}.txt": f"{row} {0.9 if i < 20 else other_score}" for i in range(40)}
        return Source(write(tmp_path / str(other_score), rows), "yolo")

    assert evaluate(truth, found(0.3)).images == 40
    with pytest.raises(ValueError, match=r"20 of the 40 images have no labels.*--subset labelled"):
        evaluate(truth, sure := found(0.95))
    assert [evaluate(truth, sure, subset=s).mAP for s in ("labelled", "all")] == [1, 0.5]


def test_a_class_under_another_name(tmp_path):
    truth = write(tmp_path / "t", {f"{i}.txt": "cat 0 0 9 9\nsofa 20 0 29 9" for i in range(4)})

    def found(row):
        return write(tmp_path / row, {f"{i}.txt": f"cat 1 0 0 9 9\n{row}" for i in range(4)})

    with pytest.raises(ValueError, match="'couch' is the truth's 'sofa'"):
        evaluate(truth, couches := found("couch 1 20 0 29 9"))
    assert evaluate(truth, couches, as_given=True).mAP == 0.5
    assert evaluate(truth, found("couch 1 40 0 49 9")).mAP == 0.5


@pytest.mark.parametrize("side", [0, 1])
def test_arrays_in_two_units(side):
    boxes = np.array([[10.0, 10, 50, 50]])
    items = [
        {"boxes": boxes / (100 if i == side else 1), "labels": [0], "scores": [1]} for i in (0, 1)
    ]
    evaluator = Evaluator()
    evaluator.update(items[:1], items[1:])
    with pytest.raises(
        ValueError, match=f"the {('predictions', 'targets')[side]} look like fractions"
    ):
        evaluator.compute()


ORDERS = {
    "xywh": ("xywh", False),
    "yolo": ("cxcywh", True),
    "cxcywh --detection-relative": ("cxcywh", False),
}


@pytest.mark.parametrize(
    ("given", "fmt", "score_last"),
    [
        (g, f, last)
        for g in ORDERS
        for f in FORMATS
        for last in (False, True)
        if (f, last) != ORDERS[g]
    ],
)
def test_the_order_of_a_row_is_named(stops_then_gives, true_map, tmp_path, given, score_last, fmt):
    truth = scene(12, 12, [0, 1], 3)
    found = detect(12, truth)
    files = {f"{image['id'] - 1}.txt": "" for image in truth["images"]}
    for box in in_format(found, fmt):
        numbers = np.divide(box["bbox"], 1 if given == "xywh" else (640, 480) * 2)
        fields = [*numbers, box["score"]] if score_last else [box["score"], *numbers]
        files[f"{box['image_id'] - 1}.txt"] += " ".join(
            map(str, [box["category_id"], *fields, "\n"])
        )
    truths = as_text(in_format(truth["annotations"], "xyxy"), truth["images"])
    options = f"--image-size 640 480 --detection-layout {given}".split()
    assert stops_then_gives(truths, files, *options)[1] == true_map(truth, found)


def test_nms_finds_a_score_that_comes_last(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    best = "cat 10 10 50 50 0.9\n"
    write(tmp_path / "d.txt", f"{best}cat 12 10 50 50 0.5\n")
    command = "nms d.txt -o kept.txt --detection-layout xywh"
    assert main(command.split()) == 2
    assert "Pass --detection-layout xywh --detection-score-last" in capsys.readouterr().err
    assert main(f"{command} --detection-score-last".split()) == 0
    assert (tmp_path / "kept.txt").read_text() == best


@pytest.mark.parametrize(
    ("claim", "change"),
    [
        ("y before x", lambda x, y, w, h: [y, x, h, w]),
        ("stretched to 100 x", lambda x, y, w, h: [x / 6.4, y / 4.8, w / 6.4, h / 4.8]),
        ("padded to 320 x", lambda x, y, w, h: [x / 2, y / 2, w / 2, h / 2]),
        ("padded to 640 x", lambda x, y, w, h: [x, y + 80, w, h]),
    ],
)
def test_boxes_that_were_not_brought_back_to_the_image(true_map, claim, change):
    truth = scene(13, 20, [1, 2], 3)
    with pytest.raises(ValueError, match=f"{claim}.*Convert them"):
        true_map(truth, [box | {"bbox": change(*box["bbox"])} for box in detect(13, truth)])


def test_a_misplaced_score_among_much_clutter(tmp_path):
    truth = scene(14, 10, [0, 1], 2)
    found = in_format(detect(14, truth, clutter=200), "cxcywh")
    rows = [box | {"bbox": np.divide(box["bbox"], (640, 480) * 2)} for box in found]
    truths = as_text(in_format(truth["annotations"], "xyxy"), truth["images"])
    folders = write(tmp_path / "t", truths), write(tmp_path / "d", as_text(rows, truth["images"]))
    with pytest.raises(ValueError, match="--detection-layout cxcywh --detection-relative"):
        evaluate(folders[0], Source(folders[1], "yolo"), image_sizes=(640, 480))


def test_frames_from_0_and_from_1(tmp_path):
    def table(first):
        rows = (f"{first + i},car,0.9,{6 * i},0,40,40\n" for i in range(20))
        return write(tmp_path / f"{first}.csv", "frame,label,score,x,y,w,h\n" + "".join(rows))

    with pytest.raises(ValueError, match="image numbers are one lower"):
        evaluate(table(1), table(0))
