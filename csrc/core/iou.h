// Intersection over union of axis-aligned boxes: the one copy that every kernel uses.
#pragma once

#include "core/box.h"

namespace boxops {

template <class V>
BOXOPS_INLINE V area(const Box<V>& box) {
  return (box.x2 - box.x1) * (box.y2 - box.y1);
}

template <class V>
struct Size {
  V width, height;
};

// Negative for boxes that are apart. With a NaN coordinate, here and below, it is the box's area
// that makes the metric NaN.
template <class V>
BOXOPS_INLINE Size<V> intersection_size(const Box<V>& a, const Box<V>& b) {
  return {lesser_number(a.x2, b.x2) - greater_number(a.x1, b.x1),
          lesser_number(a.y2, b.y2) - greater_number(a.y1, b.y1)};
}

// The shared area: +0 unless its width and height are both positive.
template <class V>
BOXOPS_INLINE V intersection(const Box<V>& a, const Box<V>& b) {
  const Size<V> size = intersection_size(a, b);
  return positive_part(positive_part(size.width) * size.height);
}

// True of all boxes with a positive `intersection`, and cheaper.
template <class V>
BOXOPS_INLINE auto touches(const Box<V>& a, const Box<V>& b) {
  return (a.x1 < b.x2) & (b.x1 < a.x2) & (a.y1 < b.y2) & (b.y1 < a.y2);
}

// Of the least box that holds both.
template <class V>
BOXOPS_INLINE Size<V> enclosing_size(const Box<V>& a, const Box<V>& b) {
  return {positive_part(greater_number(a.x2, b.x2) - lesser_number(a.x1, b.x1)),
          positive_part(greater_number(a.y2, b.y2) - lesser_number(a.y1, b.y1))};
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

// A geometry says what a box is.
//   Shape<V>        what is stored of a box: a struct of nothing but V's
//   load            reads one from a caller's array
//   Measured<V>     a shape with its bounding `box` and `area`, worked out once; V's only
//   measure         with the `divisor_area`
//   sketch          a cheaper `measure` that is good for deciding whether an overlap is above 0..1
//   shared          the area of the intersection
//   shared_at_most  a cheap bound on it
//   kRotated        whether a shape is more than its bounding box. A pair then costs so much that
//                   kernels compare the bounds first
struct Upright {
  static constexpr bool kRotated = false;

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

  // Where the plain area differs from the divisor, every overlap is at most 0, or NaN.
  template <class V>
  static BOXOPS_INLINE Measured<V> sketch(const Box<V>& box) {
    return {box, area(box)};
  }

  template <class M>
  static BOXOPS_INLINE auto shared(const M& a, const M& b) {
    return intersection(a.box, b.box);
  }

  template <class M>
  static BOXOPS_INLINE auto shared_at_most(const M& a, const M& b) {
    return shared(a, b);
  }
};

}  // namespace boxops
