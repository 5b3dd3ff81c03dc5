"""Times whole forward passes of torchvision's detectors, with and without patch_torchvision().

The weights are random, so the score threshold is set to let a chosen number of candidates through.
"""

import argparse
import statistics
from collections.abc import Callable
from unittest import mock

import torch
from torch import Tensor, nn
from torchvision.models import get_model
from torchvision.ops import boxes as box_ops

import boxops
from bench.case import Call
from bench.timing import passes, synchronized
from boxops.patch import Patch

# The module that gives the class logits, their activation, and the holder of the score threshold.
MODELS = {
    "fasterrcnn_resnet50_fpn": (
        "roi_heads.box_predictor.cls_score",
        lambda logits: logits.softmax(-1)[:, 1:],
        "roi_heads",
    ),
    "retinanet_resnet50_fpn": ("head.classification_head", torch.sigmoid, ""),
}


def build(name: str, images: list[Tensor], candidates: int) -> nn.Module:
    """The model, with activations of an ordinary size and about `candidates` an image."""
    height, width = images[0].shape[1:]
    model = get_model(name, weights_backbone=None, min_size=height, max_size=width)
    model.to(images[0].device).eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train().momentum = 1.0  # one pass sets its statistics
    source, activation, holder = MODELS[name]

    def set_threshold(module: nn.Module, inputs: object, logits: Tensor) -> None:
        scores = activation(logits).flatten()
        best = scores.topk(min(candidates * len(images), len(scores))).values
        model.get_submodule(holder).score_thresh = best[-1].item()

    with model.get_submodule(source).register_forward_hook(set_threshold):
        model(images)
    return model.eval()


def timed_in_turns(
    call: Call, patch: Callable[[], Patch], rounds: int, seconds: float = 0.1
) -> tuple[float, float]:
    """The median milliseconds without and with the patch."""
    plain, patched = [], []
    for _ in range(rounds):
        plain += passes([call], seconds)
        with patch():
            patched += passes([call], seconds)
    return 1e3 * statistics.median(plain), 1e3 * statistics.median(patched)


def compare(call: Call, device: torch.device, rounds: int) -> str:
    """Two table cells."""
    plain, patched = timed_in_turns(synchronized(call, device), boxops.patch_torchvision, rounds)
    return f"{plain:.2f} | {patched:.2f}"


def measure(name: str, images: list[Tensor], candidates: int, rounds: int) -> str:
    model = build(name, images, candidates)
    with mock.patch.object(box_ops, "batched_nms", wraps=box_ops.batched_nms) as spy:
        model(images)
    calls = [call.args for call in spy.call_args_list]
    boxes = sum(len(arguments[0]) for arguments in calls)
    device = images[0].device
    alone = compare(lambda: [box_ops.batched_nms(*one) for one in calls], device, rounds)
    return f"| {name} | {boxes} | {compare(lambda: model(images), device, rounds)} | {alone} |"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.models",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="where to run")
    counts = {
        "batch": (1, "images a pass"),
        "size": (800, "the height of the 4:3 images"),
        "candidates": (1000, "scores an image above the final threshold"),
        "rounds": (5, "turns of timing"),
    }
    for option, (default, meaning) in counts.items():
        parser.add_argument(f"--{option}", type=int, default=default, help=meaning)
    options = parser.parse_args(argv)
    for option in counts:
        if (value := getattr(options, option)) < 1:
            parser.error(f"--{option} must be at least 1, not {value}")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda: torch finds no GPU")

    torch.manual_seed(0)
    shape = (options.batch, 3, options.size, options.size * 4 // 3)
    images = list(torch.rand(shape, device=options.device))
    print("| model | boxes into NMS | pass, ms | patched | its NMS calls, ms | patched |")
    print("|---|--:|--:|--:|--:|--:|")
    with torch.no_grad():
        for name in MODELS:
            print(measure(name, images, options.candidates, options.rounds), flush=True)


if __name__ == "__main__":
    main()
