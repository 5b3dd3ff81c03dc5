// Intersection over union and the suppression test: the one copy that every kernel uses.
#pragma once

#include "core/box.h"

namespace boxops {

template <class V>
BOXOPS_INLINE V area(const Box<V>& box) {
  return (box.x2 - box.x1) * (box.y2 - box.y1);
}

// The shared area: +0 unless its width and height are both positive.
template <class V>
BOXOPS_INLINE V intersection(const Box<V>& a, const Box<V>& b) {
  const V width = lesser(a.x2, b.x2) - greater(a.x1, b.x1);
  const V height = lesser(a.y2, b.y2) - greater(a.y1, b.y1);
  return positive_part(positive_part(width) * height);
}

template <class V>
BOXOPS_INLINE V over_union(V shared, V area1, V area2) {
  return shared / ((area1 + area2) - shared);
}

// The area to divide by, chosen once a box so that no pair needs a special case. A box with a NaN
// coordinate gets NaN, which spreads to its every IoU. One with no positive area intersects
// nothing, so any positive number gives it the IoU +0.
template <class V>
BOXOPS_INLINE V divisor_area(const Box<V>& box, V area) {
  const auto numbers =
      (box.x1 == box.x1) & (box.y1 == box.y1) & (box.x2 == box.x2) & (box.y2 == box.y2);
  return numbers ? (area > 0 ? area : V{} + 1) : area;
}

// A metric is what the kernels are templates over.
//   Shape<V>      what is stored of a box: a struct of nothing but V's
//   load          reads one from a caller's array
//   Measured<V>   a shape with what `value` needs of it, worked out once by `measure`; V's only
//   value         the entry of the pairwise matrix
//   suppresses    `value(measure(kept), measure(other)) > threshold`, for a threshold in [0, 1]
struct Iou {
  template <class V>
  using Shape = Box<V>;

  template <class V>
  struct Measured {
    Box<V> box;
    V area;
  };

  template <class T>
  static BOXOPS_INLINE Box<T> load(const BoxView& view, int64_t offset) {
    return load_box<T>(view, offset);
  }

  template <class V>
  static BOXOPS_INLINE Measured<V> measure(const Box<V>& box) {
    return {box, divisor_area(box, area(box))};
  }

  template <class V>
  static BOXOPS_INLINE V value(const Measured<V>& a, const Measured<V>& b) {
    return over_union(intersection(a.box, b.box), a.area, b.area);
  }

  // Plain areas do here: where they differ from `divisor_area`, the quotient is 0 or NaN.
  template <class V>
  static BOXOPS_INLINE auto suppresses(const Box<V>& kept, const Box<V>& other, V threshold) {
    const V shared = intersection(kept, other);
    if constexpr (std::is_floating_point_v<V>) {
      if (shared == 0) return false;  // most pairs, and a lone division is dear
    }
    return over_union(shared, area(kept), area(other)) > threshold;
  }
};

}  // namespace boxops
