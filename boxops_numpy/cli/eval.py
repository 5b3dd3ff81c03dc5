"""`boxops eval`: the report."""

from argparse import Namespace
from typing import Any

from boxops_numpy.cli import inputs
from boxops_numpy.evaluation.protocols import Protocol
from boxops_numpy.evaluation.report import PLOTS
from boxops_numpy.evaluation.scoring import score
from boxops_numpy.files.outputs import staged


def run(arguments: Namespace) -> tuple[dict[str, Any], str]:
    inputs.protect(arguments, arguments.csv)
    if arguments.plots:
        inputs.protect(arguments, *(arguments.plots / f"{name}.png" for name in PLOTS))
    protocol = Protocol(arguments.protocol, arguments.iou, arguments.max_detections)
    report = score(
        inputs.dataset(arguments, protocol, arguments.subset), protocol, arguments.diagnose
    )
    if arguments.plots:
        report.save_plots(arguments.plots)
    if arguments.csv:
        with staged(arguments.csv) as draft:
            draft.write_bytes(report.to_csv().encode("utf-8-sig"))  # spreadsheets need the mark
    return report.to_dict(), str(report)
