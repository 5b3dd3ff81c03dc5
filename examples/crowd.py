"""Two people who stand close: plain NMS merges them, and Soft-NMS keeps both."""

import torch

import boxops

CONFIDENT = 0.3  # the least score that is shown
NAMES = ["front person", "front person again", "person behind", "person behind again"]
BOXES = torch.tensor(
    [[100.0, 50, 200, 300], [102, 52, 203, 298], [125, 45, 225, 295], [123, 47, 222, 297]]
)
SCORES = torch.tensor([0.95, 0.8, 0.9, 0.7])


def show(title: str, kept: torch.Tensor, scores: torch.Tensor) -> None:
    print(title)
    for index, score in zip(kept.tolist(), scores.tolist(), strict=True):
        print(f"  {NAMES[index]}: {score:.2f}")


def main() -> None:
    print(f"The two people have an IoU of {boxops.box_iou(BOXES, BOXES)[0, 2]:.2f}.")
    kept = boxops.nms(BOXES, SCORES, iou_threshold=0.5)
    show("NMS keeps", kept, SCORES[kept])
    show("Soft-NMS keeps", *boxops.soft_nms(BOXES, SCORES, score_threshold=CONFIDENT))


if __name__ == "__main__":
    main()
