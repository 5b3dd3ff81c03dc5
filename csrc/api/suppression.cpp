// The ops that suppress boxes.
#include <cmath>

#include "api/names.h"
#include "api/results.h"
#include "core/merging.h"

namespace boxops::api {
namespace {

// The greatest double that rounds to the same float as `threshold`. A value computed in double is
// above it exactly when its float is above the threshold's.
double last_with_same_float(double threshold) {
  const float rounded = nearest_float(threshold);
  const double midpoint = (double(rounded) + std::nextafter(rounded, 2.0f)) / 2;
  return float(midpoint) == rounded ? midpoint : std::nextafter(midpoint, 0.0);
}

// `wide_boxes` is whether the boxes' type alone would make the kernel compute in double.
template <class Problem>
void set_threshold(Problem& problem, double threshold, bool wide_boxes) {
  // Rotated boxes compute in double, yet must agree with the float that `box_iou` returns.
  const bool widened = problem.formula.wide && !wide_boxes;
  problem.iou_threshold = widened ? last_with_same_float(threshold) : threshold;
  problem.boxes.deviations = deviations_for(problem.iou_threshold);
}

NmsProblem check_nms(View boxes, const View& scores, OptionalView idxs, double iou_threshold,
                     Limit max_output, Text fmt, Text metric) {
  const FormatRow& format = parse_format(fmt, Formats::any);
  NmsProblem problem{};
  problem.boxes = box_view(boxes, format, "N");
  problem.count = boxes.size(0);
  check_candidate_count(boxes.name, problem.count);
  const bool wide = Precision{*boxes.dtype}.wide;
  problem.formula = parse_formula(metric, kSuppression, format, wide);
  problem.scores = column(scores, floating_array(scores), problem.count);
  if (idxs) problem.labels = column(*idxs, integer_array(*idxs), problem.count);
  check_fraction("iou_threshold", iou_threshold);
  set_threshold(problem, iou_threshold, wide);
  problem.max_output = optional_limit("max_output", max_output, problem.count);
  return problem;
}

void check_score_threshold(double threshold) {
  if (std::isnan(threshold)) refuse("score_threshold", "be a number", "nan");
}

void suppress(Call& call, NmsProblem problem) {
  OpenResult kept(call, 0, problem.max_output, Dtype::i64);
  int64_t count = 0;
  problem.kept = kept.data<int64_t>();
  problem.kept_count = &count;
  if (problem.max_output > 0) call.run(&problem);
  kept.close(count);
}

}  // namespace

void nms(Call& call, View boxes, View scores, double iou_threshold, Limit max_output, Text fmt,
         Text metric) {
  suppress(call, check_nms(boxes, scores, std::nullopt, iou_threshold, max_output, fmt, metric));
}

void batched_nms(Call& call, View boxes, View scores, View idxs, double iou_threshold,
                 Limit max_output, Text fmt, Text metric) {
  suppress(call, check_nms(boxes, scores, idxs, iou_threshold, max_output, fmt, metric));
}

void merge_boxes(Call& call, View boxes, View scores, double iou_threshold, OptionalView idxs,
                 Text metric, Text method) {
  MergeProblem problem;
  NmsProblem& nms = problem.nms;
  nms = check_nms(boxes, scores, idxs, iou_threshold, std::nullopt, "xyxy", metric);
  problem.by_mean = parse_choice<bool>("method", method, {{"enclose", false}, {"mean", true}});

  OpenResult merged(call, 0, nms.count, float_type(nms.formula.wide), 4);
  OpenResult kept(call, 1, nms.count, Dtype::i64);
  int64_t count = 0;
  problem.merged = merged.data();
  nms.kept = kept.data<int64_t>();
  nms.kept_count = &count;
  problem.groups = allocate<int64_t>(call, 2, {nms.count}, Dtype::i64);
  if (nms.count > 0) call.run(&problem);
  merged.close(count);
  kept.close(count);
}

void soft_nms(Call& call, View boxes, View scores, double iou_threshold, double sigma,
              double score_threshold, Text method, OptionalView idxs, Limit max_output) {
  SoftNmsProblem problem;
  problem.nms = check_nms(boxes, scores, idxs, iou_threshold, max_output, "xyxy", "iou");
  const bool gaussian =
      parse_choice<bool>("method", method, {{"gaussian", true}, {"linear", false}});
  if (!(sigma > 0)) refuse("sigma", "be above 0", describe(sigma));
  check_score_threshold(score_threshold);
  problem.decay = {gaussian, sigma, iou_threshold};
  const bool wide_scores = Precision{*scores.dtype}.wide_result;
  problem.nms.formula.wide |= wide_scores;

  OpenResult kept(call, 0, problem.nms.max_output, Dtype::i64);
  OpenResult decayed(call, 1, problem.nms.max_output, float_type(wide_scores));
  int64_t count = 0;
  problem.nms.kept = kept.data<int64_t>();
  problem.nms.kept_count = &count;
  problem.scores = {decayed.data(), wide_scores};
  problem.score_threshold = problem.scores.rounded(score_threshold);
  if (problem.nms.max_output > 0) call.run(&problem);
  kept.close(count);
  decayed.close(count);
}

void multiclass_nms(Call& call, View boxes, View scores, double score_threshold,
                    double iou_threshold, int64_t max_output, bool multi_label, bool class_agnostic,
                    Limit max_candidates, Text fmt, Text metric) {
  const FormatRow& format = parse_format(fmt, Formats::any);
  const bool per_class = boxes.rank() == 4;
  if ((boxes.rank() != 3 && !per_class) || boxes.size(-1) != format.numbers) {
    const std::string numbers = std::to_string(format.numbers);
    refuse_shape(boxes, "[B, N, " + numbers + "] or [B, N, C, " + numbers + "]");
  }
  if (scores.rank() != 3 || scores.size(0) != boxes.size(0) || scores.size(1) != boxes.size(1) ||
      (per_class && scores.size(2) != boxes.size(2))) {
    refuse_shape(scores, "[B, N, C] to go with boxes of shape " + describe(boxes.sizes));
  }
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
  const bool wide = Precision{*boxes.dtype}.wide;
  problem.formula = parse_formula(metric, kSuppression, format, wide);
  problem.box_strides = {boxes.stride(0), boxes.stride(1), per_class ? boxes.stride(2) : 0};
  problem.scores = floating_array(scores);
  problem.score_strides = {scores.stride(0), scores.stride(1), scores.stride(2)};
  problem.score_threshold = score_threshold;
  set_threshold(problem, iou_threshold, wide);
  problem.max_output = max_output;
  problem.max_candidates = optional_limit("max_candidates", max_candidates, candidates);
  problem.multi_label = multi_label;
  problem.class_agnostic = class_agnostic;

  const int64_t images = problem.images;
  const Dtype score_type = float_type(Precision{*scores.dtype}.wide_result);
  problem.out = {{allocate(call, 0, {images, max_output, format.numbers}, float_type(wide)), wide},
                 allocate(call, 1, {images, max_output}, score_type),
                 allocate<int64_t>(call, 2, {images, max_output}, Dtype::i64),
                 allocate<int64_t>(call, 3, {images, max_output}, Dtype::i64),
                 allocate<int64_t>(call, 4, {images}, Dtype::i64)};
  if (images == 0) return;
  if (max_output > 0) return call.run(&problem);
  call.fill(problem.out.counts, 0, images * bytes_of(Dtype::i64));
}

}  // namespace boxops::api
