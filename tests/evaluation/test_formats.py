"""Tables, YOLO data sets, VOC results, folders within folders, and other tools' files."""

import json

import pytest
from PIL import Image

from boxops_numpy.cli import main
from boxops_numpy.evaluation import Source, evaluate
from tests.evaluation.samples import voc_xml, write

TRUTH = {"a.txt": "traffic light 10 20 50 80\n", "b.txt": "cat 60 60 90 70\n"}
FOUND = {"a.txt": "traffic light 0.9 10 20 50 80\n", "b.txt": "cat 0.5 60 60 90 70\n"}
ROW = "0 0.5 0.5 0.4 0.4"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "truth", TRUTH)
    write(tmp_path / "found", FOUND)


TABLES = [
    "image,label,score,x1,y1,x2,y2\na,traffic light,.9,10,20,50,80\nb,cat,.5,60,60,90,70",
    "\ufeffResults\n\nYMax;XMax;YMin;XMin;Conf;Class Name;File_Name\r\n"
    "80;50;20;10;0,9;traffic light;C:\\x\\A.JPG\r\n;;;;;;\r\n70;90;60;60;0,5;cat;b.png\r\n",
    "picture\tcategory\tx\ty\tw\th\tconfidence\n/x/a.jpg\ttraffic light\t10\t20\t40\t60\t.9\n"
    "/x/b.jpg\tcat\t60\t60\t30\t10\t.5\n",
    ",filename,width,height,class,x_center,y_center,bbox_width,bbox_height,score,note\n"
    '0,a.jpg,99,99,"traffic light",30,50,40,60,.9,"one,\ntwo"\n1,b.jpg,99,99,cat,75,65,30,10,.5,\n',
    "img,xmin,ymin,xmax,ymax,confidence,class,name\n"
    "a,10,20,50,80,.9,9,traffic light\nb,60,60,90,70,.5,15,cat\nc,,,,,,,\n",
    '# name label score x0 y0 x1 y1\na.jpg "traffic light" .9 10 20 50 80\n'
    "b.jpg cat .5 60 60 90 70",
]


@pytest.mark.parametrize("table", TABLES)
def test_one_table_for_all_images(tmp_path, table):
    file = write(tmp_path / "all.csv", table)
    assert evaluate("truth", file).to_dict() == evaluate("truth", "found").to_dict()
    assert evaluate(file, "found").mAP == 1
    assert main(["nms", "all.csv", "-o", "kept.csv"]) == 0
    assert (tmp_path / "kept.csv").read_bytes() == table.removeprefix("\ufeff").encode()


def test_nms_rewrites_a_table(tmp_path):
    header, best = "id;image;label;score;x1;y1;x2;y2\r\n", "1;a;cat;0,9;0;0;10;10\r\n"
    other = "3;b;cat;0,5;0;0;10;10\r\n"
    write(tmp_path / "all.csv", f"{header}{best}2;a;cat;0,5;0;0;10;7,5\r\n{other}")
    assert main(["nms", "all.csv", "-o", "hard.csv"]) == 0
    assert (tmp_path / "hard.csv").read_bytes().decode() == header + best + other
    assert main(["nms", "all.csv", "-o", "soft.csv", "--soft", "linear"]) == 0
    assert "2;a;cat;0,125;0;0;10;7,5" in (tmp_path / "soft.csv").read_text()


def test_a_header_in_each_image_s_file_tells_the_order(tmp_path):
    files = {
        "a.csv": "left,top,width,height,label,score\n10,20,40,60,traffic light,0.9",
        "b.txt": "class conf xmin ymin xmax ymax\ncat 0.5 60 60 90 70",
    }
    assert evaluate("truth", write(tmp_path / "headed", files)).mAP == 1


def test_a_table_need_not_list_its_backgrounds(tmp_path):
    report = evaluate(write(tmp_path / "t.csv", "file,label,x,y,w,h\nb,cat,60,60,30,10"), "found")
    assert (report.images, report.mAP, report.per_class["traffic light"]["fp"]) == (2, 1, 1)


