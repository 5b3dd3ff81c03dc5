"""Rotated boxes, from arrays and from files, against a small scorer on Shapely."""

from pathlib import Path

import numpy as np
import pytest
import shapely
import torch

import boxops
from boxops.evaluation import Evaluator, Source, draw_matches, draw_nms, evaluate
from boxops_numpy.cli import main
from tests import generators as make
from tests.evaluation.samples import voc_xml, write

NAMES, SIZE = ["plane", "small vehicle"], (700, 400)
DIAMOND, SQUARE = "50 10 90 50 50 90 10 50", "10 10 90 10 90 90 10 90"
OBB = "0 .5 .1 .9 .5 .5 .9 .1 .5"


def scene(seed, count):
    """One image's prediction and target, in cxcywhr."""
    rng = make.seeded(seed)
    truths = rng.uniform((80, 80, 10, 10, -180), (600, 320, 160, 70, 180), (count, 5))
    labels, aims = rng.integers(2, size=count), rng.integers(count, size=3 * count)
    boxes = truths[aims] + rng.normal(0, (1, 1, 2, 1, 6), (len(aims), 5))
    return (
        {"boxes": boxes, "labels": labels[aims], "scores": rng.random(len(aims))},
        {"boxes": truths, "labels": labels, "difficult": rng.random(count) < 0.2},
    )


SCENES = [scene(seed, count) for seed, count in enumerate((1, 7, 56))]  # the last needs a tree


def corners(item):
    return make.in_rotated_format(item["boxes"], "xyxyxyxy").numpy()


def shapely_ious(prediction, target):
    a, b = (shapely.polygons(corners(item).reshape(-1, 4, 2)) for item in (prediction, target))
    return shapely.area(shapely.intersection(a[:, None], b)) / shapely.area(
        shapely.union(a[:, None], b)
    )


IOUS = [shapely_ious(*pair) for pair in SCENES]


def textbook_ap(protocol, label, threshold, heed_difficult):
    outcomes, wanted = [], 0
    for (prediction, target), ious in zip(SCENES, IOUS, strict=True):
        ious = ious * (target["labels"] == label)
        ignored = target["difficult"] & (protocol != "coco" and heed_difficult)
        wanted += np.sum((target["labels"] == label) & ~ignored)
        taken = np.zeros_like(ignored)
        for i in np.argsort(-prediction["scores"]):
            if prediction["labels"][i] != label:
                continue
            own = ious[i] * ~taken if protocol == "coco" else ious[i]
            best = own.argmax()
            reached = own[best] >= threshold
            if not (reached and ignored[best]):
                outcomes.append((-prediction["scores"][i], reached and not taken[best]))
                taken[best] |= reached
    hits = np.cumsum([hit for _, hit in sorted(outcomes)])
    precision, recall = hits / np.arange(1, len(hits) + 1), hits / wanted
    points = {"coco": np.linspace(0, 1, 101), "voc07": np.arange(11) / 10}
    points["voc"] = np.arange(1, wanted + 1) / wanted
    return np.mean([precision[recall >= point].max(initial=0) for point in points[protocol]])


def textbook_map(protocol, heed_difficult=True):
    thresholds = np.linspace(0.5, 0.95, 10) if protocol == "coco" else [0.5]
    aps = [textbook_ap(protocol, c, t, heed_difficult) for c in (0, 1) for t in thresholds]
    return pytest.approx(np.mean(aps), abs=1e-12)


def computed(pairs, *arguments, **options):
    evaluator = Evaluator(*arguments, **options)
    evaluator.update(*map(list, zip(*pairs, strict=True)))
    return evaluator.compute()


def in_format(fmt):
    return [
        [item | {"boxes": make.in_rotated_format(item["boxes"], fmt)} for item in pair]
        for pair in SCENES
    ]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """The scenes in both layouts."""

    def line(*fields):
        return " ".join(map(str, fields)) + "\n"

    monkeypatch.chdir(tmp_path)
    results = dict.fromkeys(NAMES, "")
    for image, (found, truth) in enumerate(SCENES):
        dota, labels, predicted = "imagesource:GoogleEarth\ngsd:null\n", "", ""
        for box, label, hard in zip(
            corners(truth), truth["labels"], truth["difficult"], strict=True
        ):
            dota += line(*box, NAMES[label], 2 * hard)
            labels += line(label, *box / (SIZE * 4))
        for box, label, score in zip(corners(found), found["labels"], found["scores"], strict=True):
            results[NAMES[label]] += line(f"P{image}", score, *box)
            predicted += line(label, *box / (SIZE * 4), score)
        for folder, contents in ("dota", dota), ("labels", labels), ("predicted", predicted):
            write(tmp_path / folder / f"P{image}.txt", contents)
    for name, contents in results.items():
        write(tmp_path / f"results/Task1_{name}.txt", contents)
    write(tmp_path / "names.txt", "\n".join(NAMES))


