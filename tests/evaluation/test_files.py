import json
import os
import random

import pytest
from PIL import ExifTags, Image

from boxops.evaluation import Source, evaluate
from boxops_numpy.files import coco, side
from tests.evaluation.samples import HEIGHT, WIDTH, export, outcome, random_coco, voc_xml, write

BOM = "\ufeff"
TRUTH = {"a.txt": "traffic light 10 10 50 50\ncat 60 60 90 90\n"}
FOUND = {"a.txt": "traffic light 0.9 10 10 50 50\ncat 0.5 60 60 90 80\n"}
BOX = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}
DATASET = {
    "images": [{"id": 1, "file_name": "a.jpg"}],
    "categories": [{"id": 1, "name": "cat"}],
    "annotations": [BOX | {"id": 0}],
}
RESULT = BOX | {"score": 0.9}
YOLO = {"layout": "yolo"}

UPRIGHT_LAYOUTS = [layout for layout in side.LAYOUTS if layout not in side.ROTATED_LAYOUTS]


@pytest.fixture
def run(tmp_path_factory):
    """Writes both sides, each alone or paired with the options of its `Source`, and evaluates."""

    def source(path, contents):
        contents, options = contents if isinstance(contents, tuple) else (contents, {})
        folder = isinstance(contents, dict) and "annotations" not in contents
        return Source(write(path if folder else path.with_suffix(".json"), contents), **options)

    def write_and_evaluate(truth, found, protocol="coco", **options):
        folder = tmp_path_factory.mktemp("sides")
        sides = source(folder / "truth", truth), source(folder / "found", found)
        return evaluate(*sides, protocol, **options)

    return write_and_evaluate


@pytest.mark.parametrize("protocol", ["coco", "voc"])
@pytest.mark.parametrize("truth_layout", sorted({*UPRIGHT_LAYOUTS} - {"voc-results"}))
def test_any_two_formats_give_the_same_result(truth_layout, protocol, tmp_path):
    truth, results = random_coco(7, crowds=False)
    distinct = {(b["image_id"], b["category_id"], *b["bbox"]): b for b in truth["annotations"]}
    truth["annotations"] = list(distinct.values())  # YOLO's rules count a repeated row once
    for box in truth["annotations"][::5]:
        box["difficult"] = int(truth_layout != "yolo")
    clean = evaluate(
        write(tmp_path / "t.json", truth), write(tmp_path / "d.json", results), protocol
    )
    wanted = Source(
        export(tmp_path / "truth", truth_layout, truth, truth["annotations"]), truth_layout
    )
    for layout in UPRIGHT_LAYOUTS:
        found = Source(export(tmp_path / layout, layout, truth, results), layout)
        report = evaluate(wanted, found, protocol, image_sizes=(WIDTH, HEIGHT))
        assert report.per_class == clean.per_class
        assert report.mAP == pytest.approx(clean.mAP, abs=1e-12)
        assert report.stats == pytest.approx(clean.stats, abs=1e-12)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: BOM + text.replace("\n", "\r\n"),
        lambda text: "\n \n" + text.replace("\n", " \n\n").rstrip(),
        lambda text: text.replace(" ", "\t").replace("c\tl", "c l"),
        lambda text: text.replace(" ", ", ").replace("c, l", "c l") + ",,,,\n",
        lambda text: text.replace(" ", ";").replace("traffic;light", '"traffic light"'),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: text.replace(" 10", " 1.0e+01").replace("\n", "\r"),
    ],
)
def test_text_as_people_save_it(run, resave):
    truth, found = (
        {"a.TXT": resave(files["a.txt"]), "._a.txt": b"\xff"} for files in (TRUTH, FOUND)
    )
    assert run(truth, found).to_dict() == run(TRUTH, FOUND).to_dict()


@pytest.mark.parametrize(("flag", "misses"), [("difficult", 0), ("1", 0), ("0", 1), ("", 1)])
def test_the_difficult_column(run, flag, misses):
    report = run({"a.txt": f"Boeing 737 0 0 9 9 {flag}"}, {"a.txt": ""}, "voc")
    assert report.per_class["Boeing 737"]["fn"] == misses


def test_an_image_without_a_detection_file_has_misses(run):
    assert run(TRUTH | {"b.txt": "cat 0 0 9 9"}, FOUND).per_class["cat"]["fn"] == 1


