"""Times COCO evaluation beside its peers: `python -m bench.evaluation`.

Each library runs in a process of its own, after its imports, and must give the same statistics.
"""

import argparse
import contextlib
import importlib
import importlib.util
import io
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch

from bench.peers import configure
from bench.timing import peak_memory
from boxops.evaluation import Evaluator, Report, evaluate
from boxops_numpy.terminal import table

BATCH = 32
CAP = 100  # the peers keep it on crowded images too

# Each peer's data set class and evaluator, as module:name.
COCO_APIS = {
    "hotcoco": ("hotcoco:COCO", "hotcoco:COCOeval"),
    "ultrafast_pycocotools": ("ultrafast_pycocotools:COCO", "ultrafast_pycocotools:COCOeval"),
    "faster_coco_eval": ("faster_coco_eval:COCO", "faster_coco_eval:COCOeval_faster"),
    "pycocotools": ("pycocotools.coco:COCO", "pycocotools.cocoeval:COCOeval"),
}
PEERS = ["vernier", *COCO_APIS]
FROM_MEMORY_ALONE = ("Evaluator", "vernier, on arrays")

Columns = dict[str, np.ndarray]
Run = Callable[[], tuple[list[Any], float | None]]  # the statistics, and the time in memory


class Size(NamedTuple):
    images: int = 5000
    classes: int = 80
    truths_per_image: float = 7.4
    detections_per_image: int = 100


class Measurement(NamedTuple):
    stats: list[Any]
    ms_from_memory: float | None
    ms_from_files: float | None
    megabytes: int | None


def generate(size: Size) -> tuple[Columns, Columns]:
    """COCO-like truths and detections: classes are uneven, and most detections are weak."""
    images, classes, truths_per_image, detections_per_image = size
    random = np.random.default_rng(0)
    shares = 1 / np.arange(1, classes + 1) ** 1.2

    def scatter(count: int) -> Columns:
        sizes = np.exp(random.uniform(2, 5.8, (count, 1)) + random.normal(0, 0.25, (count, 2)))
        corners = random.uniform(0, 1, (count, 2)) * np.maximum((640, 480) - sizes, 1)
        labels = 1 + random.choice(classes, count, p=shares / shares.sum())
        return {"boxes": np.hstack((corners, sizes)), "labels": labels}

    truths = scatter(int(images * truths_per_image))
    count = len(truths["labels"])
    truths["images"] = np.sort(random.integers(images, size=count))
    truths["iscrowd"] = (random.random(count) < 0.01).astype(int)

    found = scatter(images * detections_per_image)
    found["images"] = np.repeat(np.arange(images), detections_per_image)
    found["scores"] = 0.3 * random.random(len(found["labels"])) ** 3
    # About three detections aim at each truth; the closer they come, the higher their score.
    per_image = np.bincount(truths["images"], minlength=images)
    slots = np.tile(np.arange(detections_per_image), images)
    rows = np.flatnonzero(slots < 3 * per_image[found["images"]])
    firsts = (np.cumsum(per_image) - per_image)[found["images"][rows]]
    aims = firsts + random.integers(per_image[found["images"][rows]])
    errors = random.uniform(0.02, 0.25, len(rows))
    shifts = errors[:, None] * random.normal(size=(len(rows), 4))
    found["boxes"][rows] = abs(
        truths["boxes"][aims] + shifts * truths["boxes"][aims][:, [2, 3] * 2]
    )
    found["labels"][rows] = truths["labels"][aims]
    found["scores"][rows] = (1 - 3.5 * errors) * random.uniform(0.5, 1, len(rows))

    # Quarter pixels, so that float32 corners and the files' xywh are the very same boxes.
    for side in (truths, found):
        side["boxes"] = np.round(side["boxes"] * 4) / 4
    found["scores"] = found["scores"].round(5)
    return truths, found


def write_files(size: Size, folder: Path) -> None:
    def records(side: Columns, **others: np.ndarray) -> list[dict[str, Any]]:
        columns = {"image_id": side["images"], "category_id": side["labels"], "bbox": side["boxes"]}
        columns |= others
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    truths, found = generate(size)
    areas = truths["boxes"][:, 2:].prod(1)
    ids = np.arange(len(areas)) + 1
    truth = {
        "info": {},
        "images": [
            {"id": i, "file_name": f"{i:012}.jpg", "width": 640, "height": 480}
            for i in range(size.images)
        ],
        "categories": [{"id": i, "name": f"class {i}"} for i in range(1, size.classes + 1)],
        "annotations": records(truths, id=ids, area=areas, iscrowd=truths["iscrowd"]),
    }
    for name, data in (("truth", truth), ("results", records(found, score=found["scores"]))):
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(data))


def stats_of(report: Report) -> list[Any]:
    return [-1 if value is None else value for value in (report.stats or {}).values()]


