"""`boxops eval`: the report."""

from argparse import Namespace
from typing import Any

from boxops.cli import inputs
from boxops.evaluation.files.outputs import staged
from boxops.evaluation.protocols import Protocol
from boxops.evaluation.scoring import score


def run(arguments: Namespace) -> tuple[dict[str, Any], str]:
    inputs.protect(arguments, arguments.csv)
    protocol = Protocol(arguments.protocol, arguments.iou, arguments.max_detections)
    report = score(inputs.dataset(arguments, protocol), protocol, arguments.diagnose)
    if arguments.plots:
        report.save_plots(arguments.plots)
    if arguments.csv:
        with staged(arguments.csv) as draft:
            draft.write_bytes(report.to_csv().encode("utf-8-sig"))  # spreadsheets need the mark
    return report.to_dict(), str(report)
