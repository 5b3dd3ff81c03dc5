// match_task_aligned.
#include "core/task_aligned.h"

#include <algorithm>

#include "api/names.h"
#include "api/results.h"

namespace boxops::api {

void match_task_aligned(Call& call, View scores, View boxes, View points, View truths, View labels,
                        int64_t topk, double alpha, double beta, double min_size, Limit final_topk,
                        Text fmt) {
  const std::vector<Text> formats{"xyxy", "xywh", "cxcywh", "cxcywhr"};
  if (!std::ranges::count(formats, fmt)) refuse_choice("fmt", formats, fmt);
  const FormatRow& format = parse_format(fmt, Formats::any);
  const std::string numbers = std::to_string(format.numbers);
  if (scores.rank() != 3) refuse_shape(scores, "[B, A, C]");
  const int64_t images = scores.size(0), anchors = scores.size(1);
  check_shape(boxes, "[B, A, " + numbers + "]", {images, anchors, format.numbers});
  check_shape(points, "[A, 2]", {anchors, 2});
  if (truths.rank() != 3) refuse_shape(truths, "[B, G, " + numbers + "]");
  const int64_t truth_count = truths.size(1);
  check_shape(truths, "[B, G, " + numbers + "]", {images, truth_count, format.numbers});
  check_shape(labels, "[B, G]", {images, truth_count});
  check_candidate_count(boxes.name, anchors);
  check_candidate_count(truths.name, truth_count);

  TaskAlignedProblem problem;
  problem.images = images;
  problem.anchor_count = anchors;
  problem.truth_count = truth_count;
  problem.classes = scores.size(2);
  problem.scores = floating_array(scores);
  problem.score_image_stride = scores.stride(0);
  problem.score_anchor_stride = scores.stride(1);
  problem.score_class_stride = scores.stride(2);
  problem.boxes = box_view(boxes, format, "B, A");
  problem.box_image_stride = boxes.stride(0);
  problem.points = {number_array(points), points.stride(0), points.stride(1), Format::xyxy, false};
  problem.truths = box_view(truths, format, "B, G");
  problem.truth_image_stride = truths.stride(0);
  problem.labels = {integer_array(labels), labels.stride(1)};
  problem.label_image_stride = labels.stride(0);
  problem.wide = Precision{*scores.dtype, *boxes.dtype, *points.dtype, *truths.dtype}.wide;
  problem.topk = optional_limit("topk", topk, anchors);
  problem.final_topk = optional_limit("final_topk", final_topk, anchors);
  problem.alpha = Exponent::of(finite_and_not_negative("alpha", alpha));
  problem.beta = Exponent::of(finite_and_not_negative("beta", beta));
  problem.min_size = finite_and_not_negative("min_size", min_size);

  problem.matches = allocate<int64_t>(call, 0, {images, anchors}, Dtype::i64);
  problem.weights = allocate<float>(call, 1, {images, anchors}, Dtype::f32);
  if (images == 0 || anchors == 0) return;
  if (truth_count > 0 && problem.classes > 0 && problem.topk > 0 && problem.final_topk > 0) {
    return call.run(&problem);
  }
  call.fill(problem.matches, 0xff, images * anchors * bytes_of(Dtype::i64));  // -1
  call.fill(problem.weights, 0, images * anchors * bytes_of(Dtype::f32));
}

}  // namespace boxops::api