def _evaluator(size: Size) -> Run:
    def items(side: Columns) -> list[dict[str, Any]]:
        counts = np.bincount(side.pop("images"), minlength=size.images).tolist()
        side["boxes"][:, 2:] += side["boxes"][:, :2]
        tensors = [torch.from_numpy(column) for column in side.values()]
        parts = [(t.float() if t.is_floating_point() else t).split(counts) for t in tensors]
        return [dict(zip(side, row, strict=True)) for row in zip(*parts, strict=True)]

    targets, predictions = map(items, generate(size))
    for image, target in enumerate(targets):
        target["image_id"] = image

    def run() -> tuple[list[Any], float]:
        start, evaluator = time.perf_counter(), Evaluator(max_detections=CAP)
        for first in range(0, size.images, BATCH):
            evaluator.update(predictions[first : first + BATCH], targets[first : first + BATCH])
        return stats_of(evaluator.compute()), time.perf_counter() - start

    return run


def _peer(name: str, truth_file: str, results_file: str) -> Run:
    places = (path.split(":") for path in COCO_APIS[name])
    coco, coco_eval = (getattr(importlib.import_module(module), key) for module, key in places)

    def run() -> tuple[list[Any], float]:
        truth = coco(truth_file)
        evaluation = coco_eval(truth, truth.loadRes(results_file), "bbox")
        start = time.perf_counter()
        evaluation.evaluate()
        evaluation.accumulate()
        seconds = time.perf_counter() - start
        evaluation.summarize()
        return list(evaluation.stats[:12]), seconds

    return run


def _vernier(truth_file: str, results_file: str, from_memory: bool) -> Run:
    """Through its own interface, which is faster than its copy of pycocotools'."""
    from vernier import instance

    evaluator, threads = instance.Evaluator(parity_mode="strict"), torch.get_num_threads()
    loaded: list[Any] = []
    if from_memory:
        results = msgspec.json.decode(Path(results_file).read_bytes())
        rows = [(r["image_id"], *r["bbox"], r["score"], r["category_id"]) for r in results]
        loaded = [instance.CocoDataset.from_json(Path(truth_file).read_bytes()), np.array(rows)]

    def run() -> tuple[list[Any], float | None]:
        start = time.perf_counter()
        sides = loaded or [Path(file).read_bytes() for file in (truth_file, results_file)]
        stats = evaluator.evaluate(*sides, num_threads=threads).stats
        return list(stats[:12]), time.perf_counter() - start if from_memory else None

    return run


def measure(name: str, size: Size, folder: Path, seconds: float) -> Measurement:
    """The best of the runs that start within `seconds`, and the first one's peak memory."""
    files = str(folder / "truth.json"), str(folder / "results.json")
    run: Run
    if name == "Evaluator":
        run = _evaluator(size)
    elif name.startswith("vernier"):
        run = _vernier(*files, from_memory=name in FROM_MEMORY_ALONE)
    else:
        run = (
            _peer(name, *files)
            if name in PEERS
            else lambda: (stats_of(evaluate(*files, max_detections=CAP)), None)
        )
    results = []

    def timed() -> None:
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            results.append((*run(), time.perf_counter() - start))

    end = time.perf_counter() + seconds
    peak = peak_memory(timed, torch.device("cpu"))
    while time.perf_counter() < end:
        timed()
    stats, in_memory, whole = zip(*results, strict=True)
    from_files = None if name in FROM_MEMORY_ALONE else 1e3 * min(whole)
    return Measurement(
        stats[0], in_memory[0] and 1e3 * min(in_memory), from_files, peak and peak // 10**6
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for field, default in Size._field_defaults.items():
        parser.add_argument(f"--{field.replace('_', '-')}", type=type(default), default=default)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    installed = [name for name in PEERS if importlib.util.find_spec(name)]
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=installed)
    parser.add_argument("--seconds", type=float, default=3, help="to repeat each library for")
    options = parser.parse_args()
    size = Size(*(getattr(options, field) for field in Size._fields))
    configure(options.threads)

    measured = {}
    with tempfile.TemporaryDirectory() as folder:
        write_files(size, Path(folder))
        twins = ["vernier, on arrays"] * ("vernier" in options.peers)
        for name in ("Evaluator", "evaluate", *twins, *options.peers):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                job = pool.submit(measure, name, size, Path(folder), options.seconds)
                measured[name] = job.result()
            np.testing.assert_allclose(
                measured[name].stats, measured["Evaluator"].stats, 0, 1e-12, err_msg=name
            )

    print(f"{size}, {options.threads} threads; all statistics agree")
    rows = [(name, *measurement[1:]) for name, measurement in measured.items()]
    print(table([("", "from memory (ms)", "from files (ms)", "peak memory (MB)"), *rows]))


if __name__ == "__main__":
    main()