all_protocols = pytest.mark.parametrize("protocol", ["coco", "voc", "voc07"])


@all_protocols
@pytest.mark.parametrize("fmt", make.ROTATED)
def test_arrays(protocol, fmt):
    report = computed(in_format(fmt), protocol, fmt=fmt)
    assert 0.1 < report.mAP < 0.9 and report.mAP == textbook_map(protocol)


@all_protocols
def test_files(files, run, protocol):
    sized = "--names names.txt --image-size 700 400"
    for sides, has_difficult in (
        ("dota results --truth-layout dota", True),
        (f"dota predicted --truth-layout dota --detection-layout yolo-obb {sized}", True),
        (f"labels results --truth-layout yolo-obb {sized}", False),
        ("labels predicted --truth-layout yolo-obb --detection-layout yolo-obb", False),
    ):
        report = run(f"eval {sides} --protocol {protocol}")
        assert report["mAP"] == textbook_map(protocol, has_difficult), sides


def test_a_data_yaml(files, run):
    for image in range(len(SCENES)):
        write(Path(f"images/P{image}.jpg"), "")
    write(Path("data.yaml"), f"val: images\nnames: {NAMES}")
    report = run("eval data.yaml predicted --truth-layout yolo-obb --image-size 700 400")
    assert report["mAP"] == textbook_map("coco")


def test_sizes_go_by_the_polygon_and_corners_may_come_in_any_order():
    diamond = np.array([[20, 0], [40, 20], [20, 40], [0, 20]])  # its bounds are medium-sized
    for order in ([3, 2, 1, 0], [0, 1, 3, 2], [0, 2, 1, 3]):
        item = {"boxes": diamond[order].reshape(1, 8), "labels": [0], "scores": [1.0]}
        stats = computed([(item | {"boxes": diamond.reshape(1, 8)}, item)], fmt="xyxyxyxy").stats
        assert (stats["APs"], stats["APm"]) == (1, None)


def test_the_diagnosis_uses_the_polygons():
    found = computed(SCENES[:1], fmt="cxcywhr", diagnose=True).diagnosis
    assert found["mean_iou"] == pytest.approx(IOUS[0].max() / 3)


def test_arrays_that_are_misread():
    with pytest.raises(ValueError, match=r"shape \[N, 4\], got \[3, 5\]. Check the .* fmt"):
        computed(SCENES)
    with pytest.raises(ValueError, match=r"shape \[N, 8\], got \[3, 5\]"):
        computed(SCENES, fmt="xyxyxyxy")
    scale = [1, 1, 1, 1, np.pi / 360]
    radians = [[item | {"boxes": item["boxes"] * scale} for item in pair] for pair in SCENES]
    with pytest.raises(ValueError, match="radians"):
        computed(radians, fmt="cxcywhr")
    assert "radians" in computed(radians, fmt="cxcywhr", as_given=True).notes[0]
    assert (
        computed([({"boxes": [], "labels": [], "scores": []}, SCENES[0][1])], fmt="xywhr").mAP == 0
    )


@pytest.mark.parametrize(
    "layout", [None, "xyxy", "xywh", "cxcywh", "yolo", "voc-results", "dota", "yolo-obb"]
)
def test_no_other_layout_gives_a_score(files, layout, capsys):
    Path("results").rename("named")
    for file in Path("named").iterdir():
        file.rename(file.with_name(file.name.removeprefix("Task1_")))
    for truth, found, right in ("dota", "named", "dota"), ("labels", "predicted", "yolo-obb"):
        if layout == right:
            continue
        for layouts in (layout, right), (right, layout), (layout, layout):
            with pytest.raises(ValueError, match="layout"):
                evaluate(Source(truth, layouts[0]), Source(found, layouts[1]), image_sizes=SIZE)
        assert (
            main(["nms", found, "-o", "out", *["--detection-layout", layout] * bool(layout)]) == 2
        )
        assert "layout" in capsys.readouterr().err


