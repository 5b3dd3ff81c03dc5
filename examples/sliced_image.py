"""A large image is searched in overlapping slices, and objects that they cut come out whole."""

import torch
from torch import Tensor

import boxops

WIDTH, HEIGHT, SLICE, STEP = 896, 896, 512, 384
NAMES = ["bus", "car"]
# One bus is longer than the slices overlap, so no slice sees all of it. Another is on a corner.
OBJECTS = torch.tensor(
    [[350.0, 100, 560, 160], [360, 400, 540, 530], [470, 700, 530, 740], [60, 60, 120, 100]]
)
LABELS = torch.tensor([0, 0, 1, 1])


def detect(window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Stands in for a model: finds what a slice shows of each object, in the slice's own pixels."""
    boxes = boxops.clip_boxes_to_image(OBJECTS - window[:2].repeat(2), (SLICE, SLICE))
    shown = boxops.box_area(boxes) / boxops.box_area(OBJECTS)
    found = shown > 0.1
    return boxes[found], 0.9 * shown[found], LABELS[found]


def detect_in_slices() -> tuple[Tensor, ...]:
    parts = []
    for top in range(0, HEIGHT - SLICE + 1, STEP):
        for left in range(0, WIDTH - SLICE + 1, STEP):
            window = torch.tensor([left, top, left + SLICE, top + SLICE])
            boxes, scores, labels = detect(window)
            parts.append((boxes + window[:2].repeat(2), scores, labels))
    return tuple(torch.cat(column) for column in zip(*parts, strict=True))


def show(title: str, boxes: Tensor, labels: Tensor) -> None:
    print(title)
    whole = boxops.box_iou(boxes, OBJECTS).amax(1) == 1
    for box, label, is_whole in zip(boxes.int().tolist(), labels, whole, strict=True):
        print(f"  {NAMES[label]} {box}: {'whole' if is_whole else 'cut'}")


def main() -> None:
    boxes, scores, labels = detect_in_slices()
    print(f"The slices hold {len(boxes)} parts of {len(OBJECTS)} objects.")
    merged, keep, _ = boxops.merge_boxes(boxes, scores, 0.5, labels, metric="ios")
    show("NMS keeps", boxes[keep], labels[keep])
    show("Merging gives", merged, labels[keep])


if __name__ == "__main__":
    main()
