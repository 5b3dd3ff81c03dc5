"""How good detections are, and why they fail: COCO and VOC metrics from arrays or files."""

try:
    from boxops_numpy.evaluation.drawing import draw_matches, draw_nms
    from boxops_numpy.evaluation.evaluator import Evaluator
    from boxops_numpy.evaluation.from_files import evaluate
    from boxops_numpy.evaluation.report import Report
    from boxops_numpy.files import Source
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'evaluation needs {error.name}: run `pip install "boxops[eval]"`', name=error.name
    ) from error

__all__ = ["Evaluator", "Report", "Source", "draw_matches", "draw_nms", "evaluate"]