def small(tmp_path, truth, found, layouts, suffix=".txt", **options):
    sides = zip(("truth", "found"), (truth, found), layouts, strict=True)
    sources = [
        Source(write(tmp_path / name / f"a{suffix}", rows).parent, layout)
        for name, rows, layout in sides
    ]
    return evaluate(*sources, image_sizes=(100, 100), iou_thresholds=0.6, **options)


@pytest.mark.parametrize(
    "truth, found, layouts, words, as_given",
    [
        (
            OBB,
            f"{OBB} .9",
            ("yolo", "yolo"),
            "truth-layout yolo-obb --detection-layout yolo-obb",
            1,
        ),
        (f"{DIAMOND} a", "a .9 10 10 90 90", ("dota", None), "truths are rotated", 0),
        ("0 10 10 90 90", f"{OBB} .9", (None, "yolo-obb"), "detections are rotated", 0),
        ("label,x,y,w,h,angle\na,1,1,9,9,30", "a .9 1 1 10 10", (None, None), "'angle'", 1),
    ],
)
def test_rotation_is_dropped_only_on_request(tmp_path, truth, found, layouts, words, as_given):
    with pytest.raises(ValueError, match=f"{words}.*--as-given"):
        small(tmp_path, truth, found, layouts)
    report = small(tmp_path, truth, found, layouts, as_given=True)
    assert report.mAP == as_given and "rotated" in report.notes[0]


def test_json_with_rotated_boxes_beside_the_upright(tmp_path):
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9], "rbox": [5, 5, 9, 9, 1]}
    with pytest.raises(ValueError, match="`rbox` suggests rotated"):
        small(tmp_path, {"annotations": [box]}, [box | {"score": 1}], ("coco",) * 2, ".json")


def test_what_is_not_ambiguous_is_scored(tmp_path):
    assert small(tmp_path, f"{SQUARE} a", "a .9 10 10 90 90", ("dota", None)).mAP == 1
    assert small(tmp_path, f"{DIAMOND} a", "", ("dota", None)).mAP == 0
    assert small(tmp_path, f"{OBB}\n{OBB}", f"{OBB} .9", ("yolo-obb", "yolo-obb")).mAP == 1
    outline = small(tmp_path, OBB, "0 .5 .5 .8 .8 .9", ("yolo", "yolo"))
    assert outline.mAP == 1 and "yolo-obb" in outline.notes[0]


@pytest.mark.parametrize(
    "row, words",
    [
        (f"{DIAMOND}", "expected `x1 y1"),
        (f"{DIAMOND} 7 plane 0", "expected `x1 y1"),
        (f"{DIAMOND.replace('50 10', '50,5 10,5')} plane 0", "decimals with a point"),
        (f"{DIAMOND.replace('90 10', '90 nan')} plane", "not finite"),
        ("plane 10 10 90 90", "upright"),
    ],
)
@pytest.mark.parametrize("above", ["gsd:1\n\n", "imagesource:GF\r\ngsd:1\r\n"])
def test_a_bad_row_is_named(tmp_path, above, row, words):
    with pytest.raises(ValueError, match=f"a.txt:3: .*{words}"):
        small(tmp_path, above + row, f"{OBB} .9", ("dota", "yolo-obb"))


@pytest.mark.parametrize("metric", ["iou", "probiou"])
def test_nms_keeps_whole_lines_in_both_layouts(files, run, metric):
    expected = set()
    for found, _ in SCENES:
        boxes, labels, scores = map(torch.tensor, found.values())
        kept = boxops.batched_nms(boxes, scores, labels, 0.7, fmt="cxcywhr", metric=metric)
        expected |= {str(score) for score in scores[kept].tolist()}
    for folder, layout, score_at in ("results", "dota", 1), ("predicted", "yolo-obb", -1):
        run(f"nms {folder} --detection-layout {layout} --iou 0.7 --metric {metric} -o {layout}.out")
        before, after = (
            {line for file in Path(name).iterdir() for line in file.read_text().splitlines()}
            for name in (folder, f"{layout}.out")
        )
        assert after < before and {line.split()[score_at] for line in after} == expected