def test_a_table_s_flags_sizes_and_ids(tmp_path):
    truth = "image_id,width,height,class,xmin,ymin,xmax,ymax,difficult\n7,100,50,0,30,15,70,35,0\n"
    file = write(tmp_path / "t.csv", truth + "7,100,50,0,0,0,9,9,True\n")
    found = Source(write(tmp_path / "yolo", {"0007.txt": f"{ROW} 0.9"}), "yolo")
    assert evaluate(file, found, "voc").mAP == 1


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("d.csv", "a.jpg,cat,.9,1,2,3,4", "needs a header"),
        ("d.csv", "a,cat,.9,1,2,3,4", "needs a header"),
        ("d.txt", "a.jpg cat .9 1 2 3 4", "needs a header"),
        ("d.csv", "image,label,x1,y1,x2,y2\na,cat,1,2,3,4", "d.csv:1: the header has no score"),
        ("d.csv", "image,label,score,x1,y1,x2,y2\na,cat,0,9,1,2,3,4", "d.csv:2: the header has 7"),
        ("d.csv", "image;label;score;x1;y1;x2;y2\na;cat;1;1;2;1,234;4", "d.csv:2: expected a num"),
        ("d.txt", "a cat .9 1 2 3 4\nb cat .9 1 2 3 4", "needs a header"),
        ("d.csv", "a.jpg,.9,1,2,3,4", "needs a header"),
        ("d.csv", "shot,label,score,x1,y1,x2,y2\na,cat,1,1,2,3,4", "If 'shot' does"),
        ("d.csv", "Bild,Klasse,Wert,links,oben,rechts,unten\n", "A header must name"),
        ("d.txt", "cat 0,9 10 10 50 50", "Write decimals with a point"),
        ("d.txt", "cat;0,9;10;10;50;50", "Write decimals with a point"),
        ("d.txt", "cat 0.9 1 2 3 4".encode("utf-16-le"), "UTF-16"),
        ("d.json", "[]".encode("utf-16"), "UTF-16"),
        ("d.json", '{"version": "5", "shapes": [], "imagePath": "a.jpg"}', "LabelMe"),
        ("d.json", '[{"id": 1, "data": {}, "annotations": []}]', "Label Studio"),
        ("d.xml", "<annotations><version>1.1</version><image/></annotations>", "CVAT"),
        ("d.xml", "<annotation><object><name>a</name><polygon/></object></annotation>", "LabelMe"),
        ("d.xml", "<annotation><Object><bndbox/></Object></annotation>", "is no <object>'s"),
        ("d", {"a.json": '{"shapes": []}', "b.json": '{"shapes": []}'}, "LabelMe"),
        ("d", FOUND | {"c.json": "[]"}, "both text and JSON"),
        ("d", {"cat.txt": "a 0.9 1 2 3 4"}, "voc-results"),
        (
            "d",
            {"x": {"a.txt": FOUND["a.txt"]}, "y": {"a.txt": ""}},
            "could both be the truth's 'a'",
        ),
    ],
)
def test_the_real_cause_is_named(tmp_path, name, contents, message):
    file = write(tmp_path / name, contents)
    with pytest.raises(ValueError, match=message):
        evaluate("truth", file)
    if message in ("UTF-16", "LabelMe", "Label Studio", "CVAT"):
        with pytest.raises(ValueError, match=message):
            evaluate(file, "found")


def test_nan_in_an_unused_field_is_read_and_written_back(tmp_path):
    box = {"image_id": "b", "category_id": "cat", "bbox": [60, 60, 30, 10], "score": 0.5}
    odd = box | {"depth": float("nan"), "range": [float("-inf")], "note": "NaN, NaN"}
    write(tmp_path / "d.json", [odd, box | {"score": 0.1}])
    assert evaluate("truth", "d.json").per_class["cat"]["AP"] == 1
    assert main(["nms", "d.json", "-o", "kept.json"]) == 0
    assert json.dumps(json.loads((tmp_path / "kept.json").read_text())) == json.dumps([odd])


