"""Times `boxops` as a process, beside the scripts that it replaces: `python -m bench.commands`."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.evaluation import Size, write_files
from bench.peers import configure
from boxops_numpy.terminal import table

_SCRIPT = "from boxops_numpy.cli import script; raise SystemExit(script())"  # as in `boxops`
_SCORE = """
from {library} import COCO, COCOeval
truth = COCO("truth.json")
def score(results):
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate(); evaluation.accumulate(); evaluation.summarize()
"""
_NMS = """
import collections, json, torch, torchvision
images = collections.defaultdict(list)
for row in json.load(open("results.json")):
    images[row["image_id"]].append(row)
def tensors(rows):
    boxes, scores, labels = (
        torch.tensor([row[key] for row in rows]) for key in ("bbox", "score", "category_id")
    )
    return torchvision.ops.box_convert(boxes, "xywh", "xyxy"), scores, labels
def kept(inputs, threshold):
    return [
        rows[i]
        for rows, own in zip(images.values(), inputs)
        for i in torchvision.ops.batched_nms(*own, threshold).tolist()
    ]
"""
_DRAW = """
import json, torch, torchvision
rows = [row for row in json.load(open("results.json")) if row["image_id"] == 0]
boxes, scores, labels = (
    torch.tensor([row[key] for row in rows]) for key in ("bbox", "score", "category_id")
)
boxes = torchvision.ops.box_convert(boxes, "xywh", "xyxy")
kept = set(torchvision.ops.batched_nms(boxes, scores, labels, 0.5).tolist())
colors = ["blue" if i in kept else "red" for i in range(len(rows))]
photo = torch.zeros(3, 480, 640, dtype=torch.uint8)
picture = torchvision.utils.draw_bounding_boxes(photo, boxes, colors=colors)
torchvision.transforms.functional.to_pil_image(picture).save("out.png")
"""
# Each command, and its peers' scripts.
COMMANDS = {
    "eval truth.json results.json": {
        library: _SCORE.format(library=library) + 'score("results.json")'
        for library in ("hotcoco", "ultrafast_pycocotools")
    },
    "nms results.json -o out.json": {
        "torchvision": _NMS
        + 'open("out.json", "w").write(json.dumps(kept(map(tensors, images.values()), 0.5)))'
    },
    "tune truth.json results.json": {
        "torchvision, ultrafast_pycocotools": _SCORE.format(library="ultrafast_pycocotools")
        + _NMS
        + "inputs = [*map(tensors, images.values())]\n"
        + "for step in range(1, 20): score(kept(inputs, step / 20))"
    },
    "draw results.json --image 0 -o out.png": {"torchvision": _DRAW},
}


def best_seconds(arguments: list[str], folder: str, seconds: float) -> float:
    """Of the runs of Python that start within `seconds`."""
    times: list[float] = []
    while sum(times) < seconds or not times:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [command.split()[0] for command in COMMANDS]
    parser.add_argument("--commands", nargs="+", choices=names, default=names)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--threads", type=int, help="(default: all)")
    parser.add_argument("--seconds", type=float, default=3, help="to repeat each process for")
    options = parser.parse_args()
    if options.threads:
        configure(options.threads)

    rows: list[tuple[object, ...]] = [("", "boxops (s)", "peer", "its time (s)", "ratio")]
    with tempfile.TemporaryDirectory() as folder:
        write_files(Size(options.images), Path(folder))
        for name, (command, scripts) in zip(names, COMMANDS.items(), strict=True):
            if name in options.commands:
                ours = best_seconds(["-c", _SCRIPT, *command.split()], folder, options.seconds)
                for peer, script in scripts.items():
                    theirs = best_seconds(["-c", script], folder, options.seconds)
                    rows.append((name, ours, peer, theirs, f"{theirs / ours:.1f}x"))
    print(table(rows))


if __name__ == "__main__":
    main()
