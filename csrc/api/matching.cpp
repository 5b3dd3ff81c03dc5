// The ops that pair the boxes of two sides.
#include "core/matching.h"

#include <algorithm>

#include "api/names.h"
#include "api/results.h"
#include "core/anchors.h"

namespace boxops::api {

void match_anchors(Call& call, View truths, View anchors, double high_threshold,
                   double low_threshold, bool allow_low_quality_matches) {
  const FormatRow& format = parse_format("xyxy", Formats::upright);
  AnchorProblem problem;
  problem.truths = box_view(truths, format, "N");
  problem.anchors = box_view(anchors, format, "A");
  check_fraction("high_threshold", high_threshold);
  check_fraction("low_threshold", low_threshold);
  if (low_threshold > high_threshold) {
    refuse("low_threshold", "be at most high_threshold, " + describe(high_threshold),
           describe(low_threshold));
  }
  problem.truth_count = truths.size(0);
  const int64_t count = problem.anchor_count = anchors.size(0);
  check_candidate_count(truths.name, problem.truth_count);
  const Precision precision{*truths.dtype, *anchors.dtype};
  problem.formula = parse_formula("iou", kOverlap, format, precision.wide);

  problem.matches = allocate<int64_t>(call, 0, {count}, Dtype::i64);
  problem.ious = {allocate(call, 1, {count}, float_type(precision.wide_result)),
                  precision.wide_result};
  problem.high_threshold = problem.ious.rounded(high_threshold);
  problem.low_threshold = problem.ious.rounded(low_threshold);
  problem.keep_best_anchors = allow_low_quality_matches;
  if (count == 0) return;
  if (problem.truth_count > 0) return call.run(&problem);
  static_assert(kBelow == -1, "whose bytes are all ones");
  call.fill(problem.matches, 0xff, count * bytes_of(Dtype::i64));
  call.fill(problem.ious.data, 0, count * bytes_of(float_type(precision.wide_result)));
}

void match_boxes(Call& call, View detections, View truths, Text method, double iou_threshold,
                 OptionalView scores, Text fmt) {
  const FormatRow& format = parse_format(fmt, Formats::any);
  MatchProblem problem{};
  problem.detections = box_view(detections, format, "N");
  problem.truths = box_view(truths, format, "N");
  const int64_t count = problem.detection_count = detections.size(0);
  const int64_t truth_count = problem.truth_count = truths.size(0);
  check_candidate_count(detections.name, count);
  check_candidate_count(truths.name, truth_count);
  problem.method = parse_choice<MatchMethod>("method", method,
                                             {{"best_truth", MatchMethod::best_truth},
                                              {"best_detection", MatchMethod::best_detection},
                                              {"greedy", MatchMethod::greedy},
                                              {"optimal", MatchMethod::optimal}});
  check_fraction("iou_threshold", iou_threshold);
  if (scores) {
    problem.scores = column(*scores, number_array(*scores), count);
  } else if (problem.method == MatchMethod::greedy) {
    refuse("scores", "be given for the method 'greedy'", "None");
  }
  const Precision precision{*detections.dtype, *truths.dtype};
  problem.rotated = format.rotated;
  problem.wide = precision.wide || format.rotated;

  const int64_t most = problem.method == MatchMethod::best_truth ? count
                       : problem.method == MatchMethod::best_detection
                           ? truth_count
                           : std::min(count, truth_count);
  OpenResult pairs(call, 0, most, Dtype::i64, 2);
  OpenResult ious(call, 1, most, float_type(precision.wide_result));
  int64_t found = 0;
  problem.pairs = pairs.data<int64_t>();
  problem.ious = {ious.data(), precision.wide_result};
  problem.pair_count = &found;
  problem.iou_threshold = problem.ious.rounded(iou_threshold);
  if (count > 0 && truth_count > 0) call.run(&problem);
  pairs.close(found);
  ious.close(found);
}

}  // namespace boxops::api