def test_subfolders_are_read_and_written_back(tmp_path):
    truth = {"day": {"1.txt": TRUTH["a.txt"]}, "night": {"1.txt": TRUTH["b.txt"]}, ".old": TRUTH}
    found = {"day": {"1.txt": FOUND["a.txt"] * 2}, "night": {"1.txt": FOUND["b.txt"]}}
    write(tmp_path / "t", truth)
    write(tmp_path / "d", {"labels": found})
    (tmp_path / "t" / "day" / "loop").symlink_to(tmp_path / "t")
    assert main(["nms", "d", "-o", "kept"]) == 0
    assert (tmp_path / "kept/labels/day/1.txt").read_text() == FOUND["a.txt"]
    report = evaluate("t", "kept")
    assert (report.images, report.mAP) == (2, 1)
    assert evaluate(write(tmp_path / "deep", {"val": TRUTH}), "found").mAP == 1
    with pytest.raises(ValueError, match="could be the truth's 'day/1' or 'night/1'"):
        evaluate("t", write(tmp_path / "flat", {"1.txt": FOUND["a.txt"]}))


def test_files_that_are_not_read_are_named(tmp_path, capsys):
    write(tmp_path / "found" / "c.xml", voc_xml())
    assert "not read: 1 XML file" in evaluate("truth", Source("found", "xyxy")).notes[0]
    assert main(["nms", "found", "-o", "kept", "--detection-layout", "xyxy"]) == 0
    assert "c.xml" in capsys.readouterr().out


def test_voc_results(tmp_path):
    rows = {
        "traffic light.txt": "image score x1 y1 x2 y2\na 0.9 10 20 50 80\n",
        "cat.txt": "b .5 60 60 90 70\nb .4 60 60 90 70\n",
    }
    assert evaluate("truth", Source(write(tmp_path / "bare", rows), "voc-results")).mAP == 1
    write(tmp_path / "d", {f"comp3_det_val_{name}": text for name, text in rows.items()})
    assert main(["nms", "d", "-o", "kept"]) == 0
    assert (tmp_path / "kept/comp3_det_val_cat.txt").read_text() == "b .5 60 60 90 70\n"
    assert evaluate("truth", "kept").mAP == 1


def test_nms_reaches_objects_at_any_depth(tmp_path):
    xml = voc_xml(*(("cat", 60, 60, 90, 70, f"<score>{score}</score>") for score in (0.4, 0.5)))
    write(
        tmp_path / "b.xml", xml.replace("</size>", "</size><all>").replace("</ann", "</all></ann")
    )
    assert main(["nms", "b.xml", "-o", "kept.xml"]) == 0
    assert evaluate("truth/b.txt", "kept.xml").per_class["cat"]["fp"] == 0


@pytest.mark.parametrize(
    "settings",
    [
        "path: ../set\nval: images/val",
        "val: [../set/images/val/day, ../set/images/val/night]",
        "path: ../set\nval: val.txt",
        "path: ../set\nval: ../images/val",
    ],
)
def test_a_data_yaml_alone_is_the_truth(tmp_path, settings):
    labels = {"day": {"a.txt": ROW, "stale.txt": ROW}, "night": {"b.txt": "1 .3 .3 .7 .3 .5 .7"}}
    images = "day/a.jpg", "night/b.PNG", "night/empty.jpg"
    write(
        tmp_path / "set", {"labels": {"val": labels}, "images": {"val": {"day": {}, "night": {}}}}
    )
    write(tmp_path / "set/val.txt", "".join(f"./images/val/{image}\n" for image in images))
    for image in images:
        Image.new("L", (200, 100)).save(tmp_path / "set/images/val" / image)
    write(tmp_path / "cfg", {"data.yaml": f"{settings}\nnames: [cat, dog, bird]"})
    found = {"a.txt": f"{ROW} .9", "b.txt": "1 .3 .3 .7 .3 .7 .7 .8", "empty.txt": f"{ROW} .1"}
    report = evaluate("cfg/data.yaml", write(tmp_path / "yolo", found))
    assert (report.images, report.stats["APm"], report.per_class["cat"]["fp"]) == (3, 1, 1)
    pixels = write(tmp_path / "pixels", {"a.txt": "cat 1 60 30 140 70"})
    assert evaluate("cfg/data.yaml", pixels).mAP == 0.5
    with pytest.raises(ValueError, match="the truth has no image 'stale'"):
        evaluate("cfg/data.yaml", write(tmp_path / "more", found | {"stale.txt": f"{ROW} .1"}))