def test_tune_gives_what_nms_and_eval_give(files, run, capsys):
    best = run("tune dota results --truth-layout dota --thresholds 0.3")["best"]
    run("nms results --iou 0.3 -o kept")
    assert best["mAP"] == run("eval dota kept --truth-layout dota")["mAP"]
    for option in ("--merge mean", "--soft linear", "--metric diou"):
        assert main(["nms", "results", "-o", "out", *option.split()]) == 2
        assert "rotated boxes" in capsys.readouterr().err


@pytest.mark.slow
def test_drawing(files, run):
    drawn = run("draw results --truth dota --truth-layout dota --image P1 -o a.png")
    assert drawn["TP"] + drawn["FN"] == 7 and drawn["TP"] + drawn["FP"] == 21
    drawn = run(
        "draw predicted --detection-layout yolo-obb --image P1 --image-size 700 400 -o b.png"
    )
    assert drawn["kept"] + drawn["suppressed"] == 21

    found, truth = SCENES[0]
    for figure in (
        draw_nms(found["boxes"], [0], fmt="cxcywhr"),
        draw_matches(found, truth, fmt="cxcywhr"),
    ):
        outlines = [
            p.vertices[:4].ravel() for c in figure.axes[0].collections for p in c.get_paths()
        ]
        assert all(np.isclose(outlines, box).all(1).any() for box in corners(found))


@pytest.mark.parametrize(
    ("change", "claim"),
    [(np.negative, "turn the other way"), (lambda a: np.radians(a % 360), "radians")],
)
def test_angles_of_another_convention_on_one_side(change, claim):
    prediction, target = SCENES[-1]
    boxes = np.column_stack((prediction["boxes"][:, :4], change(prediction["boxes"][:, 4])))
    evaluator = Evaluator(fmt="cxcywhr")
    evaluator.update([prediction | {"boxes": boxes}], [target])
    with pytest.raises(ValueError, match=claim):
        evaluator.compute()


@pytest.mark.parametrize(
    ("layout", "row", "cause"),
    [
        ("dota", "a 50 10 90 30 70 70 30 50 0.9", "--detection-score-last"),
        ("dota", "a 0.9 50 90 70 30 10 30 70 50", "x1 x2 x3 x4"),
        ("yolo-obb", "0 0.95 .5 .1 .9 .3 .7 .7 .3 .5", "before the corners"),
    ],
)
def test_numbers_in_another_order(tmp_path, capsys, layout, row, cause):
    file, kept = write(tmp_path / "ship.txt", f"{row}\n" * 3), tmp_path / "kept.txt"
    command = ["nms", str(file), "-o", str(kept), "--detection-layout", layout]
    assert main(command) == 2
    assert cause in capsys.readouterr().err
    if cause.startswith("--"):
        assert main([*command, cause]) == 0
        assert kept.read_text() == f"{row}\n"


def test_scores_are_no_difficult_flags(tmp_path):
    truth = Source(write(tmp_path / "a.txt", f"{DIAMOND} ship 0.9\n" * 3), "dota")
    with pytest.raises(ValueError, match="swapped"):
        evaluate(truth, write(tmp_path / "Task1_ship.txt", f"a 0.9 {DIAMOND}"))


@pytest.mark.parametrize("kind", ["json", "xml"])
def test_cvat_s_angle_is_not_dropped(tmp_path, kind):
    def truth(angle):
        box = {"image_id": 1, "category_id": 0, "bbox": [0, 0, 9, 9]}
        extra = f"<attribute><name>rotation</name><value>{angle}</value></attribute>"
        contents = {
            "json": {"annotations": [box | {"attributes": {"occluded": False, "rotation": angle}}]},
            "xml": voc_xml(("0", 0, 0, 9, 9, f"<attributes>{extra}</attributes>")),
        }
        return write(tmp_path / f"1.{kind}", contents[kind])

    found = write(tmp_path / "1.txt", "0 0.9 0 0 9 9")
    assert evaluate(truth(0.0), found).mAP == 1
    with pytest.raises(ValueError, match="`rotation` suggests rotated boxes"):
        evaluate(truth(30.5), found)
