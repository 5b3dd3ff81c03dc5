"""How good detections are, and why they fail: COCO and VOC metrics from tensors or files."""

from boxops import _startup

try:
    from boxops.evaluation.files import Source
    from boxops.evaluation.from_files import evaluate
    from boxops.evaluation.report import Report

    if not _startup.IS_COMMAND:  # these take tensors
        from boxops.evaluation.drawing import draw_matches, draw_nms
        from boxops.evaluation.evaluator import Evaluator
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"boxops.evaluation needs {error.name}: run `pip install 'boxops[eval]'`", name=error.name
    ) from error

__all__ = ["Evaluator", "Report", "Source", "draw_matches", "draw_nms", "evaluate"]
