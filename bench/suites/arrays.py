"""`boxops_numpy`, beside the libraries that take NumPy arrays."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

import boxops_numpy
from bench import operations
from bench.case import FASTEST, Arguments, Case, Function, Operation, Peer, Settings, Target
from bench.peers.iou import uncompiled
from bench.suites import iou, nms

RATIOS = {10: 1, 45: 1.5, 100: 2, 1_000: 2}


def _tensor(value: Any) -> Any:
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def _arrays(inputs: Callable[[], list[Arguments]]) -> list[Arguments]:
    return [tuple(x.numpy() if torch.is_tensor(x) else x for x in one) for one in inputs()]


def _case(
    name: str,
    function: Function,
    on_tensors: Operation,
    inputs: Callable[[], list[Arguments]],
    peers: Sequence[Peer],
    ratio: float,
) -> Case:
    operation = Operation(
        function,
        lambda result, *arguments: on_tensors.is_right(_tensor(result), *arguments),
        lambda ours, theirs: on_tensors.difference(_tensor(ours), theirs),
    )
    return Case(
        f"{name}, NumPy",
        operation,
        partial(_arrays, inputs),
        [peer for peer in peers if peer.library != "torchvision"],
        [Target(FASTEST, ratio)],
        as_plain=lambda *arguments: tuple(map(_tensor, arguments)),
    )


def cases(settings: Settings) -> Iterator[Case]:
    for name, (operation, peers) in nms.FUNCTIONS.items():
        for count, ratio in RATIOS.items():
            inputs = partial(nms.generated, name, count, 16, settings, 10)
            function = getattr(boxops_numpy, name)
            yield _case(f"{name} {count:,}", function, operation, inputs, peers, ratio)
    for count, ratio in RATIOS.items():
        name, peers = f"box_iou {count:,} x {count:,}", uncompiled("box_iou")
        inputs = partial(iou.pairs, settings.size(count), settings.size(count), settings)
        yield _case(name, boxops_numpy.box_iou, operations.BOX_IOU, inputs, peers, ratio)
