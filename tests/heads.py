"""What a dense detection head hands to `match_task_aligned`."""

import math

import numpy as np
import torch

from tests import generators as make

FORMATS = (*make.FORMATS, "cxcywhr")


def in_format(corners, degrees, fmt):
    low, high = corners[..., :2], corners[..., 2:]
    halves = {
        "xyxy": (low, high),
        "xywh": (low, high - low),
        "cxcywh": ((low + high) / 2, high - low),
        "cxcywhr": ((low + high) / 2, high - low, degrees),
    }
    return torch.cat(halves[fmt], -1)


def scene(rng, images, anchors, truths, classes, layout="clusters", fmt="xyxy"):
    """float32 scores, boxes, points and truths, and labels of which some are padding.

    The points are a grid over the truths, and each predicts a box like one of those around it.
    """
    real = make.boxes(rng, images, max(truths, 1), layout=layout, dtype=torch.float64)
    finite = real.nan_to_num(0, 0, 0).clamp(-1000, 1000).numpy()
    low, high = finite.min(initial=0), finite.max(initial=1)
    side = math.isqrt(anchors) + 1
    points = np.stack(np.divmod(np.arange(anchors), side)[::-1], 1) * (high - low) / side + low
    points = (4 * points).round() / 4  # so that some lie on the edge of a truth

    centres = (finite[..., :2] + finite[..., 2:]) / 2
    distances = np.linalg.norm(points[:, None] - centres[:, None], axis=-1)
    nearby = (distances * rng.uniform(0.5, 1, distances.shape)).argmin(-1)
    boxes = real.gather(1, torch.tensor(nearby)[..., None].expand(-1, -1, 4))
    sizes = (boxes[..., 2:] - boxes[..., :2]).tile(2)
    boxes = boxes + sizes * torch.tensor(rng.normal(0, 0.15, boxes.shape))

    degrees = make.rotated_boxes(rng, *real.shape[:2], dtype=torch.float64)[..., 4:]
    guessed = degrees.gather(1, torch.tensor(nearby)[..., None])
    guessed += torch.tensor(rng.normal(0, 10, guessed.shape))

    labels = rng.integers(max(classes, 1), size=(images, truths))
    padding = rng.choice((-1, -7, classes, classes + 100), labels.shape)
    return (
        make.scores(rng, images, anchors, classes),
        in_format(boxes, guessed, fmt).float(),
        torch.tensor(points).float(),
        in_format(real, degrees, fmt)[:, :truths].float(),
        torch.tensor(np.where(rng.random(labels.shape) < 0.15, padding, labels)),
    )