def yolo(tmp_path, truth, found, **options):
    sides = (("t", truth), ("d", found))
    return evaluate(*(Source(write(tmp_path / n, files), "yolo", **options) for n, files in sides))


@pytest.mark.parametrize("name", ["IMG_2", "img_2.JPG", "img-2", "sub/img_2"])
def test_another_spelling_is_no_background(tmp_path, name):
    folder, _, stem = name.rpartition("/")
    file = {f"{stem}.txt": f"{ROW} .9"}
    found = {"a.txt": f"{ROW} .9"} | ({folder: file} if folder else file)
    report = yolo(tmp_path, {"a.txt": ROW, "img_2.txt": ROW}, found)
    assert (report.images, report.mAP) == (2, 1)


def test_a_namesake_in_another_folder_is_a_background(tmp_path):
    found = {"day": {"1.txt": f"{ROW} .9"}, "night": {"2.txt": f"{ROW} .8"}}
    report = yolo(tmp_path, {"day": {"1.txt": ROW, "2.txt": ROW}}, found)
    assert (report.images, report.per_class["0"]["tp"]) == (3, 1)


def test_keypoints_are_no_polygon(tmp_path):
    names = write(tmp_path / "data.yaml", "kpt_shape: [2, 2]\nnames: [person]")
    sides = {"a.txt": f"{ROW} .4 .4 .6 .6"}, {"a.txt": f"{ROW} .3 .7 .7 .3 0.9"}
    assert yolo(tmp_path, *sides, names=names).mAP == 1


def test_only_identical_rows_count_once(tmp_path):
    rows = [ROW, "0.0 .50 .5 .4 .4", "1 .5 .5 .4 .4", "0 .3 .3 .7 .3 .5 .7", "0 .3 .7 .7 .7 .5 .3"]
    report = yolo(tmp_path, {"a.txt": "\n".join(rows)}, {"a.txt": ""})
    assert [row["truths"] for row in report.per_class.values()] == [3, 1]


def test_two_classes_with_one_name_stay_two(tmp_path):
    names = write(tmp_path / "names.txt", "bat\ncat\nbat")
    truth = {"a.txt": f"{ROW}\n2 .2 .2 .1 .1"}
    report = yolo(tmp_path, truth, {"a.txt": f"{ROW} .9\n0 .2 .2 .1 .1 .8"}, names=names)
    assert {name: row["tp"] for name, row in report.per_class.items()} == {
        "bat (0)": 1,
        "bat (2)": 0,
        "cat": 0,
    }
    by_name = write(tmp_path / "named", {"a.txt": "bat 1 3 3 7 7"})
    with pytest.raises(ValueError, match="several classes called 'bat'"):
        evaluate(Source("t", "yolo", names=names), by_name, image_sizes=(10, 10))


@pytest.mark.parametrize("row", [f"{ROW} 7", f"{ROW} -1", f"{ROW} 0.9 1", f"{ROW} 0.9 3"])
def test_track_ids_stop_nms_too(tmp_path, capsys, row):
    write(tmp_path / "a.txt", row)
    assert main(["nms", "a.txt", "-o", "b.txt", "--detection-layout", "yolo"]) == 2
    assert "track id" in capsys.readouterr().err.lower()


BOX_COLUMNS, BOX = "label,score,x1,y1,x2,y2", "cat,0.9,10,10,50,50"


@pytest.mark.parametrize(
    ("columns", "first", "second"),
    [
        ("folder,filename", "day,1.jpg", "night,1.jpg"),
        ("filename,frame", "a.mp4,1", "a.mp4,2"),
        ("page,file", "1,a.pdf", "2,a.pdf"),
        ("frame,camera", "1,left", "1,right"),
    ],
)
def test_other_columns_tell_images_of_one_name_apart(tmp_path, columns, first, second):
    table = f"{columns},{BOX_COLUMNS}\n{first},{BOX}\n{second},{BOX}\n"
    assert evaluate(file := write(tmp_path / "all.csv", table), file).images == 2
    assert main(["nms", "all.csv", "-o", "kept.csv"]) == 0
    assert (tmp_path / "kept.csv").read_text() == table


