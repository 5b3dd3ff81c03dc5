"""Times COCO evaluation of rotated boxes beside hotcoco: `python -m bench.rotated_evaluation`."""

import argparse
import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

import boxops
from bench.evaluation import BATCH, CAP, Columns, Size, generate, stats_of
from bench.peers import configure
from boxops_numpy.evaluation import Evaluator, Source, evaluate
from boxops_numpy.terminal import table

AERIAL = Size(images=1000, classes=15, truths_per_image=200, detections_per_image=600)

Run = Callable[[], list[Any]]  # gives the statistics


def rotated(size: Size) -> tuple[Columns, Columns]:
    """`generate`'s boxes in cxcywhr. The angle drifts across the image, so near boxes agree."""
    sides = generate(size)
    for side in sides:
        sizes = side["boxes"][:, 2:]
        centres = side["boxes"][:, :2] + sizes / 2
        side["boxes"] = np.column_stack((centres, sizes, centres.sum(1) / 4))
    return sides


def _from_memory(truths: Columns, found: Columns, images: int) -> Run:
    def items(side: Columns, *keys: str) -> list[dict[str, Any]]:
        ends = np.cumsum(np.bincount(side["images"], minlength=images))[:-1]
        parts = zip(*(np.split(side[key], ends) for key in keys), strict=True)
        return [dict(zip(keys, part, strict=True)) for part in parts]

    targets, predictions = (
        items(truths, "boxes", "labels"),
        items(found, "boxes", "labels", "scores"),
    )

    def run() -> list[Any]:
        evaluator = Evaluator(fmt="cxcywhr", max_detections=CAP)
        for first in range(0, images, BATCH):
            evaluator.update(predictions[first : first + BATCH], targets[first : first + BATCH])
        return stats_of(evaluator.compute())

    return run


def _from_dota(truths: Columns, found: Columns, images: int, folder: Path) -> Run:
    def write(file: Path, pattern: str, *columns: np.ndarray) -> None:
        file.parent.mkdir(exist_ok=True)
        np.savetxt(file, np.column_stack(columns), pattern)

    def corners(boxes: np.ndarray) -> np.ndarray:
        return boxops.box_convert(torch.from_numpy(boxes), "cxcywhr", "xyxyxyxy").numpy()

    for image in range(images):
        rows = truths["images"] == image
        columns = corners(truths["boxes"][rows]), truths["labels"][rows]
        write(folder / f"truth/P{image:05}.txt", "%.4f " * 8 + "class-%d 0", *columns)
    for label in np.unique(found["labels"]):
        own = {key: column[found["labels"] == label] for key, column in found.items()}
        results = own["images"], own["scores"], corners(own["boxes"])
        write(folder / f"found/Task1_class-{label}.txt", "P%05d %.5f" + " %.4f" * 8, *results)
    truth = Source(folder / "truth", "dota")
    return lambda: stats_of(evaluate(truth, folder / "found", max_detections=CAP))


def _hotcoco(truths: Columns, found: Columns, size: Size, folder: Path) -> tuple[Run, Run]:
    """From memory, and from its JSON files. Its angles are clockwise radians on a screen."""
    from hotcoco import COCO, COCOeval

    def records(side: Columns, **others: np.ndarray) -> list[dict[str, Any]]:
        boxes = side["boxes"] * [1, 1, 1, 1, -np.pi / 180]
        upright = np.column_stack((boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, 2:4]))
        columns = {"image_id": side["images"], "category_id": side["labels"], "bbox": upright}
        columns |= {"obb": boxes.round(8), **others}
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    areas = truths["boxes"][:, 2:4].prod(1)
    document = {
        "images": [{"id": i, "width": 640, "height": 480} for i in range(size.images)],
        "categories": [{"id": i, "name": str(i)} for i in range(1, size.classes + 1)],
        "annotations": records(truths, id=np.arange(len(areas)) + 1, area=areas),
    }
    files = folder / "truth.json", folder / "results.json"
    for file, data in zip(files, (document, records(found, score=found["scores"])), strict=True):
        file.write_bytes(msgspec.json.encode(data))

    def load() -> tuple[Any, Any]:
        truth = COCO(str(files[0]))
        return truth, truth.loadRes(str(files[1]))

    def run(sides: tuple[Any, Any]) -> list[Any]:
        evaluation = COCOeval(*sides, "obb")
        evaluation.evaluate()
        evaluation.accumulate()
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation.summarize()
        return list(evaluation.stats[:12])

    loaded = load()
    return lambda: run(loaded), lambda: run(load())


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for field, default in AERIAL._asdict().items():
        parser.add_argument(f"--{field.replace('_', '-')}", type=int, default=default)
    parser.add_argument("--repeats", type=int, default=3, help="the best time is reported")
    options = parser.parse_args(argv)
    size = Size(*(getattr(options, field) for field in Size._fields))
    configure(torch.get_num_threads())

    truths, found = rotated(size)
    expected, rows = None, []
    with tempfile.TemporaryDirectory() as name:
        ours = _from_memory(truths, found, size.images)
        libraries = {
            "boxops": (ours, _from_dota(truths, found, size.images, Path(name))),
            "hotcoco": _hotcoco(truths, found, size, Path(name)),
        }
        for library, runs in libraries.items():
            best = [np.inf, np.inf]
            for way, run in list(enumerate(runs)) * options.repeats:
                start, stats = time.perf_counter(), run()
                best[way] = min(best[way], 1e3 * (time.perf_counter() - start))
                # The files' numbers are rounded.
                np.testing.assert_allclose(stats, expected := expected or stats, 0, 1e-4)
            rows.append((library, *best))
    print(f"{size}, {torch.get_num_threads()} threads; all statistics agree")
    print(table([("", "from memory (ms)", "from files (ms)"), *rows]))


if __name__ == "__main__":
    main()
