// One call of each op, checked and reduced to raw pointers: what a kernel is handed.
#pragma once

#include "core/decay.h"
#include "core/formula.h"

namespace boxops {

// Kernels number the boxes of one suppression, and the candidates of one image, in 32 bits.
constexpr int64_t kMaxCandidates = (int64_t(1) << 31) - 1;
constexpr int kMaxBatchDimensions = 8;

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

// Pairs of boxes: each of `boxes1` with each of `boxes2`, or, if `aligned`, with the one in its own
// row, and then `columns` is 1. No count is 0.
struct Pairs {
  Formula formula;
  Epsilons<double> epsilons;
  bool aligned;
  bool loss;  // 1 - the metric; only with `aligned`
  BoxView boxes1, boxes2;
  int64_t rows, columns;
  Batch batch;

  template <class V>
  BOXOPS_INLINE Epsilons<V> epsilons_as() const {
    return {constant<V>(epsilons.area), constant<V>(epsilons.diagonal),
            constant<V>(epsilons.aspect)};
  }
};

// Results that are double if an input is, and else float, though they may be computed in double.
struct FloatResults {
  void* data;
  bool wide;

  template <class T>
  BOXOPS_INLINE void set(int64_t index, T value) const {
    if (sizeof(T) == 8 && wide) {
      static_cast<T*>(data)[index] = value;
    } else {
      static_cast<float*>(data)[index] = float(value);
    }
  }

  // `value` as it would be stored.
  template <class T>
  BOXOPS_INLINE T rounded(T value) const {
    return wide || sizeof(T) == 4 ? value : T(nearest_float(value));
  }
};

struct IouProblem {
  Pairs pairs;
  FloatResults out;  // contiguous [batch.count, rows, columns]
};

// The gradient by `pairs.boxes1`. For the other side's, the caller swaps the two. A box's sum over
// the columns is cut into runs, each added up in order, so it does not depend on any schedule.
struct GradientProblem {
  Pairs pairs;
  bool swapped;
  Array incoming;  // [batch.count, rows, columns], the last two with these strides
  int64_t row_stride, column_stride;
  int64_t run_length, runs;
  void* out;  // contiguous [runs, batch.count, rows, the numbers of a box], in the compute type

  BOXOPS_INLINE int64_t incoming_offset(int64_t item, int64_t row, int64_t column) const {
    return item * pairs.rows * pairs.columns + row * row_stride + column * column_stride;
  }

  // What is stored for a sum of the metric's gradients, if the boxes are upright.
  template <class V>
  BOXOPS_INLINE Box<V> finished(const Box<V>& sum) const {
    return gradient_in(pairs.boxes1.format, pairs.loss ? sum * constant<V>(-1) : sum);
  }
};

// 1 <= truth_count <= kMaxCandidates, and anchor_count >= 1.
struct AnchorProblem {
  Formula formula;
  BoxView truths, anchors;
  int64_t truth_count, anchor_count;
  double high_threshold, low_threshold;
  bool keep_best_anchors;
  int64_t* matches;   // [anchor_count]
  FloatResults ious;  // [anchor_count]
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
  int64_t* kept;        // [max_output]
  int64_t* kept_count;  // host memory
};

// `formula.wide` also if the scores are double. `nms.iou_threshold` is not read.
struct SoftNmsProblem {
  NmsProblem nms;
  Decay decay;
  double score_threshold;  // already rounded to the type of `scores`
  FloatResults scores;     // [max_output]
};

// images >= 1 and max_output >= 1; 0 <= max_candidates <= boxes * classes <= kMaxCandidates.
struct MulticlassProblem {
  struct Strides {
    int64_t image, box, label;

    BOXOPS_INLINE int64_t offset(int64_t i, int64_t b, int64_t l) const {
      return i * image + b * box + l * label;
    }
  };

  // Contiguous [images, max_output], with all the numbers of a box. The kernel writes the padding
  // too.
  struct Detections {
    FloatResults boxes;  // upright ones as xyxy in the compute type; rotated ones as they came
    void* scores;        // double for double scores, else float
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
