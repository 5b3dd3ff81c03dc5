// One call of match_boxes.
#pragma once

#include "core/problems.h"

namespace boxops {

enum class MatchMethod : uint8_t { best_truth, best_detection, greedy, optimal };

// Both counts are from 1 to kMaxCandidates.
struct MatchProblem {
  MatchMethod method;
  bool rotated;  // and then `wide`
  bool wide;     // computes in double, else in float
  BoxView detections, truths;
  int64_t detection_count, truth_count;
  Column scores;         // of any number type; null data: all are equal
  double iou_threshold;  // already rounded to the type of `ious`
  int64_t* pairs;        // [as many as the method can give, 2]
  FloatResults ious;
  int64_t* pair_count;  // host memory
};

}  // namespace boxops
