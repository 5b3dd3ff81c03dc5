// What Soft-NMS does to a score.
#pragma once

#include "core/elementary.h"

namespace boxops {

struct Decay {
  bool gaussian;  // else linear
  double sigma;
  double iou_threshold;

  // The factor for a box that has this IoU with the one just taken: 1 for 0 and for NaN.
  template <class V>
  BOXOPS_INLINE V factor(V iou) const {
    if (!gaussian) return iou > constant<V>(iou_threshold) ? 1 - iou : constant<V>(1);
    return iou > 0 ? exponential(-(iou * iou) / constant<V>(sigma)) : constant<V>(1);
  }
};

}  // namespace boxops
