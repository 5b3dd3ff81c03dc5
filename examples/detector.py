"""A tiny YOLO-shaped detector with random weights, which ends in `boxops.MulticlassNMS`.

As a script, it saves the model and a batch of images for the C++ program in cpp/.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn

import boxops


class Detector(nn.Module):
    def __init__(self, classes: int = 3, stride: int = 8) -> None:
        super().__init__()
        self.stride = stride
        self.head = nn.Conv2d(3, 4 + classes, stride, stride, bias=False)
        self.nms = boxops.MulticlassNMS(0.6, 0.45, max_output=20, fmt="cxcywh")

    def predict(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """One box a cell: boxes `[B, N, 4]` as cxcywh, and scores `[B, N, C]`."""
        raw = self.head(images).sigmoid()
        x = raw[:, 0:1] + torch.arange(raw.shape[3], device=raw.device)
        y = raw[:, 1:2] + torch.arange(raw.shape[2], device=raw.device)[:, None]
        boxes = torch.cat((x, y, 8 * raw[:, 2:4]), 1) * self.stride
        return boxes.flatten(2).transpose(1, 2), raw[:, 4:].flatten(2).transpose(1, 2)

    def forward(self, images: Tensor) -> boxops.Detections:
        boxes, scores = self.predict(images)
        return self.nms(boxes, scores)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write detector.pt and images.pt")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.jit.script(Detector().eval()).save(folder / "detector.pt")
    torch.save(torch.randn(2, 3, 32, 48), folder / "images.pt")
