// From what a call asks for to the template that computes it.
#pragma once

#include "core/metrics.h"
#include "core/rotated.h"

namespace boxops {

enum class MetricName : uint8_t { iou, ios, diou, iof, giou, ciou };

// Rotated boxes have `iou`, `ios` and `iof`. Suppression has `iou`, `ios` and `diou`.
struct Formula {
  MetricName metric;
  bool rotated;
  bool wide;  // computes in double, else in float; rotated boxes always do
};

template <class Metric, class T>
struct Chosen {};

// Each of these calls `run(Chosen<Metric, T>{})`, and compiles it for the formulas that it covers.

template <class Metric, class Run>
inline __attribute__((always_inline)) auto with_precision(Formula formula, const Run& run) {
  return formula.wide ? run(Chosen<Metric, double>{}) : run(Chosen<Metric, float>{});
}

template <class Run>
inline __attribute__((always_inline)) auto with_suppression_formula(Formula formula,
                                                                    const Run& run) {
  const bool iou = formula.metric == MetricName::iou;
  if (formula.rotated) {
    return iou ? run(Chosen<Iou<Rotated>, double>{}) : run(Chosen<Ios<Rotated>, double>{});
  }
  if (iou) return with_precision<Iou<Upright>>(formula, run);
  if (formula.metric == MetricName::ios) return with_precision<Ios<Upright>>(formula, run);
  return with_precision<Diou>(formula, run);
}

template <class Run>
inline __attribute__((always_inline)) void with_upright_formula(Formula formula, const Run& run) {
  switch (formula.metric) {
    case MetricName::iou:
      return with_precision<Iou<Upright>>(formula, run);
    case MetricName::ios:
      return with_precision<Ios<Upright>>(formula, run);
    case MetricName::iof:
      return with_precision<Iof<Upright>>(formula, run);
    case MetricName::giou:
      return with_precision<Giou>(formula, run);
    case MetricName::diou:
      return with_precision<Diou>(formula, run);
    case MetricName::ciou:
      return with_precision<Ciou>(formula, run);
  }
}

template <class Run>
inline __attribute__((always_inline)) void with_formula(Formula formula, const Run& run) {
  if (!formula.rotated) return with_upright_formula(formula, run);
  if (formula.metric == MetricName::iof) return run(Chosen<Iof<Rotated>, double>{});
  if (formula.metric == MetricName::ios) return run(Chosen<Ios<Rotated>, double>{});
  run(Chosen<Iou<Rotated>, double>{});
}

}  // namespace boxops
