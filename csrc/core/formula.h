// The table of metrics, and the way from a call's choice in it to the template that computes it.
#pragma once

#include <tuple>

#include "core/gaussian.h"
#include "core/metrics.h"

namespace boxops {

// What a metric is offered for. Kernels are compiled only for the metrics that have their use.
enum Use : unsigned { kOverlap = 1, kGradient = 2, kLoss = 4, kSuppression = 8 };

template <class Type>
struct MetricRow {
  using Metric = Type;

  const char* name;
  unsigned uses;
};

// A name has a row for each geometry that it serves. Messages list the names in this order.
inline constexpr std::tuple kMetrics{
    MetricRow<Iou<Upright>>{"iou", kOverlap | kGradient | kSuppression},
    MetricRow<Ios<Upright>>{"ios", kOverlap | kGradient | kSuppression},
    MetricRow<Iof<Upright>>{"iof", kOverlap | kGradient},
    MetricRow<Giou>{"giou", kOverlap | kGradient | kLoss},
    MetricRow<Diou>{"diou", kOverlap | kGradient | kLoss | kSuppression},
    MetricRow<Ciou>{"ciou", kOverlap | kGradient | kLoss},
    MetricRow<Iou<Rotated>>{"iou", kOverlap | kGradient | kSuppression},
    MetricRow<Ios<Rotated>>{"ios", kOverlap | kGradient | kSuppression},
    MetricRow<Iof<Rotated>>{"iof", kOverlap | kGradient},
    MetricRow<ProbIou>{"probiou", kOverlap | kGradient | kSuppression},
};
constexpr size_t kMetricCount = std::tuple_size_v<decltype(kMetrics)>;

template <size_t kRow>
using MetricAt = typename std::tuple_element_t<kRow, decltype(kMetrics)>::Metric;

struct Formula {
  uint8_t row;  // of `kMetrics`
  bool wide;    // computes in double, else in float; rotated boxes always do
};

template <class Metric, class T>
struct Chosen {};

// Calls `run(Chosen<Metric, T>{})` for the formula, which must have this use.
template <Use kUse, size_t kRow = 0, class Run>
inline __attribute__((always_inline)) void with_formula(Formula formula, const Run& run) {
  if constexpr (kRow < kMetricCount) {
    if constexpr ((std::get<kRow>(kMetrics).uses & kUse) != 0) {
      if (formula.row == kRow) {
        if constexpr (!MetricAt<kRow>::kRotated) {
          if (!formula.wide) return run(Chosen<MetricAt<kRow>, float>{});
        }
        return run(Chosen<MetricAt<kRow>, double>{});
      }
    }
    with_formula<kUse, kRow + 1>(formula, run);
  }
}

}  // namespace boxops
