"""Inputs: generated detector-like scenes, and captures of real detectors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.case import Settings
from boxops import box_convert

NMS, BATCHED = ("nms",), ("batched_nms",)

# Each capture's IoU threshold and the functions that its detector calls.
CAPTURES = {
    "coco_yolox_deploy": (0.45, NMS + BATCHED),
    "coco_nanodet_deploy": (0.45, NMS + BATCHED),
    "coco_yolox_val": (0.7, NMS + BATCHED),
    "coco_nanodet_val": (0.6, BATCHED),
    "crowd_retinaface_deploy": (0.4, NMS),
    "crowd_retinaface": (0.4, NMS),
    "crowd_retinaface_huge": (0.4, NMS),
    "crowd_centerface": (0.5, NMS),
    "proposals_pnet": (0.7, NMS + BATCHED),
    "rpnlike_yolox": (0.7, NMS + BATCHED),
}
HEAD_CAPTURES = ("dense_yolox", "dense_nanodet")
ROTATED_CAPTURE = "obb_yolo26_low"

# Images, boxes an image, classes, IoU threshold, functions.
GENERATED = {
    "deploy": (64, 40, 80, 0.45, NMS + BATCHED),
    "validation": (32, 1_000, 80, 0.7, NMS + BATCHED),
    "validation_dense": (3, 30_000, 80, 0.6, BATCHED),
    "crowd": (16, 2_000, 1, 0.4, NMS),
    "crowd_huge": (3, 20_000, 1, 0.4, NMS),
    "proposals": (8, 4_000, 5, 0.7, NMS + BATCHED),
}
# Images, anchors, and the scale of the background's scores.
GENERATED_HEADS = {"sparse_head": (8, 8_400, 1e-4), "noisy_head": (4, 3_549, 1e-2)}
_CORNERS = np.array([-0.5, -0.5, 0.5, 0.5])


class Scene(NamedTuple):
    boxes: Tensor
    scores: Tensor  # all positive, as several peers require
    labels: Tensor


@dataclass(frozen=True)
class Collection:
    name: str
    scenes: list[Scene]
    threshold: float
    functions: tuple[str, ...]


def scene(count: int, seed: int = 0, classes: int = 1) -> Scene:
    """About ten jittered candidates on each object, with as many objects an area at any count."""
    rng = np.random.default_rng([seed, count])
    objects = max(1, count // 10)
    centres = rng.uniform(0, 80 * math.sqrt(objects), (objects, 2))
    sizes = rng.lognormal(math.log(50), 0.6, (objects, 1)) * rng.lognormal(0, 0.25, (objects, 2))
    owner = rng.integers(objects, size=count)
    error = rng.normal(0, 1, (count, 4)) * rng.uniform(0.02, 0.15, (count, 1))
    centre = centres[owner] + error[:, :2] * sizes[owner]
    half = sizes[owner] * np.exp(error[:, 2:]) / 2
    scores = rng.uniform(0.1, 1, objects)[owner] * np.exp(-3 * np.abs(error).sum(1))
    confused = rng.random(count) < 0.2
    labels = np.where(
        confused, rng.integers(classes, size=count), rng.integers(classes, size=objects)[owner]
    )
    return Scene(
        torch.tensor(np.hstack([centre - half, centre + half]), dtype=torch.float32),
        torch.tensor(scores, dtype=torch.float32),
        torch.tensor(labels),
    )


def photo(count: int, seed: int = 0, classes: int = 1) -> Scene:
    """Unlike `scene`: a few objects and classes have most candidates, sizes span a factor of 40,
    a quarter of the boxes is background, and they come in the order of a grid, clipped to the
    image. Past 10,000 boxes the image grows.
    """
    rng = np.random.default_rng([seed, count, 1])
    extent = np.array([1333, 800]) * math.sqrt(max(1, count / 10_000))

    def unequal(choices: int, size: int) -> np.ndarray:
        weights = np.arange(1, choices + 1) ** -0.6
        return rng.choice(choices, size, p=weights / weights.sum())

    objects = count // 25 + 2
    background = rng.random(count) < 0.25
    owner = np.where(background, objects + np.arange(count), unequal(objects, count))
    total = objects + count
    centres = rng.random((total, 2)) * extent
    sizes = 10 * 40 ** rng.random((total, 1)) * rng.lognormal(0, 0.35, (total, 2))
    error = rng.laplace(0, 1, (count, 4)) * rng.uniform(0.01, 0.12, (count, 1))
    boxes = np.tile(centres[owner], 2) + np.tile(sizes[owner], 2) * (error + _CORNERS)
    boxes = boxes.clip(0, np.tile(extent, 2))
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1)
    scores = rng.beta(2, 2, total)[owner] * rng.beta(5, 2, count) * np.where(background, 0.2, 1)
    labels = np.where(
        rng.random(count) < 0.3, unequal(classes, count), unequal(classes, total)[owner]
    )
    order = np.lexsort((boxes[:, 0] + boxes[:, 2], (boxes[:, 1] + boxes[:, 3]) // 32))
    return Scene(
        torch.tensor(boxes[order], dtype=torch.float32),
        torch.tensor(scores[order], dtype=torch.float32),
        torch.tensor(labels[order]),
    )


def scenes(count: int, images: int, classes: int = 1) -> list[Scene]:
    return [scene(count, seed, classes) for seed in range(images)]


def _captured(path: Path) -> list[Scene]:
    with np.load(path) as file:
        counts = np.diff(file["offsets"]).tolist()
        boxes, scores, labels = (torch.from_numpy(file[field]) for field in Scene._fields)
    return list(map(Scene, boxes.split(counts), scores.split(counts), labels.long().split(counts)))


def collections(settings: Settings) -> Iterator[Collection]:
    """The NMS inputs of this run. Images without a box are left out: several peers refuse them."""
    if settings.captures is None:
        for name, (images, count, classes, threshold, functions) in GENERATED.items():
            made = scenes(settings.size(count), settings.images(images), classes)
            yield Collection(name, made, threshold, functions)
        return
    for name, (threshold, functions) in CAPTURES.items():
        found = [one for one in _captured(settings.captures / f"{name}.npz") if len(one.boxes)]
        yield Collection(name, found[: settings.images(len(found))], threshold, functions)


def turned(image: Scene) -> Scene:
    """In `cxcywhr`. The angle drifts across the scene, so an object's candidates nearly agree."""
    boxes, scores, labels = image
    boxes = box_convert(boxes, "xyxy", "cxcywh")
    return Scene(torch.cat([boxes, boxes[:, :2].mean(1, keepdim=True) % 180], 1), scores, labels)