def test_xml_takes_the_object_s_own_box(run):
    part = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin></bndbox></part>"
    box = "<bndbox><xmax>50</xmax><ymax> 50.0 </ymax><xmin>10</xmin><ymin>10</ymin></bndbox>"
    xml = f"{BOM}<annotation><object>{part}<name>cat</name>{box}</object></annotation>"
    assert run({"a.XML": xml}, {"a.txt": "cat 1 10 10 50 50"}).mAP == 1


@pytest.mark.parametrize(
    ("truth", "found"),
    [
        (DATASET, [RESULT]),
        (BOM + json.dumps(DATASET), BOM + json.dumps([RESULT], indent=2)),
        (DATASET, [RESULT | {"image_id": "1", "category_id": 1.0, "score": "0.9"}]),
        (DATASET, [RESULT | {"image_id": "a", "category_id": "cat"}]),
        ({"annotations": [BOX | {"image_id": "x", "area": None}]}, [RESULT | {"image_id": "x"}]),
        ({"000001.txt": "1 10 10 50 50"}, [RESULT]),
        (
            DATASET | {"images": [{"id": 1, "file_name": "C:\\photos\\a.b.JPG"}]},
            {"a.b.txt": "1.0 1 10 10 50 50"},
        ),
    ],
)
def test_json_as_people_write_it(run, truth, found):
    assert run(truth, found).mAP == 1


def test_no_results_miss_everything(run):
    report = run(DATASET, [])
    assert outcome(report, "cat") == (0, 0, 0, 1)
    assert report.notes == ["there are no detections"]
    assert run(DATASET, [RESULT], min_score=25).notes == ["no detection has a score of 25 or more"]


def test_repeated_names_stay_apart_when_ids_join(run):
    truth = DATASET | {
        "images": [{"id": i, "file_name": f"video{i}/0001.jpg"} for i in (1, 2)],
        "categories": [{"id": i, "name": "cat"} for i in (0, 1)],
    }
    report = run(truth, [RESULT])
    assert (report.images, list(report.per_class)) == (2, ["cat (0)", "cat (1)"])
    assert run(truth, truth | {"annotations": [RESULT]}).mAP == 1


def test_odd_but_certain_input_gets_notes(run):
    found = [RESULT, RESULT | {"category_id": 0}, RESULT | {"bbox": [5, 5, -1, 5]}]
    lacking, negative = run(DATASET, found).notes
    assert "the truth lacks: 0" in lacking and "$[2]: a box with a negative width" in negative


@pytest.mark.parametrize("protocol", ["coco", "voc"])
def test_a_few_inverted_detections_are_false_positives(run, protocol):
    report = run(TRUTH, {"a.txt": FOUND["a.txt"] + "cat 0.99 60 90 90 60"}, protocol)
    assert report.per_class["cat"]["fp"] == 1 and "a.txt:3" in report.notes[0]


def test_two_single_files_are_one_image(tmp_path):
    truth = write(tmp_path / "truth.txt", TRUTH["a.txt"])
    assert evaluate(truth, write(tmp_path / "found.txt", FOUND["a.txt"]), "voc").mAP == 1


def test_digits_in_xml_are_names(run):
    found = {"a.txt": "0 1 10 10 50 50", "classes.txt": "1\n0"}
    truth = {"a.xml": voc_xml(("1", 10, 10, 50, 50, ""))}
    assert run(truth, found).mAP == run(truth | {"classes.txt": "1\n0"}, found).mAP == 1
    assert run(truth | {"classes.txt": "dog\ncat"}, {"a.txt": "cat 1 10 10 50 50"}).mAP == 1


def test_ultralytics_results(run):
    """Their image ids are file stems, and their classes count from 1."""
    found = [RESULT | {"file_name": "1.jpg"}]
    frames = [{"id": i + 1, "file_name": f"{i}.jpg"} for i in range(2)]
    assert run(DATASET | {"images": frames, "annotations": [BOX | {"image_id": 2}]}, found).mAP == 1
    labels = {"1.txt": "0 .3 .3 .4 .4"}, YOLO
    with pytest.raises(ValueError, match="--detection-first-class"):
        run(labels, found, image_sizes=(100, 100))
    assert run(labels, (found, {"first_class": 1}), image_sizes=(100, 100)).mAP == 1


