// One call of each op, checked and reduced to raw pointers: what a back end is handed.
#pragma once

#include "core/iou.h"

namespace boxops {

// Kernels number the boxes of one suppression, and the candidates of one image, in 32 bits.
constexpr int64_t kMaxCandidates = (int64_t(1) << 31) - 1;
constexpr int kMaxBatchDimensions = 8;

// Which formula a call wants, and in which type.
struct Formula {
  bool wide;  // double, else float
};

template <class Metric_, class T_>
struct Chosen {
  using Metric = Metric_;
  using T = T_;
};

// Calls `run(Chosen<Metric, T>{})`.
template <class Run>
inline __attribute__((always_inline)) auto with_formula(Formula formula, Run run) {
  return formula.wide ? run(Chosen<Iou, double>{}) : run(Chosen<Iou, float>{});
}

// The leading dimensions of two box arrays, broadcast against each other.
struct Batch {
  struct Offsets {
    int64_t first, second;
  };

  int64_t count;  // the product of `sizes`
  int dimensions;
  int64_t sizes[kMaxBatchDimensions];  // innermost first
  Offsets strides[kMaxBatchDimensions];

  // The element at which item `index` starts in each array.
  BOXOPS_INLINE Offsets offsets(int64_t index) const {
    Offsets sum{0, 0};
    for (int d = 0; d < kMaxBatchDimensions; ++d) {
      if (d == dimensions) break;
      const int64_t outer = d + 1 == dimensions ? 0 : index / sizes[d];
      const int64_t position = index - outer * sizes[d];
      sum.first += position * strides[d].first;
      sum.second += position * strides[d].second;
      index = outer;
    }
    return sum;
  }
};

// No count is 0.
struct IouProblem {
  Formula formula;
  BoxView boxes1, boxes2;
  int64_t rows, columns;
  Batch batch;
  void* out;      // contiguous [batch.count, rows, columns]
  bool wide_out;  // double, else float; only with `formula.wide`
};

// 1 <= max_output <= count <= kMaxCandidates.
struct NmsProblem {
  Formula formula;
  BoxView boxes;
  Column scores;
  Column labels;  // null data: all boxes are one group
  int64_t count;
  int64_t max_output;
  double iou_threshold;
};

// images >= 1 and max_output >= 1; 0 <= max_candidates <= boxes * classes <= kMaxCandidates.
struct MulticlassProblem {
  struct Strides {
    int64_t image, box, label;

    BOXOPS_INLINE int64_t offset(int64_t i, int64_t b, int64_t l) const {
      return i * image + b * box + l * label;
    }
  };

  // Contiguous [images, max_output], with 4 numbers a box. A back end writes the padding too.
  struct Detections {
    void* boxes;   // in the compute type
    void* scores;  // double for double scores, else float
    int64_t* labels;
    int64_t* indices;
    int64_t* counts;  // [images]
  };

  Formula formula;
  int64_t images, boxes_per_image, classes;
  BoxView boxes;
  Strides box_strides;  // `label` is 0 when the classes share a box
  Array scores;
  Strides score_strides;
  double score_threshold;  // rounded to the type of `out.scores` before it is compared
  double iou_threshold;
  int64_t max_output;
  int64_t max_candidates;
  bool multi_label;
  bool class_agnostic;
  Detections out;
};

}  // namespace boxops
