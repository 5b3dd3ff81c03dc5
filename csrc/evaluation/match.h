// Pairs detections with truths, for match_boxes and the diagnosis.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/box.h"

namespace boxops::evaluation {

template <class T>
struct Sides {
  std::span<const Box<T>> detections, truths;  // under 2**31 each
  Array scores;                                // of the detections, or null
  T iou_threshold;
  bool narrow;  // IoUs are rounded to float
};

// A box of the other side.
struct Choice {
  double iou = 0;
  int32_t box = -1;  // none
};

// Each detection's best truth; of equal ones, the first.
template <class T>
std::vector<Choice> choose_best(const Sides<T>& sides, int threads);

// The same by falling score, among the truths that are still free.
template <class T>
std::vector<Choice> choose_greedily(const Sides<T>& sides, int threads);

// All that each detection may choose, in no order: a CSR matrix.
struct Options {
  std::vector<int64_t> starts;  // [detections + 1]
  std::vector<int32_t> truths;
  std::vector<double> ious;
};

template <class T>
Options list_options(const Sides<T>& sides);

}  // namespace boxops::evaluation
