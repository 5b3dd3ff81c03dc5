"""Seeded data sets, and writers of each file format."""

import json
import random
from xml.sax.saxutils import escape

import torch

WIDTH, HEIGHT = 512, 256  # powers of two: relative coordinates are exact
NAMES = ["cat", "traffic light", "класс 2", "犬"]


def random_coco(seed, images=12, crowds=True):
    """A COCO data set and results, with crowds, empty images, and ties of score and of IoU."""
    rng = random.Random(seed)
    step = rng.choice([8, 1, 0.25])

    def box():
        sizes = [rng.choice([8, 32, 32, 64, 96, 96, 120]) for _ in range(2)]
        return [step * rng.randrange(int(64 / step)) for _ in range(2)] + sizes

    truths, results = [], []
    ids = rng.sample(range(1, 1000), images)
    for image in ids:
        own = [
            {"image_id": image, "category_id": rng.randrange(1, 4), "bbox": box()}
            for _ in range(rng.choice([0, 1, 4, 12]))
        ]
        own += own[: rng.randrange(2)]
        for truth in own:
            area = truth["bbox"][2] * truth["bbox"][3] * (rng.choice([1, 0.6]) if crowds else 1)
            crowd = int(crowds and rng.random() < 0.15)
            truths.append({**truth, "id": len(truths) + 1, "area": area, "iscrowd": crowd})
        for _ in range(rng.choice([0, 3, 20, 40])):
            found = {"image_id": image, "category_id": rng.randrange(1, 5), "bbox": box()}
            if own and rng.random() < 0.7:
                aim = rng.choice(own)
                found = {**aim, "bbox": [x + step * rng.choice([0, 0, 1]) for x in aim["bbox"]]}
            results.append({**found, "score": rng.randrange(1, 16) / 16})
    rng.shuffle(results)
    truth = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"photo{i:04}.jpg", "width": WIDTH, "height": HEIGHT}
            for i in ids
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(NAMES, 1)],
        "annotations": truths,
    }
    return truth, results


def as_tensors(truth, results):
    """The predictions and targets of `Evaluator.update`."""

    def item(boxes, image, **keys):
        own = [box for box in boxes if box["image_id"] == image["id"]]
        xywh = torch.tensor([box["bbox"] for box in own], dtype=torch.float64).reshape(-1, 4)
        return {
            "boxes": torch.cat((xywh[:, :2], xywh[:, :2] + xywh[:, 2:]), 1),
            "labels": torch.tensor([box["category_id"] for box in own], dtype=torch.int64),
            **{
                key: torch.tensor([box[field] for box in own], dtype=torch.float64)
                for key, field in keys.items()
            },
        }

    return (
        [item(results, image, scores="score") for image in truth["images"]],
        [
            item(truth["annotations"], image, area="area", iscrowd="iscrowd")
            | {"image_id": image["id"]}
            for image in truth["images"]
        ],
    )


def write(path, contents):
    """Bytes, text, JSON, or a folder from a dict of file names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, dict) and "annotations" not in contents:
        path.mkdir(parents=True)
        for name, text in contents.items():
            write(path / name, text)
    elif isinstance(contents, str | bytes):
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    else:
        path.write_text(json.dumps(contents))
    return path


def outcome(report, name):
    """A class's AP, true positives, false positives and misses."""
    return tuple(report.per_class[name][key] for key in ("AP", "tp", "fp", "fn"))


def voc_xml(*objects):
    """Each object is (name, x1, y1, x2, y2, further elements)."""
    body = "".join(
        f"<object><name>{escape(name)}</name>{rest}<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for name, x1, y1, x2, y2, rest in objects
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>{size}\n{body}</annotation>"


def export(path, layout, truth, boxes):
    """Writes `boxes`, the truth's annotations or results, numbering images and classes anew."""
    if layout == "coco":
        document = {
            "images": [{**image, "id": image["id"] + 7} for image in truth["images"]],
            "categories": [{"id": 9 - i, "name": name} for i, name in enumerate(NAMES, 1)],
            "annotations": [
                {**box, "image_id": box["image_id"] + 7, "category_id": 9 - box["category_id"]}
                for box in boxes
            ],
        }
        return write(path.with_suffix(".json"), document)

    if layout == "voc-results":
        files = {f"comp4_det_test_{name}.txt": "" for name in NAMES}
        for box in boxes:
            x, y, w, h = box["bbox"]
            line = f"photo{box['image_id']:04} {box['score']} {x} {y} {x + w} {y + h}\n"
            files[f"comp4_det_test_{NAMES[box['category_id'] - 1]}.txt"] += line
        return write(path, files)

    def row(box):
        x, y, w, h = box["bbox"]
        name, score = NAMES[box["category_id"] - 1], [box["score"]] if "score" in box else []
        if layout == "voc":
            rest = f"<score>{score[0]}</score>" if score else ""
            return (
                name,
                x,
                y,
                x + w,
                y + h,
                rest + f"<difficult>{box.get('difficult', 0)}</difficult>",
            )
        if layout == "yolo":
            numbers = [(x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT]
            fields = [NAMES[::-1].index(name), *numbers, *score]
        else:
            numbers = {"xyxy": [x, y, x + w, y + h], "cxcywh": [x + w / 2, y + h / 2, w, h]}
            flag = ["difficult"] * box.get("difficult", 0)
            fields = [name, *score, *numbers.get(layout, box["bbox"]), *flag]
        return " ".join(map(str, fields)) + "\n"

    files = {"classes.txt": "\n".join(NAMES[::-1])} if layout == "yolo" else {}
    for image in truth["images"]:
        rows = [row(box) for box in boxes if box["image_id"] == image["id"]]
        if layout == "voc":
            files[image["file_name"].replace("jpg", "xml")] = voc_xml(*rows)
        else:
            files[image["file_name"].replace("jpg", "txt")] = "".join(rows)
    return write(path, files)
