// One call of match_queries, and the cost of giving a truth to a query.
#pragma once

#include "core/order.h"
#include "core/power.h"
#include "core/problems.h"

namespace boxops {

// A box of a query or of a truth. The L1 distance is between the numbers as they were given.
template <class V>
struct QueryBox {
  Box<V> numbers;
  Giou::Measured<V> measured;
};

// What the softmax of one query's logits needs to know of them all.
template <class V>
struct Softmax {
  V top, sum;

  // exp(logit - top), or NaN.
  static BOXOPS_INLINE V term(V logit, V top) {
    const V below = logit - top;
    return below == below ? exponentials(Numbers<V, 1>{below}).at[0] : below;
  }

  BOXOPS_INLINE V probability(V logit) const { return term(logit, top) / sum; }
};

// Class c goes into the partial sum c % kPartialSums, so the total is the same for any vector
// width.
constexpr int kPartialSums = 16;

// `logits_at(c)` is the V that starts at class c, with -inf for those past the last.
template <class V, class LogitsAt>
BOXOPS_INLINE Softmax<Lane<V>> softmax_of(int64_t classes, LogitsAt logits_at) {
  using T = Lane<V>;
  constexpr int kWidth = sizeof(V) / sizeof(T), kVectors = kPartialSums / kWidth;
  const auto fold = [&](double start, auto value_of, auto combine) BOXOPS_LAMBDA {
    Numbers<V, kVectors> parts;
    for (V& part : parts.at) part = constant<V>(start);
    for (int64_t first = 0; first < classes; first += kPartialSums) {
      BOXOPS_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        parts.at[v] = combine(value_of(logits_at(first + v * kWidth)), parts.at[v]);
      }
    }
    auto lanes = same_bits<Numbers<T, kPartialSums>>(parts);
    BOXOPS_UNROLL
    for (int i = kPartialSums - 1; i > 0; --i) {  // as a tree, in which part i has the parent i / 2
      lanes.at[i / 2] = combine(lanes.at[i], lanes.at[i / 2]);
    }
    return lanes.at[0];
  };
  const T top = fold(
      -HUGE_VAL, [](V logit) BOXOPS_LAMBDA { return logit; },
      [](auto a, auto b) BOXOPS_LAMBDA { return greater(a, b); });
  const T sum = fold(
      0, [=](V logit) BOXOPS_LAMBDA { return Softmax<V>::term(logit, top - V{}); },
      [](auto a, auto b) BOXOPS_LAMBDA { return a + b; });
  return {top, sum};
}

// An item is one image of one decoder layer. No count is 0, and none is above kMaxCandidates.
struct QueryProblem {
  bool wide;    // computes in double, else in float
  bool focal;   // else softmax
  Batch items;  // the `first` offsets are the logits', and the `second` the boxes'
  int64_t images, queries, classes, truth_count;
  Array logits;
  int64_t query_stride, class_stride;
  BoxView boxes, truths;
  Column labels;
  int64_t truths_image_stride, labels_image_stride;
  double class_weight, l1_weight, giou_weight, alpha;
  Exponent gamma;
  int64_t* out;  // contiguous [items.count, truth_count]

  // Negative for a truth that takes no query.
  BOXOPS_INLINE int64_t label(int64_t image, int64_t truth) const {
    const int64_t given =
        load_label({labels.values, 1}, image * labels_image_stride + truth * labels.stride);
    return given < classes ? given : -1;
  }

  // Of the array that starts at element `offset`.
  template <class T>
  static BOXOPS_INLINE Box<T> numbers_of(const BoxView& view, int64_t offset, int64_t box) {
    return same_bits<Box<T>>(load_numbers<T, 4>(view, offset + box * view.box_stride));
  }

  template <class V>
  BOXOPS_INLINE QueryBox<V> measure(const Box<V>& numbers) const {
    return {numbers, Giou::measure(corners(boxes.format, numbers))};
  }

  // The class cost, from the logit of the truth's label.
  template <class V>
  BOXOPS_INLINE V focal_cost(V logit) const {
    const V small = exponentials(Numbers<V, 1>{-magnitude(logit)}).at[0];
    const V p = (logit > 0 ? constant<V>(1) : small) / (1 + small), tiny = constant<V>(1e-8);
    const V hit = constant<V>(alpha) * power(1 - p, gamma) * logarithm(p + tiny);
    const V miss = constant<V>(1 - alpha) * power(p, gamma) * logarithm((1 - p) + tiny);
    return logit == logit ? miss - hit : logit;
  }

  template <class V>
  BOXOPS_INLINE V cost(V class_cost, const QueryBox<V>& query, const QueryBox<V>& truth) const {
    const Box<V>&a = query.numbers, &b = truth.numbers;
    const V l1 = (magnitude(a.x1 - b.x1) + magnitude(a.y1 - b.y1)) +
                 (magnitude(a.x2 - b.x2) + magnitude(a.y2 - b.y2));
    const V giou = Giou::value(query.measured, truth.measured, Epsilons<V>{});
    return (constant<V>(class_weight) * class_cost + constant<V>(l1_weight) * l1) -
           constant<V>(giou_weight) * giou;
  }
};

}  // namespace boxops
