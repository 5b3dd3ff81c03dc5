"""Checks boxops' results, then times it beside other libraries. A wrong result fails the run."""

import argparse
import math
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import torch

import boxops
from bench import peers, report, scenes
from bench.case import FASTEST, Settings
from bench.measure import Row, count_launches, measure
from bench.suites import DEFAULT_ON_CPU, DEFAULT_ON_GPU, SUITES


def _names(text: str, accepted: list[str]) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    if unknown := [name for name in names if name not in accepted]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(accepted)}")
    return names


def _peer_names(text: str) -> list[str]:
    return [name for name in _names(text, [*peers.MODULES, "none"]) if name != "none"]


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no regular expression: {error}") from None


def _captures(text: str) -> Path:
    for name in (*scenes.CAPTURES, *scenes.HEAD_CAPTURES, scenes.ROTATED_CAPTURE):
        if not Path(text, f"{name}.npz").is_file():
            raise argparse.ArgumentTypeError(f"{text!r} is not a folder that holds {name}.npz")
    return Path(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--captures", type=_captures, metavar="DIR", help="detector output, not generated scenes")
    add("--out", type=Path, metavar="DIR", help="where to write results.md, .json and .png")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--gpu-rows", action="store_true", help="the cases and targets of CUDA, also on a CPU")
    add(
        "--suite",
        type=lambda text: _names(text, list(SUITES)),
        metavar="LIST",
        help=f"some of {','.join(SUITES)} (default: {','.join(DEFAULT_ON_CPU)};"
        f" on CUDA {','.join(DEFAULT_ON_GPU)})",
    )
    add("--only", type=_pattern, default="", metavar="PATTERN", help="a regex on the case names")
    add(
        "--peers",
        type=_peer_names,
        default=list(peers.MODULES),
        metavar="LIST",
        help=f"none, or some of {','.join(peers.MODULES)} (default: all that are installed)",
    )
    add("--threads", type=int, default=torch.get_num_threads(), help="for every library")
    targets = boxops.build_info()["simd_targets"]
    add(
        "--simd",
        type=lambda text: _names(text, targets),
        default=targets[:1],
        metavar="LIST",
        help=f"some of {','.join(targets)}, for boxops; a target must hold on each",
    )
    add("--quick", action="store_true", help="small inputs and short timings, as a rehearsal")
    return parser


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    on_gpu = options.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("--device cuda: torch finds no GPU; --gpu-rows runs its cases on the CPU")
    if options.threads < 1:
        parser.error(f"--threads must be at least 1, not {options.threads}")
    gpu_rows = on_gpu or options.gpu_rows
    device, other_targets = torch.device(options.device), tuple(options.simd[1:])
    settings = Settings(device, gpu_rows, options.captures, options.quick, other_targets)
    suites = options.suite or (DEFAULT_ON_GPU if gpu_rows else DEFAULT_ON_CPU)
    cases = [case for suite in suites for case in SUITES[suite](settings)]
    cases = [case for case in cases if options.only.search(case.name)]
    if not cases:
        parser.error(f"--only {options.only.pattern!r} matches no case of {', '.join(suites)}")
    if options.out:
        try:
            options.out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            parser.error(f"--out must be a folder that can be written: {error}")

    torch.set_num_threads(options.threads)
    peers.configure(options.threads)
    boxops.set_simd_target(options.simd[0])
    wanted = [name for name in options.peers if not gpu_rows or name in peers.ON_CUDA]
    libraries = [name for name in wanted if peers.is_installed(name)]
    run = report.describe_run(settings, libraries, [one for one in wanted if one not in libraries])

    print(report.HEADER)
    rows: list[Row] = []
    for case in cases:
        rows.append(measure(case, settings, libraries))
        print(report.line(rows[-1]), flush=True)
        if options.out:  # after each case, so that a run that is cut short leaves its rows
            report.write(rows, run, options.out)
    for case, row in zip(cases, rows, strict=True):
        if on_gpu and case.launch_limit:
            count_launches(case, row, case.launch_limit)
            print(report.line(row), flush=True)
    if "sweep" in suites:
        rows.sort(key=lambda row: row.least_ratio(FASTEST) or math.inf)
        print("\nWorst first:\n", report.HEADER, *map(report.line, rows), sep="\n")
    if options.out:
        report.write(rows, run, options.out)
    print(*report.mean_lines(rows), "", *report.notes(rows, run), sep="\n")
    if options.out and find_spec("matplotlib"):
        from bench.plot import plot

        plot(rows, report.hardware(run), options.out / "results.png")
    elif options.out:
        print("- No plot, as matplotlib is not installed.")
    if wrong := [row.name for row in rows if not row.right]:
        print(f"boxops gave a wrong result on: {'; '.join(wrong)}", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
