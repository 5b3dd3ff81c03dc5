"""Checks and times one case."""

import math
import statistics
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor

from bench import timing
from bench.case import FASTEST, Arguments, Call, Case, Peer, Settings
from bench.operations import identical

OURS = "boxops"
MATERIAL_DIFFERENCE = 0.02
ROUNDS = 3  # everybody takes turns, so that a drift in the machine's speed touches all alike
TURN_SECONDS = 0.05
SLOW_PASS_SECONDS = 0.2

_started_up: set[str] = set()


@dataclass
class Timing:
    seconds: float  # a call, in the median pass
    passes: int = 1
    differs: bool = False
    is_peer: bool = False


@dataclass
class Row:
    name: str
    images: int
    right: bool
    in_mean: bool
    peak_bytes: int | None = None
    launches: int | None = None
    timings: dict[str, Timing] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    targets: dict[str, bool | None] = field(default_factory=dict)  # None: not measured

    def fastest_peer(self) -> str | None:
        peers = {name: one.seconds for name, one in self.timings.items() if one.is_peer}
        return min(peers, key=peers.__getitem__, default=None)

    def ratio(self, against: str) -> float | None:
        """How many times faster than `against` we are."""
        name = self.fastest_peer() if against == FASTEST else against
        if name is None or name not in self.timings:
            return None
        return self.timings[name].seconds / self.timings[OURS].seconds


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _is_right(case: Case, arguments: Arguments, result: Any) -> bool:
    if arguments[0].is_cpu:
        return case.operation.is_right(result, *arguments)
    on_cpu = [value.cpu() if isinstance(value, Tensor) else value for value in arguments]
    return identical(result, case.operation.call(*on_cpu))


def _first_pass(
    case: Case, peer: Peer, inputs: list[Arguments], results: list[Any], settings: Settings
) -> tuple[list[Call], Timing]:
    """Prepares a peer, then times it once on each input and compares its answers with ours."""
    prepared = [peer.prepare(*arguments) for arguments in inputs]
    calls = [timing.synchronized(one.call, settings.device) for one in prepared]
    if peer.name not in _started_up:  # loading and compiling must not pass for slowness
        _started_up.add(peer.name)
        calls[0]()
    seconds, differences = [], []
    timing.wait_until_idle(settings.device)
    for call, one, ours in zip(calls, prepared, results, strict=True):
        start = time.perf_counter()
        theirs = call()
        seconds.append(time.perf_counter() - start)
        differences.append(case.operation.difference(ours, one.read(theirs)) if peer.library else 0)
    differs = statistics.fmean(differences) > MATERIAL_DIFFERENCE
    return calls, Timing(statistics.fmean(seconds), differs=differs, is_peer=bool(peer.library))


def _take_turns(row: Row, calls: dict[str, list[Call]], settings: Settings) -> None:
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 if settings.quick else ROUNDS):
        for name, own in calls.items():
            timing.wait_until_idle(settings.device)
            if row.timings[name].seconds < TURN_SECONDS:
                own[-1]()  # wakes the library's threads
            samples[name] += timing.passes(own, TURN_SECONDS / (10 if settings.quick else 1))
    for name, times in samples.items():
        row.timings[name].seconds = statistics.median(times)
        row.timings[name].passes = len(times)


def measure(case: Case, settings: Settings, libraries: Collection[str]) -> Row:
    inputs = case.inputs()
    ours = [
        timing.synchronized(partial(case.operation.call, *arguments), settings.device)
        for arguments in inputs
    ]
    # First of all, before the kernels hold scratch memory of this size.
    peak = timing.peak_memory(ours[0], settings.device) if case.memory_limit else None
    results = [call() for call in ours]
    right = all(_is_right(case, *pair) for pair in zip(inputs, results, strict=True))
    row = Row(case.name, len(inputs), right, case.in_mean, peak, timings={OURS: Timing(0)})

    calls = {OURS: ours}
    for peer in case.peers:
        if peer.library is None or peer.library in libraries:
            try:
                calls[peer.name], row.timings[peer.name] = _first_pass(
                    case, peer, inputs, results, settings
                )
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # a refusal, or a panic in Rust, is only a finding
                row.failures[peer.name] = _summary(error)
    del results

    # A peer far behind the best is left at its first pass; less readily if a target names it.
    best = min((one.seconds for one in row.timings.values() if one.is_peer), default=math.inf)
    too_slow = max(2 * best, SLOW_PASS_SECONDS / len(inputs))
    named = {target.against for target in case.targets}
    for name, one in row.timings.items():
        if one.seconds > too_slow * (5 if name in named else 1):
            del calls[name]
    _take_turns(row, calls, settings)

    for target in case.targets:
        ratio = row.ratio(target.against)
        row.targets[str(target)] = None if ratio is None else ratio >= target.ratio
    if case.memory_limit:
        holds = None if peak is None else peak <= case.memory_limit
        row.targets[f"≤ {case.memory_limit / 1e6:.0f} MB"] = holds
    return row


def count_launches(case: Case, row: Row, limit: int) -> None:
    """To be called after all timings: a profiler that was once attached slows each launch."""
    try:
        row.launches = timing.launches(partial(case.operation.call, *case.inputs()[0]))
    except Exception as error:
        row.failures["the profiler"] = _summary(error)
    row.targets[f"≤ {limit} launches"] = None if row.launches is None else row.launches <= limit