@pytest.mark.parametrize("protocol", ["coco", "voc"])
def test_an_image_without_detections_needs_no_size(run, protocol):
    truth = dict.fromkeys(("a.txt", "b.txt"), "1 .3 .3 .4 .4"), YOLO
    image = {"id": 1, "file_name": "a.jpg", "width": 100, "height": 100}
    found = {"images": [image], "annotations": [RESULT]}
    report = run(truth, found, protocol)
    assert report.per_class == run(truth, found, protocol, image_sizes=(100, 100)).per_class
    assert report.per_class["1"]["tp"] == 1
    assert protocol == "voc" or (report.stats["APs"] is None and "sizes" in report.notes[0])


@pytest.mark.parametrize("extra", [{}, {"parts": [{}, {}]}, {"note": "},{"}])
def test_a_list_is_the_same_in_pieces(run, monkeypatch, extra):
    truth, results = random_coco(0)
    for boxes in (results, truth["annotations"]):
        boxes[20:] = [box | extra for box in boxes[20:]]
    whole = run(truth, results).to_dict()
    monkeypatch.setattr(coco, "_PIECE_BYTES", 300)
    assert run(truth, results).to_dict() == whole
    with pytest.raises(ValueError, match=r"\$\[70\]\.bbox"):
        run(truth, [*results[:70], RESULT | {"bbox": [1]}])


def test_yolo_backgrounds_sizes_and_names(run, tmp_path):
    names = write(tmp_path / "data.yaml", "path: x\nnames:\n  0: no\n  1: cat\n")
    truth = {"a.txt": "0 0.5 0.5 0.5 0.2"}, YOLO | {"names": names}
    found = {"a.txt": "0 0.5 0.5 0.5 0.2 0.9", "b.txt": "0 0.5 0.5 0.5 0.2 0.1"}, YOLO
    report = run(truth, found)
    assert outcome(report, "no") == (1, 1, 1, 0)
    assert report.stats["APs"] is None and "sizes" in report.notes[0]

    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # on its side: 200 wide, 100 high
    Image.new("L", (100, 200)).save(tmp_path / "a.JPG", exif=exif)
    assert run(truth, {"a.txt": "no 1 50 40 150 60"}, image_sizes=tmp_path).stats["APm"] == 1
    with pytest.raises(ValueError, match="the truth has no image 'b'"):
        run(truth, found, image_sizes=tmp_path)
    with pytest.raises(ValueError, match="the size of the image 'a' is unknown"):
        run(truth, found, "voc")


