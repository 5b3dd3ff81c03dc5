"""`boxops_numpy.evaluation`, for tensors on any device and for distributed runs."""

from boxops.evaluation.tensors import Evaluator, draw_matches, draw_nms
from boxops_numpy.evaluation import Report, Source, evaluate

__all__ = ["Evaluator", "Report", "Source", "draw_matches", "draw_nms", "evaluate"]
