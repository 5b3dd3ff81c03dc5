// The calls of merge_boxes and fuse_boxes, and how several boxes become one.
#pragma once

#include "core/problems.h"

namespace boxops {

// `nms.max_output` is `nms.count`, and the boxes are axis-aligned.
struct MergeProblem {
  NmsProblem nms;
  bool by_mean;     // else by bounds
  void* merged;     // contiguous [nms.count, 4], in the compute type; a row for each kept box
  int64_t* groups;  // [nms.count]
};

// 1 <= count <= kMaxCandidates.
struct FuseProblem {
  struct Model {
    BoxView boxes;
    Column scores, labels;
    int64_t count;
    double weight;
  };

  const Model* models;
  int64_t model_count;
  int64_t count;  // of all models' boxes
  double total_weight;
  double iou_threshold;
  bool wide;  // computes in double, else in float

  // Each has room for `count` rows.
  void* boxes;  // contiguous, in the compute type
  FloatResults scores;
  int64_t* labels;
  int64_t* fused_count;
};

// The mean of some boxes, weighted by score. They are added best first, so that every device rounds
// alike.
template <class T>
struct MeanBox {
  Box<double> sums{};
  double weight = 0;
  int64_t members = 0;

  BOXOPS_INLINE void add(const Box<T>& box, double score) {
    sums = {sums.x1 + score * box.x1, sums.y1 + score * box.y1, sums.x2 + score * box.x2,
            sums.y2 + score * box.y2};
    weight += score;
    ++members;
  }

  // The `best` member stands for a group in which it is alone, or that has no positive weight.
  BOXOPS_INLINE Box<T> result(const Box<T>& best) const {
    if (members == 1 || !(weight > 0)) return best;
    return {T(sums.x1 / weight), T(sums.y1 / weight), T(sums.x2 / weight), T(sums.y2 / weight)};
  }
};

}  // namespace boxops
