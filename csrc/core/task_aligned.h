// The rules of match_task_aligned, and one checked call of it.
//
// An anchor is a candidate of each truth whose region holds its point. A truth claims the
// candidates that it fits best. An anchor that several truths claim is contested, and goes to the
// truth that overlaps it most.
#pragma once

#include "core/gaussian.h"
#include "core/metrics.h"
#include "core/order.h"
#include "core/power.h"

namespace boxops {

template <class V>
using Point = Arrow<V>;

// What the rules need to know of a kind of box:
//   Metric     the overlap of a truth and a prediction
//   Region<V>  where a truth's candidates lie: a struct of nothing but V's
//   region     reads one from a caller's array, with no side shorter than `min_size`
//   holds      whether a point is strictly inside it
//   bounds     a box that has all those points strictly inside
struct UprightAlignment {
  using Metric = Ciou;

  template <class V>
  using Region = Box<V>;

  template <class T>
  static BOXOPS_INLINE Box<T> region(const BoxView& view, int64_t offset, T min_size) {
    const Box<T> box = load_box<T>(view, offset);
    const Box<T> least = corners<T>(
        Format::cxcywh, {(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2, min_size, min_size});
    const bool narrow = box.x2 - box.x1 < min_size, low = box.y2 - box.y1 < min_size;
    return {narrow ? least.x1 : box.x1, low ? least.y1 : box.y1, narrow ? least.x2 : box.x2,
            low ? least.y2 : box.y2};
  }

  template <class V>
  static BOXOPS_INLINE auto holds(const Box<V>& region, const Point<V>& point) {
    return touches(region, {point.x, point.y, point.x, point.y});
  }

  template <class T>
  static BOXOPS_INLINE Box<T> bounds(const Box<T>& region) {
    return region;
  }
};

// For cxcywhr boxes; always in double.
struct RotatedAlignment {
  using Metric = ProbIou;

  template <class V>
  struct Region {
    Point<V> centre;
    Arrow<V> across;  // along the width, and of length 1
    V half_width, half_height;
  };

  static BOXOPS_INLINE Region<double> region(const BoxView& view, int64_t offset, double min_size) {
    const Numbers<double, 5> box = load_numbers<double, 5>(view, offset);
    const Direction<double> turn = direction(box.at[4]);
    return {{box.at[0], box.at[1]},
            {turn.cosine, -turn.sine},
            greater(min_size, box.at[2]) / 2,
            greater(min_size, box.at[3]) / 2};
  }

  template <class V>
  static BOXOPS_INLINE auto holds(const Region<V>& region, const Point<V>& point) {
    const Arrow<V> offset{point.x - region.centre.x, point.y - region.centre.y};
    return (magnitude(dot(region.across, offset)) < region.half_width) &
           (magnitude(cross(region.across, offset)) < region.half_height);
  }

  static BOXOPS_INLINE Box<double> bounds(const Region<double>& region) {
    const Arrow<double> centre = region.centre, across = region.across;
    // The margins outweigh all rounding. `across` has another length only for absurd angles, and
    // the sum is NaN for an infinite side: then every point is looked at.
    const auto reach = [&](double middle, double of_width, double of_height) BOXOPS_LAMBDA {
      const double sum =
          magnitude(of_width) * region.half_width + magnitude(of_height) * region.half_height;
      const bool ordinary = sum == sum && magnitude(dot(across, across) - 1) < 1e-9;
      return ordinary ? sum * (1 + 1e-6) + magnitude(middle) * 0x1p-51 + 1e-300 : HUGE_VAL;
    };
    const double dx = reach(centre.x, across.x, across.y), dy = reach(centre.y, across.y, across.x);
    return {centre.x - dx, centre.y - dy, centre.x + dx, centre.y + dy};
  }
};

// How well a prediction fits a truth. Neither number is negative or NaN.
template <class T>
struct Fit {
  T metric, overlap;
};

// An anchor's weight, from its own fit and the largest numbers among its truth's anchors.
template <class T>
BOXOPS_INLINE float anchor_weight(const Fit<T>& own, const Fit<T>& largest) {
  return float(own.metric * largest.overlap / (largest.metric + T(1e-9)));
}

// An anchor in one truth's order: by falling metric, then by rising number.
template <class T>
struct RankedAnchor {
  T metric;
  int32_t anchor;

  BOXOPS_INLINE bool beats(const RankedAnchor& other) const {
    return metric > other.metric || (metric == other.metric && anchor < other.anchor);
  }
};

// No count is 0, and the anchors and truths of an image are at most kMaxCandidates each.
// 1 <= topk <= anchor_count.
struct TaskAlignedProblem {
  bool wide;  // computes in double, else in float; rotated boxes always do
  int64_t images, anchor_count, truth_count, classes;
  Array scores;
  int64_t score_image_stride, score_anchor_stride, score_class_stride;
  BoxView boxes, truths;
  BoxView points;  // of two numbers each
  Column labels;
  int64_t box_image_stride, truth_image_stride, label_image_stride;
  int64_t topk;
  int64_t final_topk;  // `anchor_count` for no limit
  Exponent alpha, beta;
  double min_size;
  int64_t* matches;  // contiguous [images, anchor_count]
  float* weights;    // the same

  // The element of `scores` that anchor 0 has for a truth's class; none for padding.
  struct ScoreColumn {
    bool exists;
    int64_t offset;
  };

  BOXOPS_INLINE ScoreColumn score_column(int64_t image, int64_t truth) const {
    const int64_t label =
        load_label({labels.values, 1}, image * label_image_stride + truth * labels.stride);
    if (label < 0 || label >= classes) return {false, 0};
    return {true, image * score_image_stride + label * score_class_stride};
  }

  template <class T>
  BOXOPS_INLINE T score(const ScoreColumn& column, int64_t anchor) const {
    return load_float<T>(scores, column.offset + anchor * score_anchor_stride);
  }

  template <class T>
  BOXOPS_INLINE Point<T> point(int64_t anchor) const {
    const Numbers<T, 2> numbers = load_numbers<T, 2>(points, anchor * points.box_stride);
    return {numbers.at[0], numbers.at[1]};
  }

  template <class Alignment, class T>
  BOXOPS_INLINE auto region(int64_t image, int64_t truth) const {
    return Alignment::region(truths, image * truth_image_stride + truth * truths.box_stride,
                             T(min_size));
  }

  template <class Alignment, class T>
  BOXOPS_INLINE auto measured_truth(int64_t image, int64_t truth) const {
    return measured<typename Alignment::Metric, T>(truths, image * truth_image_stride, truth);
  }

  // Of two measured boxes. NaN counts as 0, here and in `metric`.
  template <class Alignment, class Measured>
  static BOXOPS_INLINE auto overlap(const Measured& truth, const Measured& box) {
    using V = decltype(box.area);
    const V epsilon = constant<V>(1e-7);  // as `box_iou` has by default
    return positive_part(Alignment::Metric::value(truth, box, Epsilons<V>{V{}, epsilon, epsilon}));
  }

  template <class V>
  BOXOPS_INLINE V metric(V score, V overlap) const {
    return positive_part(power(positive_part(score), alpha) * power(overlap, beta));
  }
};

// Calls `run(alignment, T{})` with the call's kind of box and compute type.
template <class Run>
inline __attribute__((always_inline)) void with_alignment(const TaskAlignedProblem& problem,
                                                          const Run& run) {
  if (problem.boxes.format == Format::cxcywhr) return run(RotatedAlignment{}, double{});
  problem.wide ? run(UprightAlignment{}, double{}) : run(UprightAlignment{}, float{});
}

}  // namespace boxops
