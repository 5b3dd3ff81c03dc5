"""Clocks and memory gauges."""

import ctypes
import re
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from bench.case import Call


def wait_until_idle(device: torch.device) -> None:
    """Waits for the last library's worker threads to stop spinning, for a second at most."""
    if device.type != "cpu":
        return  # they do not compete with a GPU, which slows down when left idle
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def synchronized(call: Call, device: torch.device) -> Call:
    """`call`, returning only when the device has finished."""
    if device.type == "cpu":
        return call
    wait = torch.cuda.current_stream(device).synchronize
    wait()

    def call_and_wait() -> object:
        result = call()
        wait()
        return result

    return call_and_wait


def passes(calls: Sequence[Call], seconds: float) -> list[float]:
    """The seconds a call in each pass over `calls`, for as many passes as start in `seconds`."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not times:
        for call in calls:
            call()
        times.append((time.perf_counter() - start) / len(calls))
    return times


def launches(call: Call) -> int:
    """How many kernels and memsets `call` starts on the GPU."""
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    events = [one for one in profile.events() if one.device_type == torch.profiler.DeviceType.CUDA]
    if not events:
        raise RuntimeError("it recorded nothing on the GPU")
    return sum(not event.name.startswith("Memcpy") for event in events)


def _peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_memory(call: Call, device: torch.device) -> int | None:
    """The bytes that `call` adds at its peak, or None where the system does not tell."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or the call reuses freed pages unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    except OSError:
        return None
    before = _peak_resident_bytes()
    call()
    return _peak_resident_bytes() - before