def rotated_scenes(settings: Settings) -> list[Scene]:
    """The rotated NMS inputs of this run, in `cxcywhr`."""
    if settings.captures is None:
        return [turned(scene(settings.size(2_000), seed)) for seed in range(settings.images(4))]
    found = _captured(settings.captures / f"{ROTATED_CAPTURE}.npz")
    for one in found:
        one.boxes[:, 4].rad2deg_().neg_()  # captured in clockwise radians
    return found[: settings.images(len(found))]


def head_names(settings: Settings) -> tuple[str, ...]:
    return tuple(GENERATED_HEADS) if settings.captures is None else HEAD_CAPTURES


def head(name: str, settings: Settings) -> tuple[Tensor, Tensor]:
    """A detector's whole output in float32: boxes `[B, N, 4]` and scores `[B, N, C]`."""
    if settings.captures is not None:
        with np.load(settings.captures / f"{name}.npz") as file:
            return torch.from_numpy(file["boxes"]), torch.from_numpy(file["scores"]).float()
    images, anchors, background = GENERATED_HEADS[name]
    return as_head(scenes(settings.size(anchors), settings.images(images), 80), 80, background)


def as_head(made: list[Scene], classes: int, background: float) -> tuple[Tensor, Tensor]:
    """Three boxes in a hundred keep their score; all other scores are about `background`."""
    boxes, best, labels = map(torch.stack, zip(*made, strict=True))
    generator = torch.Generator().manual_seed(0)
    scores = torch.empty(*best.shape, classes).exponential_(1 / background, generator=generator)
    on_object = torch.rand(best.shape, generator=generator) < 0.03
    scores[on_object, labels[on_object]] = best[on_object]
    return boxes, scores
