// The pieces of the metrics' gradients. A gradient is a `Box` of derivatives, one by each
// coordinate of the box `own`. Where a minimum or maximum is tied, each side gets half, as in
// torch.
#pragma once

#include "core/iou.h"

namespace boxops {

template <class V>
BOXOPS_INLINE Box<V> operator+(const Box<V>& a, const Box<V>& b) {
  return {a.x1 + b.x1, a.y1 + b.y1, a.x2 + b.x2, a.y2 + b.y2};
}

template <class V>
BOXOPS_INLINE Box<V> operator*(const Box<V>& a, V factor) {
  return {a.x1 * factor, a.y1 * factor, a.x2 * factor, a.y2 * factor};
}

// 1 if a > b, a half if they are equal, else 0.
template <class V>
BOXOPS_INLINE V tie_share(V a, V b) {
  return a > b ? constant<V>(1) : (a == b ? constant<V>(0.5) : V{});
}

template <class V>
BOXOPS_INLINE Box<V> area_gradient(const Box<V>& own) {
  const V width = own.x2 - own.x1, height = own.y2 - own.y1;
  return {-height, -width, height, width};
}

// 0 for boxes that only touch.
template <class V>
BOXOPS_INLINE Box<V> intersection_gradient(const Box<V>& own, const Box<V>& other) {
  const Size<V> size = intersection_size(own, other);
  const auto overlap = (size.width > 0) & (size.height > 0);
  const V width = overlap ? size.width : V{}, height = overlap ? size.height : V{};
  return {-height * tie_share(own.x1, other.x1), -width * tie_share(own.y1, other.y1),
          height * tie_share(other.x2, own.x2), width * tie_share(other.y2, own.y2)};
}

// The gradient of a function of `enclosing_size`, given its derivatives by that width and height.
template <class V>
BOXOPS_INLINE Box<V> enclosing_gradient(const Box<V>& own, const Box<V>& other, Size<V> by) {
  // Around two inverted boxes a side may be clamped at 0.
  by.width = greater(own.x2, other.x2) < lesser(own.x1, other.x1) ? V{} : by.width;
  by.height = greater(own.y2, other.y2) < lesser(own.y1, other.y1) ? V{} : by.height;
  return {-by.width * tie_share(other.x1, own.x1), -by.height * tie_share(other.y1, own.y1),
          by.width * tie_share(own.x2, other.x2), by.height * tie_share(own.y2, other.y2)};
}

// Each geometry has these two, for its measured boxes.
template <class V>
BOXOPS_INLINE Box<V> area_gradient(const Upright::Measured<V>& own) {
  return area_gradient(own.box);
}

template <class V>
BOXOPS_INLINE Box<V> shared_gradient(const Upright::Measured<V>& own,
                                     const Upright::Measured<V>& other, V) {
  return intersection_gradient(own.box, other.box);
}

// Of the intersection over (the union + `epsilon`), for two measured boxes.
template <class Geometry = Upright, class M, class V>
BOXOPS_INLINE auto iou_gradient(const M& own, const M& other, V epsilon) {
  const V shared = Geometry::shared(own, other);
  const V inverse = 1 / (((own.area + other.area) - shared) + epsilon), iou = shared * inverse;
  return shared_gradient(own, other, shared) * ((1 + iou) * inverse) +
         area_gradient(own) * (-iou * inverse);
}

// Turns derivatives by the corners into derivatives by the numbers of an axis-aligned format.
template <class V>
BOXOPS_INLINE Box<V> gradient_in(Format format, const Box<V>& g) {
  if (format == Format::xyxy) return g;
  if (format == Format::xywh) return {g.x1 + g.x2, g.y1 + g.y2, g.x2, g.y2};
  return {g.x1 + g.x2, g.y1 + g.y2, (g.x2 - g.x1) / 2, (g.y2 - g.y1) / 2};
}

}  // namespace boxops
