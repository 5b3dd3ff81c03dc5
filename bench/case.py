"""What a suite is given and what it yields."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

Arguments = tuple[Any, ...]
Call = Callable[[], Any]
Function = Callable[..., Any]

FASTEST = "fastest peer"


@dataclass(frozen=True)
class Settings:
    device: torch.device
    gpu_rows: bool  # the GPU's cases and targets, which a CPU can rehearse
    captures: Path | None
    quick: bool
    simd_targets: tuple[str, ...] = ()  # to time besides the one in use

    def size(self, count: int) -> int:
        """How many boxes stand for `count` in this run."""
        return min(count, max(20, count // 20)) if self.quick else count

    def images(self, count: int) -> int:
        """How many images stand for `count` in this run."""
        return min(count, 2) if self.quick else count


def _unchanged(result: Any) -> Any:
    return result


@dataclass(frozen=True)
class Prepared:
    """A timed call on one input, and the untimed way from its result to a comparable answer."""

    call: Call
    read: Callable[[Any], Any] = _unchanged


@dataclass(frozen=True)
class Peer:
    """Another way to do a case. `prepare` takes the arguments of our call, and is not timed.

    Without a library it is a yardstick: timed, but neither compared nor counted as a peer.
    """

    name: str
    library: str | None
    prepare: Callable[..., Prepared]
    context: Callable[[], AbstractContextManager[Any]] = nullcontext  # around its timed turns


@dataclass(frozen=True)
class Target:
    """The time of `against`, a peer's name or FASTEST, is at least `ratio` times ours."""

    against: str
    ratio: float

    def __str__(self) -> str:
        if self.ratio < 1:
            return f"≤ {1 / self.ratio:g}x the time of {self.against}"
        return f"≥ {self.ratio:g}x {self.against}"


@dataclass(frozen=True)
class Operation:
    """One function of boxops, and how its results are judged."""

    call: Function
    is_right: Callable[..., bool]  # takes a result, then the arguments of the call
    difference: Callable[[Any, Any], float]  # the share of a peer's answer that is not ours
    step: Callable[[Function], Function] = _unchanged  # what is timed around the function


@dataclass(frozen=True)
class Case:
    """One row of the table."""

    name: str
    operation: Operation
    inputs: Callable[[], list[Arguments]]  # one for each image, on the run's device
    peers: Sequence[Peer]
    targets: Sequence[Target] = ()
    memory_limit: int | None = None  # bytes that one call may add to the peak
    memory_target: Target | None = None  # a peer adds at least so many times what we add
    launch_limit: int | None = None  # kernels and memsets that one call may start on a GPU
    in_mean: bool = False  # whether the row counts toward the geometric mean
    way_in: Callable[[Function], Function] = _unchanged  # what users call in the function's place
    context: Callable[[], AbstractContextManager[Any]] = nullcontext  # around boxops' calls
    as_plain: Callable[..., Arguments] = lambda *given: given  # for the peers and the check
    smallest: Callable[[], list[Arguments]] | None = None  # inputs that leave only the call's cost

    def function(self) -> Function:
        return self.operation.step(self.way_in(self.operation.call))
