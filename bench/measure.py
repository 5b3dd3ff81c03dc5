"""Checks and times one case."""

import math
import statistics
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor

import boxops
from bench import timing
from bench.case import FASTEST, Arguments, Call, Case, Peer, Settings
from bench.operations import identical

OURS = "boxops"
EMPTY_CALL = "a call on two boxes"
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
    peak_bytes: int | None = None  # of the peer that a memory target names


@dataclass
class Row:
    name: str
    images: int
    right: bool
    in_mean: bool
    peak_bytes: int | None = None
    launches: int | None = None
    timings: dict[str, Timing] = field(default_factory=dict)
    other_targets: tuple[str, ...] = ()  # the timings that are boxops' on other SIMD targets
    failures: dict[str, str] = field(default_factory=dict)
    targets: dict[str, bool | None] = field(default_factory=dict)  # None: not measured

    def fastest_peer(self) -> str | None:
        peers = {name: one.seconds for name, one in self.timings.items() if one.is_peer}
        return min(peers, key=peers.__getitem__, default=None)

    def ratio(self, against: str, ours: str = OURS) -> float | None:
        """How many times faster than `against` we are."""
        name = self.fastest_peer() if against == FASTEST else against
        if name is None or name not in self.timings:
            return None
        return self.timings[name].seconds / self.timings[ours].seconds

    def least_ratio(self, against: str) -> float | None:
        """On the slowest SIMD target."""
        slowest = max((OURS, *self.other_targets), key=lambda name: self.timings[name].seconds)
        return self.ratio(against, slowest)

    def is_mostly_overhead(self) -> bool:
        """Whether the same call on next to no boxes takes over half of the time."""
        return (self.least_ratio(EMPTY_CALL) or 0) > 0.5


@contextmanager
def _turn_of(name: str, row: Row, case: Case) -> Iterator[None]:
    """Sets up what the calls timed as `name` need."""
    if name not in (OURS, EMPTY_CALL, *row.other_targets):
        with next(peer for peer in case.peers if peer.name == name).context():
            yield
        return
    usual = boxops.build_info()["simd_target"]
    boxops.set_simd_target(name if name in row.other_targets else usual)
    try:
        with case.context():
            yield
    finally:
        boxops.set_simd_target(usual)


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def _is_right(case: Case, arguments: Arguments, result: Any) -> bool:
    if not any(isinstance(value, Tensor) and value.is_cuda for value in arguments):
        return case.operation.is_right(result, *case.as_plain(*arguments))
    on_cpu = [value.cpu() if isinstance(value, Tensor) else value for value in arguments]
    return identical(result, case.function()(*on_cpu))


def _first_pass(
    case: Case, peer: Peer, inputs: list[Arguments], results: list[Any], settings: Settings
) -> tuple[list[Call], Timing]:
    """Prepares a peer, then times it once on each input and compares its answers with ours."""
    prepared = [peer.prepare(*case.as_plain(*arguments)) for arguments in inputs]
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
    first = Timing(statistics.fmean(seconds), differs=differs, is_peer=bool(peer.library))
    if case.memory_target and case.memory_target.against == peer.name:
        first.peak_bytes = timing.peak_memory(calls[0], settings.device)
    return calls, first


def _take_turns(row: Row, case: Case, calls: dict[str, list[Call]], settings: Settings) -> None:
    """A peer far behind the best drops out early; less readily if a target names it."""
    named = {target.against for target in case.targets}
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(1 if settings.quick else ROUNDS):
        best = min((one.seconds for one in row.timings.values() if one.is_peer), default=math.inf)
        too_slow = max(2 * best, SLOW_PASS_SECONDS / row.images)
        for name, own in calls.items():
            one = row.timings[name]
            limit = 5 * too_slow if name in named else 2 * best if turn else too_slow
            if one.is_peer and one.seconds > limit:
                continue
            timing.wait_until_idle(settings.device)
            with _turn_of(name, row, case):
                if one.seconds < TURN_SECONDS:
                    own[-1]()  # wakes the library's threads
                samples[name] += timing.passes(own, TURN_SECONDS / (10 if settings.quick else 1))
            one.seconds, one.passes = statistics.median(samples[name]), len(samples[name])


def measure(case: Case, settings: Settings, libraries: Collection[str]) -> Row:
    inputs, function = case.inputs(), case.function()

    def bound(inputs: list[Arguments]) -> list[Call]:
        return [timing.synchronized(partial(function, *one), settings.device) for one in inputs]

    calls = dict.fromkeys((OURS, *settings.simd_targets), bound(inputs))
    if case.smallest:
        calls[EMPTY_CALL] = bound(case.smallest()[:1])
    row = Row(case.name, len(inputs), False, case.in_mean, other_targets=settings.simd_targets)
    row.timings = {name: Timing(0) for name in calls}
    with _turn_of(OURS, row, case):
        # First of all, before the kernels hold scratch memory of this size.
        if case.memory_limit or case.memory_target:
            row.peak_bytes = timing.peak_memory(calls[OURS][0], settings.device)
        results = [call() for call in calls[OURS]]
    row.right = all(_is_right(case, *pair) for pair in zip(inputs, results, strict=True))
    for name in row.other_targets:
        with _turn_of(name, row, case):
            row.right &= all(map(identical, (call() for call in calls[name]), results))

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

    _take_turns(row, case, calls, settings)

    for target in case.targets:
        ratio = row.least_ratio(target.against)
        row.targets[str(target)] = None if ratio is None else ratio >= target.ratio
    if case.memory_limit:
        holds = None if row.peak_bytes is None else row.peak_bytes <= case.memory_limit
        row.targets[f"≤ {case.memory_limit / 1e6:.0f} MB"] = holds
    if wanted := case.memory_target:
        ours, theirs = row.peak_bytes, row.timings.get(wanted.against, Timing(0)).peak_bytes
        holds = None if ours is None or theirs is None else theirs >= wanted.ratio * ours
        row.targets[f"{wanted} in memory"] = holds
    return row


def count_launches(case: Case, row: Row, limit: int) -> None:
    """To be called after all timings: a profiler that was once attached slows each launch."""
    try:
        row.launches = timing.launches(partial(case.function(), *case.inputs()[0]))
    except Exception as error:
        row.failures["the profiler"] = _summary(error)
    row.targets[f"≤ {limit} launches"] = None if row.launches is None else row.launches <= limit