@pytest.mark.parametrize(
    ("truth", "found", "message"),
    [
        ({"a.txt": "\ncat 1 2 3"}, FOUND, "truth/a.txt:2: expected `label x1 y1 x2 y2"),
        (TRUTH, {"a.txt": "cat 1 2 3 4"}, "a.txt:1: expected `label score x1 y1 x2 y2`"),
        (TRUTH, {"a.txt": "cat 1 2 3 4 nan"}, "a.txt:1: a coordinate is not finite"),
        (TRUTH, {"a.txt": "cat inf 1 2 3 4"}, "a.txt:1: the score is not finite"),
        (TRUTH, {"a.txt": "cat 0,9 1,5 2 3 4"}, "Write decimals with a point"),
        (TRUTH, {"a.txt": "cat 1 50 50 10 10"}, "a.txt:1: the box has a negative width"),
        (TRUTH, {"b.txt": "cat 1 1 2 3 4"}, "b.txt:1: the truth has no image 'b'"),
        (TRUTH, {"a.txt": "cat 1 .1 .2 .3 .4"}, "a.txt:1: all coordinates look like fractions"),
        (TRUTH, ({"a.txt": "0 1 2 3 4 1"}, YOLO), "a.txt:1: expected fractions"),
        (TRUTH, ({"a.txt": "cat .5 .5 .1 .1 1"}, YOLO), "size of the image 'a' is unknown"),
        (
            TRUTH,
            {"a.txt": "cat 1 1 2 3 4\nTraffic_Light 1 1 2 3 4"},
            "a.txt:2: the truth has no class",
        ),
        (TRUTH, {"a.txt": "7 1 1 2 3 4"}, "no label in common"),
        (TRUTH, {"a.txt": "7 1 1 2 3 4", "classes.txt": "x"}, "a.txt:1: the class 7 is not in"),
        (TRUTH, {"a.txt": "cat".encode("utf-16")}, "a.txt:1: not UTF-8"),
        (TRUTH, {"a.txt": "", "a.csv": ""}, "more than one file is for the image 'a'"),
        (TRUTH, {"a.txt": "", "b.xml": ""}, "both text and XML"),
        (TRUTH, {}, "no .txt, .xml or .json files"),
        ({"a.txt": "cat 1 2 3 4\ncat 1 2 3 4 5"}, FOUND, "a.txt:2: this is either the class"),
        ({"a.txt": "cat, 1, 2, 3, 4, 5"}, FOUND, "a number too many"),
        (({"a.txt": "0 .5 .5 .1 .1"}, YOLO), ({"b.txt": "0 .5 .5 .1 .1 1"}, YOLO), "no image 'b'"),
        (({"a.txt": "0 .5 .5 .2 .2 .5 .5 2 .4 .4 2"}, YOLO), FOUND, "keypoints"),
        (FOUND, TRUTH, "swapped?"),
        ([RESULT], DATASET, "swapped?"),
        (DATASET | {"annotations": [RESULT]}, DATASET, "swapped?"),
        (TRUTH, {"a.xml": voc_xml(("cat", 1, 2, 3, 4, ""))}, "a.xml:2: the object has no <score>"),
        ({"a.xml": voc_xml(("cat", 1, 2, "x", 4, ""))}, FOUND, "a.xml:2: <xmax> must be a number"),
        ({"a.xml": "<annotation>\n<object>"}, FOUND, "a.xml:2: unreadable XML"),
        ({"a.xml": "<annotations/>"}, FOUND, "expected VOC's <annotation>"),
        ({"a.xml": "<a>" * 101}, FOUND, "limit of 100 levels"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY b "c">]><a/>'}, FOUND, "entity declarations"),
        (DATASET, '[\n{"score": nan}]', "found.json:2: JSON is malformed"),
        (DATASET, [RESULT, RESULT | {"score": "nan"}], "$[1]: the score is not finite"),
        (DATASET, [RESULT, RESULT | {"image_id": 2}], "$[1]: the truth has no image 2"),
        (DATASET, '[{"x":' + "[" * 100_000, "nested deeper than the limit"),
        (DATASET | {"annotations": [BOX | {"category_id": 2}]}, [], "`categories` has no id 2"),
        (
            DATASET | {"images": [{"id": 1}, {"id": 1, "width": 5}]},
            [],
            "the id 1 is already in use",
        ),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_what_is_wrong_stops_with_its_place_and_cause(run, truth, found, message):
    with pytest.raises(ValueError) as error:
        run(truth, found)
    assert message in str(error.value).replace(os.sep, "/")


@pytest.mark.parametrize(
    ("name", "limit"), [("a.json", side.MAX_JSON_BYTES), ("a.txt", side.MAX_FILE_BYTES)]
)
def test_a_file_past_the_limit_is_not_read(tmp_path, name, limit):
    with open(tmp_path / name, "wb") as file:
        file.truncate(limit + 1)
    with pytest.raises(ValueError, match="over the limit"):
        evaluate(tmp_path / name, tmp_path / name)


SPLICES = [
    *b'nan -1 1e999 1e308 0 0.5 null true [] {} " , ; < > &x; *a \\ud800'.split(),
    *(b"", b" ", b": ", b"\n", b"\r", b"\x00", b"\xff", b"9" * 400, "²".encode(), BOM.encode()),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", ["xyxy", "yolo", "voc", "coco"])
def test_mutated_files_give_a_result_or_a_one_line_error(layout, tmp_path):
    truth, results = random_coco(4, images=2)
    names = write(tmp_path / "names.yaml", "names: [a, b, c, d]") if layout == "yolo" else None
    sides = [
        Source(export(tmp_path / name, layout, truth, boxes), layout, names=names)
        for name, boxes in (("truth", truth["annotations"][:3]), ("found", results[:3]))
    ]
    files = sorted(file for file in tmp_path.rglob("*.*") if file.stat().st_size)
    rng, outcomes = random.Random(0), set()
    for _ in range(300):
        file = rng.choice(files)
        clean = file.read_bytes()
        start = rng.randrange(len(clean))
        file.write_bytes(
            clean[:start] + rng.choice(SPLICES) + clean[start + rng.choice([0, 1, 3, 9]) :]
        )
        try:
            json.dumps(evaluate(*sides).to_dict(), allow_nan=False)
            outcomes.add("result")
        except ValueError as error:
            assert type(error) is ValueError and str(error).startswith(str(tmp_path)), (
                file.read_bytes()
            )
            assert len(str(error).splitlines()) == 1
            outcomes.add("error")
        file.write_bytes(clean)
    assert outcomes == {"result", "error"}
