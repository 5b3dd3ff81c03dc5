// The rules of match_anchors.
#pragma once

#include "core/arithmetic.h"

namespace boxops {

constexpr int64_t kBelow = -1, kBetween = -2;

// Whether `iou` replaces `best` in a running maximum. As in torch.max, the first NaN wins.
template <class V>
BOXOPS_INLINE auto improves(V iou, V best) {
  return ((iou > best) | (iou != iou)) & (best == best);
}

// Whether an anchor is one of a truth's best. A truth that overlaps no anchor has none.
template <class V>
BOXOPS_INLINE auto is_best_anchor(V iou, V best_of_truth) {
  return (iou == best_of_truth) & (iou > 0);
}

template <class T>
BOXOPS_INLINE int64_t anchor_match(int64_t best_truth, T iou, T low, T high) {
  return iou < low ? kBelow : iou < high ? kBetween : best_truth;
}

}  // namespace boxops
