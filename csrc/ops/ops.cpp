// The ops, for every device: check the arguments, allocate the result, call the back end.
#include <torch/csrc/stable/ops.h>

#include <cmath>
#include <stdexcept>

#include "ops/backend.h"

namespace boxops::ops {
namespace {

Dtype float_type(bool wide) { return wide ? Dtype::f64 : Dtype::f32; }

Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2, const std::string& fmt) {
  const Argument first{"boxes1", boxes1}, second{"boxes2", boxes2};
  const Format format = parse_format("fmt", fmt);
  if (first.rank() < 2 || first.size(-1) != 4) first.refuse_shape("[..., N, 4]");
  if (second.rank() < 2 || second.size(-1) != 4) second.refuse_shape("[..., M, 4]");
  check_same_device(first, second);

  IouProblem problem;
  problem.boxes1 = box_view(first, format);
  problem.boxes2 = box_view(second, format);
  const Dtype type1 = problem.boxes1.values.dtype, type2 = problem.boxes2.values.dtype;
  problem.formula = {is_wide(type1) || is_wide(type2)};
  problem.wide_out = type1 == Dtype::f64 || type2 == Dtype::f64;
  problem.rows = first.size(-2);
  problem.columns = second.size(-2);
  std::vector<int64_t> shape{problem.rows, problem.columns};
  problem.batch = broadcast_batch(first, second, shape);

  Tensor out = allocate(boxes1, shape, float_type(problem.wide_out));
  problem.out = out.mutable_data_ptr();
  if (out.numel() > 0) backend::box_iou(problem, boxes1);
  return out;
}

Tensor suppress(const Argument& boxes, const Argument& scores, const Argument* labels,
                double iou_threshold, std::optional<int64_t> max_output, const std::string& fmt) {
  const Format format = parse_format("fmt", fmt);
  if (boxes.rank() != 2 || boxes.size(1) != 4) boxes.refuse_shape("[N, 4]");
  check_iou_threshold(iou_threshold);

  NmsProblem problem{};
  problem.count = boxes.size(0);
  check_candidate_count(boxes.name, problem.count);
  problem.boxes = box_view(boxes, format);
  problem.formula = {is_wide(problem.boxes.values.dtype)};
  check_same_device(boxes, scores);
  problem.scores = column(scores, floating_array(scores), problem.count);
  if (labels) {
    check_same_device(boxes, *labels);
    problem.labels = column(*labels, integer_array(*labels), problem.count);
  }
  problem.iou_threshold = iou_threshold;
  problem.max_output = optional_limit("max_output", max_output, problem.count);

  if (problem.max_output == 0) return allocate(boxes.tensor, {int64_t(0)}, Dtype::i64);
  return backend::nms(problem, boxes.tensor);
}

Tensor nms(const Tensor& boxes, const Tensor& scores, double iou_threshold,
           std::optional<int64_t> max_output, const std::string& fmt) {
  return suppress({"boxes", boxes}, {"scores", scores}, nullptr, iou_threshold, max_output, fmt);
}

Tensor batched_nms(const Tensor& boxes, const Tensor& scores, const Tensor& idxs,
                   double iou_threshold, std::optional<int64_t> max_output,
                   const std::string& fmt) {
  const Argument labels{"idxs", idxs};
  return suppress({"boxes", boxes}, {"scores", scores}, &labels, iou_threshold, max_output, fmt);
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> multiclass_nms(
    const Tensor& box_tensor, const Tensor& score_tensor, double score_threshold,
    double iou_threshold, int64_t max_output, bool multi_label, bool class_agnostic,
    std::optional<int64_t> max_candidates, const std::string& fmt) {
  const Argument boxes{"boxes", box_tensor}, scores{"scores", score_tensor};
  const Format format = parse_format("fmt", fmt);
  const bool per_class = boxes.rank() == 4;
  if ((boxes.rank() != 3 && !per_class) || boxes.size(-1) != 4) {
    boxes.refuse_shape("[B, N, 4] or [B, N, C, 4]");
  }
  if (scores.rank() != 3 || scores.size(0) != boxes.size(0) || scores.size(1) != boxes.size(1) ||
      (per_class && scores.size(2) != boxes.size(2))) {
    scores.refuse_shape("[B, N, C] to go with boxes of shape " + describe(boxes.sizes));
  }
  check_same_device(boxes, scores);
  if (std::isnan(score_threshold)) {
    throw std::invalid_argument("score_threshold must be a number, got nan");
  }
  check_iou_threshold(iou_threshold);
  check_not_negative("max_output", max_output);

  MulticlassProblem problem;
  problem.images = scores.size(0);
  problem.boxes_per_image = scores.size(1);
  problem.classes = scores.size(2);
  const int64_t candidates = problem.images ? problem.boxes_per_image * problem.classes : 0;
  check_candidate_count(scores.name, candidates);
  problem.boxes = box_view(boxes, format);
  problem.formula = {is_wide(problem.boxes.values.dtype)};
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

}  // namespace

// Saved models hold these schemas: a released one only gains trailing arguments with defaults.
void define_schemas(Library& library) {
  library.def("box_iou(Tensor boxes1, Tensor boxes2, str fmt='xyxy') -> Tensor");
  library.def(
      "nms(Tensor boxes, Tensor scores, float iou_threshold, int? max_output=None, "
      "str fmt='xyxy') -> Tensor");
  library.def(
      "batched_nms(Tensor boxes, Tensor scores, Tensor idxs, float iou_threshold, "
      "int? max_output=None, str fmt='xyxy') -> Tensor");
  library.def(
      "multiclass_nms(Tensor boxes, Tensor scores, float score_threshold, float iou_threshold, "
      "int max_output=300, bool multi_label=False, bool class_agnostic=False, "
      "int? max_candidates=None, str fmt='xyxy') "
      "-> (Tensor boxes, Tensor scores, Tensor labels, Tensor indices, Tensor counts)");
}

void register_kernels(Library& library) {
  library.impl("box_iou", TORCH_BOX(&box_iou));
  library.impl("nms", TORCH_BOX(&nms));
  library.impl("batched_nms", TORCH_BOX(&batched_nms));
  library.impl("multiclass_nms", TORCH_BOX(&multiclass_nms));
}

}  // namespace boxops::ops
