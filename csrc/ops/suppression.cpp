// The ops that suppress boxes.
#include <torch/csrc/stable/ops.h>

#include <cmath>

#include "ops/backend.h"
#include "ops/ops.h"

namespace boxops::ops {
namespace {

// The greatest double that rounds to the same float as `threshold`. A value computed in double is
// above it exactly when its float is above the threshold's.
double last_with_same_float(double threshold) {
  const float rounded = nearest_float(threshold);
  const double midpoint = (double(rounded) + std::nextafter(rounded, 2.0f)) / 2;
  return float(midpoint) == rounded ? midpoint : std::nextafter(midpoint, 0.0);
}

NmsProblem check_nms(const Tensor& box_tensor, const Tensor& score_tensor, const Tensor* idxs,
                     double iou_threshold, Limit max_output, Format format, Text metric) {
  const Argument boxes{"boxes", box_tensor}, scores{"scores", score_tensor};
  NmsProblem problem{};
  problem.boxes = box_view(boxes, format, "N");
  problem.count = boxes.size(0);
  check_candidate_count(boxes.name, problem.count);
  const bool wide = is_wide(problem.boxes.values.dtype);
  problem.formula = parse_formula(metric, MetricName::diou, format, wide);
  check_same_device(boxes, scores);
  problem.scores = column(scores, floating_array(scores), problem.count);
  if (idxs) {
    const Argument labels{"idxs", *idxs};
    check_same_device(boxes, labels);
    problem.labels = column(labels, integer_array(labels), problem.count);
  }
  check_fraction("iou_threshold", iou_threshold);
  // Rotated boxes compute in double, yet must agree with the float that `box_iou` returns.
  const bool widened = problem.formula.wide && !wide;
  problem.iou_threshold = widened ? last_with_same_float(iou_threshold) : iou_threshold;
  problem.max_output = optional_limit("max_output", max_output, problem.count);
  return problem;
}

Tensor suppress(const Tensor& boxes, const Tensor& scores, const Tensor* idxs, double iou_threshold,
                Limit max_output, Text fmt, Text metric) {
  const NmsProblem problem = check_nms(boxes, scores, idxs, iou_threshold, max_output,
                                       parse_format(fmt, Format::xyxyxyxy), metric);
  if (problem.max_output == 0) return allocate(boxes, {int64_t(0)}, Dtype::i64);
  return backend::nms(problem, boxes);
}

void check_score_threshold(double threshold) {
  if (std::isnan(threshold)) refuse("score_threshold", "be a number", "nan");
}

}  // namespace

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold, Limit max_output,
           Text fmt, Text metric) {
  return suppress(boxes, scores, nullptr, iou_threshold, max_output, fmt, metric);
}

Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& idxs,
                   double iou_threshold, Limit max_output, Text fmt, Text metric) {
  return suppress(boxes, scores, &idxs, iou_threshold, max_output, fmt, metric);
}

std::tuple<Tensor, Tensor> soft_nms(const Tensor& boxes, const Tensor& scores, double iou_threshold,
                                    double sigma, double score_threshold, Text method,
                                    const std::optional<Tensor>& idxs, Limit max_output) {
  SoftNmsProblem problem;
  problem.nms = check_nms(boxes, scores, idxs ? &*idxs : nullptr, iou_threshold, max_output,
                          Format::xyxy, "iou");
  if (method != "gaussian" && method != "linear") {
    refuse("method", "be 'gaussian' or 'linear'", "'" + method + "'");
  }
  if (!(sigma > 0)) refuse("sigma", "be above 0", describe(sigma));
  check_score_threshold(score_threshold);
  problem.decay = {method == "gaussian", sigma, iou_threshold};
  const bool wide_scores = is_wide(problem.nms.scores.values.dtype);
  problem.nms.formula.wide |= wide_scores;

  const Tensor kept = allocate(boxes, {problem.nms.max_output}, Dtype::i64);
  const Tensor decayed = allocate(boxes, {problem.nms.max_output}, float_type(wide_scores));
  if (problem.nms.max_output == 0) return {kept, decayed};
  problem.kept = kept.mutable_data_ptr<int64_t>();
  problem.scores = {decayed.mutable_data_ptr(), wide_scores};
  problem.score_threshold = problem.scores.rounded(score_threshold);
  const int64_t count = backend::soft_nms(problem, boxes);
  return {first_elements(kept, count), first_elements(decayed, count)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> multiclass_nms(
    const Tensor& box_tensor, const Tensor& score_tensor, double score_threshold,
    double iou_threshold, int64_t max_output, bool multi_label, bool class_agnostic,
    Limit max_candidates, Text fmt) {
  const Argument boxes{"boxes", box_tensor}, scores{"scores", score_tensor};
  const Format format = parse_format(fmt, Format::cxcywh);
  const bool per_class = boxes.rank() == 4;
  if ((boxes.rank() != 3 && !per_class) || boxes.size(-1) != 4) {
    boxes.refuse_shape("[B, N, 4] or [B, N, C, 4]");
  }
  if (scores.rank() != 3 || scores.size(0) != boxes.size(0) || scores.size(1) != boxes.size(1) ||
      (per_class && scores.size(2) != boxes.size(2))) {
    scores.refuse_shape("[B, N, C] to go with boxes of shape " + describe(boxes.sizes));
  }
  check_same_device(boxes, scores);
  check_score_threshold(score_threshold);
  check_fraction("iou_threshold", iou_threshold);
  check_not_negative("max_output", max_output);

  MulticlassProblem problem;
  problem.images = scores.size(0);
  problem.boxes_per_image = scores.size(1);
  problem.classes = scores.size(2);
  const int64_t candidates = problem.images ? problem.boxes_per_image * problem.classes : 0;
  check_candidate_count(scores.name, candidates);
  problem.boxes = box_view(boxes, format, "...");
  problem.formula = {MetricName::iou, false, is_wide(problem.boxes.values.dtype)};
  problem.box_strides = {boxes.stride(0), boxes.stride(1), per_class ? boxes.stride(2) : 0};
  problem.scores = floating_array(scores);
  problem.score_strides = {scores.stride(0), scores.stride(1), scores.stride(2)};
  problem.score_threshold = score_threshold;
  problem.iou_threshold = iou_threshold;
  problem.max_output = max_output;
  problem.max_candidates = optional_limit("max_candidates", max_candidates, candidates);
  problem.multi_label = multi_label;
  problem.class_agnostic = class_agnostic;

  const auto slots = [&](Dtype dtype) {
    return allocate(box_tensor, {problem.images, max_output}, dtype);
  };
  Tensor out_boxes =
      allocate(box_tensor, {problem.images, max_output, 4}, float_type(problem.formula.wide));
  Tensor out_scores = slots(float_type(is_wide(problem.scores.dtype)));
  Tensor labels = slots(Dtype::i64), indices = slots(Dtype::i64);
  Tensor counts = allocate(box_tensor, {problem.images}, Dtype::i64);
  problem.out = {out_boxes.mutable_data_ptr(), out_scores.mutable_data_ptr(),
                 labels.mutable_data_ptr<int64_t>(), indices.mutable_data_ptr<int64_t>(),
                 counts.mutable_data_ptr<int64_t>()};
  if (max_output == 0) {
    torch::stable::zero_(counts);
  } else if (problem.images > 0) {
    backend::multiclass_nms(problem, box_tensor);
  }
  return {out_boxes, out_scores, labels, indices, counts};
}

}  // namespace boxops::ops
