"""The results as a Markdown table and as JSON."""

import json
import os
import platform
import re
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import torch

import boxops
from bench import peers
from bench.case import FASTEST, Settings, Target
from bench.measure import EMPTY_CALL, MATERIAL_DIFFERENCE, OURS, Row, Timing

MEAN_TARGET = Target(FASTEST, 10)
HEADER = (
    "| case | boxops | fastest peer | its time | vs fastest | vs torchvision | target | holds |\n"
    "|---|--:|---|--:|--:|--:|---|---|"
)


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.machine()


def describe_run(settings: Settings, libraries: list[str], missing: list[str]) -> dict[str, Any]:
    on_gpu = settings.device.type == "cuda"
    return {
        "cpu": _cpu_name(),
        "cpu_count": os.cpu_count(),
        "gpu": torch.cuda.get_device_name(settings.device) if on_gpu else None,
        "system": platform.platform(),
        "inputs": "generated scenes" if settings.captures is None else "captures",
        "quick": settings.quick,
        "build": boxops.build_info(),
        "peers": peers.versions(libraries),
        "not_installed": missing,
    }


def _duration(seconds: float) -> str:
    for unit, scale in (("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.2f} s"


def _memory(timing: Timing) -> str:
    return "" if timing.peak_bytes is None else f" ({timing.peak_bytes / 1e6:.1f} MB)"


def times(ratio: float | None) -> str:
    """Rounded down, so that a narrow miss does not read as the target."""
    if ratio is None:
        return ""
    return f"{int(ratio):,}x" if ratio >= 100 else f"{int(ratio * 10) / 10}x"


def _verdict(targets: dict[str, bool | None]) -> str:
    if missed := [target for target, holds in targets.items() if holds is False]:
        return "**no**" + (f": {', '.join(missed)}" if len(targets) > 1 else "")
    if None in targets.values():
        return "not measured"
    return "yes" if targets else ""


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def line(row: Row) -> str:
    peer = row.fastest_peer()
    ours = row.timings[OURS].seconds
    asides = [
        f"{ours / one.seconds:.2f}x {name}"
        for name, one in row.timings.items()
        if name not in (OURS, EMPTY_CALL, *row.other_targets) and not one.is_peer
    ]
    if row.peak_bytes is not None:
        asides.append(f"{row.peak_bytes / 1e6:.1f} MB")
    if row.launches is not None:
        asides.append(f"{row.launches} launches")
    others = row.other_targets if peer else ()
    verdict = _verdict(row.targets)
    if False in row.targets.values() and row.is_mostly_overhead():
        verdict = f"{EMPTY_CALL} takes {_duration(row.timings[EMPTY_CALL].seconds)}"
    return _line(
        row.name,
        _duration(ours) + (f" ({', '.join(asides)})" if asides else ""),
        peer + " †" * row.timings[peer].differs if peer else "",
        _duration(row.timings[peer].seconds) + _memory(row.timings[peer]) if peer else "",
        times(row.ratio(FASTEST))
        + "".join(f", {name} {times(row.ratio(FASTEST, name))}" for name in others),
        times(row.ratio("torchvision")),
        ", ".join(row.targets),
        verdict if row.right else "**WRONG RESULT**",
    )


def mean_ratio(rows: list[Row], against: str) -> float | None:
    ratios = [ratio for row in rows if row.in_mean and (ratio := row.ratio(against))]
    return geometric_mean(ratios) if ratios else None


def mean_lines(rows: list[Row]) -> list[str]:
    mean = mean_ratio(rows, FASTEST)
    if mean is None:
        return []
    name = "**geometric mean**, NMS of 500 boxes or more"
    ratios = times(mean), times(mean_ratio(rows, "torchvision"))
    verdict = _verdict({str(MEAN_TARGET): mean >= MEAN_TARGET.ratio})
    return [_line(name, "", "", "", *ratios, str(MEAN_TARGET), verdict)]


def hardware(run: dict[str, Any]) -> str:
    build = run["build"]
    return run["gpu"] or f"{run['cpu']}, {build['threads']} threads, {build['simd_target']}"


def notes(rows: list[Row], run: dict[str, Any]) -> list[str]:
    versions = {"boxops": run["build"]["boxops"], "torch": run["build"]["torch"], **run["peers"]}
    found = [
        f"{hardware(run)}; {run['inputs']}; the time of one call, in the median pass over a case's"
        " images. In brackets after a name: the mean number of boxes.",
        ", ".join(f"{name} {version}" for name, version in versions.items()) + ".",
    ]
    if run["quick"]:
        found.append("A quick run: inputs are smaller and timings short, so verdicts mean little.")
    if run["not_installed"]:
        found.append(f"Left out, as not installed: {', '.join(run['not_installed'])}.")
    for row in rows:
        if differing := [name for name, one in row.timings.items() if one.differs]:
            found.append(
                f"† {row.name}: over {MATERIAL_DIFFERENCE:.0%} of the answer differs for"
                f" {', '.join(differing)}."
            )
        found += [f"{row.name}: {name} failed with `{why}`" for name, why in row.failures.items()]
    return [f"- {note}" for note in found]


def write(rows: list[Row], run: dict[str, Any], folder: Path) -> None:
    lines = [HEADER, *map(line, rows), *mean_lines(rows), "", *notes(rows, run), ""]
    (folder / "results.md").write_text("\n".join(lines), encoding="utf-8")
    document = {
        **run,
        "geometric_mean": mean_ratio(rows, FASTEST),
        "rows": [
            {**asdict(row), "fastest_peer": row.fastest_peer(), "ratio": row.least_ratio(FASTEST)}
            for row in rows
        ],
    }
    (folder / "results.json").write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
