"""How good detections are, and why they fail: COCO and VOC metrics from tensors or files."""

try:
    from boxops.evaluation.drawing import draw_matches, draw_nms
    from boxops.evaluation.evaluator import Evaluator, evaluate
    from boxops.evaluation.files import Source
    from boxops.evaluation.report import Report
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"boxops.evaluation needs {error.name}: run `pip install 'boxops[eval]'`", name=error.name
    ) from error

__all__ = ["Evaluator", "Report", "Source", "draw_matches", "draw_nms", "evaluate"]
