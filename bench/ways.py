"""Times each kernel against itself: by way in, by SIMD target and by thread count, in µs."""

import argparse
import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import boxops
import boxops_numpy
from bench import scenes, timing
from bench.case import Arguments, Call
from boxops_numpy.terminal import table

TURNS, TURN_SECONDS = 3, 0.01
Columns = dict[str, tuple[Callable[[], Any], Call]]  # what sets a column up, and its call


def _calls(count: int) -> Iterator[tuple[str, str, Arguments]]:
    """A function's name, a remark and its arguments, for a scene of `count` boxes."""
    photo = scenes.photo(count, 0, 80)
    boxes, scores, labels = photo
    some = boxes[:: max(1, count // 1_000)].contiguous()
    turned, side = scenes.turned(photo).boxes, min(count, 300)
    images = max(1, min(8, count // 1_000))
    head = scenes.as_head([scenes.photo(min(count, 8_400), 0, 80)] * images, 80, 1e-4)
    truths, kinds = (x[: side // 5].expand(images, *x[: side // 5].shape) for x in (boxes, labels))
    points = boxops.box_convert(head[0][0], "xyxy", "cxcywh")[:, :2]
    logits = head[1][:, :side].logit(1e-6)

    yield "box_iou", "", (some, some.flip(0))
    yield "box_iou", "giou", (some, some.flip(0), "xyxy", "giou")
    for metric in ("iou", "probiou"):
        yield "box_iou", f"rotated {metric}", (turned[:1_000], turned[-1_000:], "cxcywhr", metric)
        yield "nms", f"rotated {metric}", (turned, scores, 0.5, None, "cxcywhr", metric)
    yield "nms", "", (boxes, scores, 0.5)
    yield "batched_nms", "", (boxes, scores, labels, 0.5)
    yield "soft_nms", "", (boxes, scores)
    yield "multiclass_nms", "", (*head, 0.25, 0.45)
    yield "merge_boxes", "", (boxes, scores, 0.5, labels)
    yield "fuse_boxes", "", tuple(list(column.chunk(3)) for column in photo)
    yield "match_anchors", "", (truths[0], boxes, 0.7, 0.3)
    yield "match_boxes", "", (boxes[::2], boxes[1::2])
    yield "linear_assignment", "", (torch.cdist(head[0][:, :side], boxes[-side:]),)
    yield "match_queries", "", (logits, head[0][:, :side] / 999, truths / 999, kinds)
    yield "match_task_aligned", "", (head[1], head[0], points, truths, kinds)


def _as_arrays(value: Any) -> Any:
    if isinstance(value, list):
        return [one.numpy() for one in value]
    return value.numpy() if isinstance(value, Tensor) else value


def _by_way(name: str, arguments: Arguments) -> Columns:
    function = getattr(boxops, name)
    torch.compiler.reset()  # past a few recompilations torch would run it eagerly
    calls = {
        "Python": partial(function, *arguments),
        "torch.ops": partial(getattr(torch.ops.boxops, name), *arguments),
        "TorchScript": partial(torch.jit.script(function), *arguments),
        "torch.compile": partial(torch.compile(function, fullgraph=True), *arguments),
    }
    if name in boxops_numpy.__all__:
        calls["NumPy"] = partial(getattr(boxops_numpy, name), *map(_as_arrays, arguments))
    return {way: (lambda: None, call) for way, call in calls.items()}


def _by_target(name: str, arguments: Arguments) -> Columns:
    call, targets = partial(getattr(boxops, name), *arguments), boxops.build_info()["simd_targets"]
    return {target: (partial(boxops.set_simd_target, target), call) for target in targets}


def _by_threads(most: int, name: str, arguments: Arguments) -> Columns:
    call = partial(getattr(boxops, name), *arguments)
    counts = (1 << power for power in range(most.bit_length()))
    return {f"threads={count}": (partial(torch.set_num_threads, count), call) for count in counts}


def _microseconds(columns: Columns) -> dict[str, str]:
    """The columns take turns, so that a drift in the machine's speed touches all alike."""
    samples: dict[str, list[float]] = {column: [] for column in columns}
    for _ in range(TURNS):
        for column, (set_up, call) in columns.items():
            set_up()
            call()
            samples[column] += timing.passes([call], TURN_SECONDS)
    return {column: f"{1e6 * statistics.median(own):,.1f}" for column, own in samples.items()}


def main(argv: list[str] | None = None) -> None:
    kinds: dict[str, Callable[[str, Arguments], Columns]] = {
        "way": _by_way,
        "simd": _by_target,
        "threads": partial(_by_threads, torch.get_num_threads()),
    }
    parser = argparse.ArgumentParser(prog="python -m bench.ways", description=__doc__)
    parser.add_argument("by", choices=list(kinds))
    parser.add_argument("--boxes", type=int, nargs="+", default=[100, 3_000, 100_000])
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regex on the rows' names")
    options = parser.parse_args(argv)
    rows = {}
    for count in options.boxes:
        for name, remark, arguments in _calls(count):
            if re.search(options.only, title := f"{name} {remark}".strip() + f", {count:,}"):
                rows[title] = _microseconds(kinds[options.by](name, arguments))
    columns = max(rows.values(), key=len, default={})
    print(
        table([("µs", *columns), *((title, *map(row.get, columns)) for title, row in rows.items())])
    )


if __name__ == "__main__":
    main()
