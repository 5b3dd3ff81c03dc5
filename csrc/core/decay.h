// What Soft-NMS does to a score.
#pragma once

#include "core/elementary.h"

namespace boxops {

struct Decay {
  bool gaussian;  // else linear
  double sigma;
  double iou_threshold;

  // The factors for boxes that have these IoUs with the one just taken: 1 for 0 and for NaN.
  template <class V, int kCount>
  BOXOPS_INLINE Numbers<V, kCount> factors(Numbers<V, kCount> ious) const {
    if (gaussian) {
      for (V& iou : ious.at) iou = iou > 0 ? -(iou * iou) / constant<V>(sigma) : V{};
      return exponentials(ious);
    }
    for (V& iou : ious.at) iou = iou > constant<V>(iou_threshold) ? 1 - iou : constant<V>(1);
    return ious;
  }
};

}  // namespace boxops