def test_a_column_that_tells_nothing_apart_is_no_part_of_the_name(tmp_path):
    table = f"image,frame,{BOX_COLUMNS}\nb.jpg,7,cat,0.5,60,60,90,70\n"
    assert evaluate("truth", write(tmp_path / "all.csv", table)).mAP == 0.5


def test_tables_of_two_splits_or_videos_keep_their_images_apart(tmp_path):
    by_name, by_frame = (f"{column},{BOX_COLUMNS}\n1,{BOX}\n" for column in ("image", "frame"))
    splits = write(tmp_path / "splits", {"val": {"a.csv": by_name}, "test": {"a.csv": by_name}})
    videos = write(tmp_path / "videos", {"a.csv": by_frame, "b.csv": by_frame})
    assert evaluate(splits, splits).images == evaluate(videos, videos).images == 2


def test_a_copy_of_a_table_is_not_counted_twice(tmp_path):
    copies = write(tmp_path / "copies", {"a.csv": TABLES[0], "a - Copy.csv": TABLES[0]})
    with pytest.raises(ValueError, match=r"a\.csv: has boxes of the same images .* Copy\.csv"):
        evaluate("truth", copies)


def test_open_images_unknown_flag_is_no_crowd(tmp_path):
    table = "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\nb,cat,60,90,60,70,-1\n"
    assert evaluate(write(tmp_path / "all.csv", table), "found/", subset=["b"]).mAP == 1


@pytest.mark.parametrize(
    "text",
    [
        "path: /content/gone\nval: val/images\nnames: [cat]",
        "path: set\nval: val\\images\nnames: [cat]",
        "path: null\nval: val\ntest:\nkpt_shape:\nnc: 1",
    ],
)
def test_a_data_yaml_as_people_leave_it(tmp_path, text):
    write(tmp_path / "set", {"data.yaml": text, "val": {"images": {}, "labels": {"a.txt": ROW}}})
    Image.new("L", (8, 8)).save("set/val/images/a.jpg")
    assert evaluate("set/data.yaml", write(tmp_path / "run", {"a.txt": f"{ROW} 0.9"})).mAP == 1


def test_a_readme_is_no_image(tmp_path):
    write(tmp_path / "truth" / "README.roboflow.txt", "Exported on a Monday")
    report = evaluate("truth", "found")
    assert (report.mAP, report.images) == (1, 2)
    assert "README.roboflow.txt" in report.notes[0]


def test_an_empty_parent_class_of_the_same_name(tmp_path):
    truth = {
        "images": [{"id": 0, "file_name": "b.jpg"}],
        "categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [60, 60, 30, 10]}],
    }
    found = write(tmp_path / "run", {"b.txt": FOUND["b.txt"]})
    assert evaluate(write(tmp_path / "t.json", truth), found).mAP == 1


def test_thousands_points_beside_decimal_commas(tmp_path):
    table = write(tmp_path / "all.csv", "image;label;score;x1;y1;x2;y2\na;cat;0,9;1;1;1.050;50")
    with pytest.raises(ValueError, match=r"all\.csv:2: expected a number, got '1\.050'"):
        evaluate("truth", table)


@pytest.mark.parametrize("seen", ["", " 0.9"])
def test_keypoints_do_not_pass_for_a_polygon(tmp_path, seen):
    points = "".join(f" {x} {y}{seen}" for x in (0.35, 0.65) for y in (0.35, 0.65))
    truth = Source(write(tmp_path / "t", {f"{i}.txt": ROW for i in range(5)}), "yolo")
    found = write(tmp_path / "d", {f"{i}.txt": f"{ROW}{points} 0.8" for i in range(5)})
    with pytest.raises(ValueError, match="keypoints, or a polygon"):
        evaluate(truth, Source(found, "yolo"))
    names = write(tmp_path / "data.yaml", "names: [cat]\nkpt_shape: [4, 3]")
    assert evaluate(truth, Source(found, "yolo", names=names)).mAP == 1
