// Matches detections to truths and accumulates precision and recall, for COCO and for VOC.
#pragma once

#include <cstdint>
#include <span>

#include "core/export.h"

namespace boxops::evaluation {

constexpr int kMaxThresholds = 64;  // one bit each
constexpr int kMaxAreaRanges = 8;   // likewise

// What `Results::matches` holds for a detection that found no truth.
constexpr int32_t kFalsePositive = -1;
constexpr int32_t kIgnored = -2;

struct Boxes {
  int64_t count;
  const double* xywh;     // [count, 4]
  const double* corners;  // [count, 8] on both sides if the boxes are rotated, and else null
  const int32_t* images;  // equal scores rank by image, then by index
  const int32_t* labels;  // in [0, classes)
};

struct Problem {
  int64_t classes;
  Boxes truths;
  const double* truth_areas;  // one that is not positive, or NaN, stands for the box's own
  const bool* truth_ignored;  // crowds under COCO's rules, difficult ones under VOC's
  Boxes detections;
  const double* scores;
};

struct Rules {
  bool voc;
  std::span<const double> thresholds;     // of IoU: positive and rising
  int counted;                            // the threshold whose single matches are reported
  std::span<const double> area_ranges;    // [ranges, 2]; single matches are those of the first
  std::span<const int64_t> caps;          // detections for each image and class, rising
  std::span<const double> recall_points;  // AP samples these; with none, it is the whole area

  int ranges() const { return int(area_ranges.size() / 2); }
};

// AP and recall are NaN for a class with no truth to find.
struct Results {
  double* average_precision;  // [classes, ranges, thresholds]
  double* recall;             // [classes, ranges, thresholds, caps]
  int64_t* counts;            // [classes, 3]: true positives, false positives, misses
  int32_t* matches;           // [detections]: a truth's index, kFalsePositive or kIgnored
  // [truths, 2]: the score and the precision at each true positive, best first. A class's rows
  // start at the number of truths in the classes before it.
  double* curves;
};

BOXOPS_EXPORT void evaluate(const Problem& problem, const Rules& rules, const Results& results,
                            int threads);

}  // namespace boxops::evaluation
