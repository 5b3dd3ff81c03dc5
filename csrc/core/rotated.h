// Rotated boxes, as polygons with four corners, always in double.
//
// A polygon is a signed sum of the regions under its edges. So the area that two polygons share is
// a signed sum over pairs of edges, and what remains of it after cancelling is half the area
// between the two edges of each pair. Nothing is clipped or sorted, and each term is continuous in
// the corners: equal boxes and shared edges are not special cases.
#pragma once

#include "core/elementary.h"
#include "core/iou.h"

namespace boxops {

// Its corners run the way that makes `polygon_area` positive.
template <class V>
struct Quadrilateral {
  V x[4], y[4];
};

template <class V>
BOXOPS_INLINE V polygon_area(const Quadrilateral<V>& q) {
  return ((q.x[2] - q.x[0]) * (q.y[3] - q.y[1]) - (q.x[3] - q.x[1]) * (q.y[2] - q.y[0])) * 0.5;
}

// Goes round a polygon. The current edge runs from corner 0 to corner 1.
template <class V>
struct Edges : Quadrilateral<V> {
  using Quadrilateral<V>::x, Quadrilateral<V>::y;

  BOXOPS_INLINE void advance() { *this = {{{x[1], x[2], x[3], x[0]}, {y[1], y[2], y[3], y[0]}}}; }

  BOXOPS_INLINE V slope() const { return ratio(y[1] - y[0], x[1] - x[0]); }
  BOXOPS_INLINE V left() const { return lesser(x[0], x[1]); }
  BOXOPS_INLINE V right() const { return greater(x[0], x[1]); }
  BOXOPS_INLINE V sign() const { return x[1] > x[0] ? constant<V>(1) : constant<V>(-1); }
};

// Twice the area between two edges, over the span of x that they have in common.
template <class V>
BOXOPS_INLINE V twice_area_between(const Edges<V>& a, const Edges<V>& b) {
  const V left = greater(a.left(), b.left()), width = lesser(a.right(), b.right()) - left;
  if constexpr (kIsScalar<V>) {
    if (!(width > 0)) return 0;
  }
  const V gap0 = (a.y[0] - b.y[0]) + (a.slope() * (left - a.x[0]) - b.slope() * (left - b.x[0]));
  const V gap1 = gap0 + (a.slope() - b.slope()) * width;
  // A trapezium, or two triangles where the edges cross.
  const V both = magnitude(gap0) + magnitude(gap1), crossed = positive_part(-(gap0 * gap1));
  const V height = both - (crossed + crossed) / greater(both, constant<V>(1e-300));
  return width > 0 ? width * height : V{};
}

template <class V>
BOXOPS_INLINE V polygon_intersection(const Quadrilateral<V>& first,
                                     const Quadrilateral<V>& second) {
  Edges<V> a{first}, b{second};
  V sum{};
#if defined(__CUDA_ARCH__)
#pragma unroll 1  // or it runs out of registers
#else
  BOXOPS_UNROLL
#endif
  for (int pair = 0; pair < 16; ++pair) {
    sum -= a.sign() * b.sign() * twice_area_between(a, b);
    b.advance();
    if (pair % 4 == 3) a.advance();
  }
  return sum * 0.25;
}

// A geometry, as `Upright` describes.
struct Rotated {
  static constexpr bool kRotated = true;

  template <class V>
  using Shape = Quadrilateral<V>;

  template <class V>
  struct Measured {
    Box<V> box;
    V area;
    Quadrilateral<V> corners;
  };

  template <class T>
  static BOXOPS_INLINE Quadrilateral<T> load(const BoxView& view, int64_t offset) {
    static_assert(std::is_same_v<T, double>);
    if (view.format == Format::xyxyxyxy) {
      const Numbers<T, 8> n = load_numbers<T, 8>(view, offset);
      const Quadrilateral<T> q{{n.at[0], n.at[2], n.at[4], n.at[6]},
                               {n.at[1], n.at[3], n.at[5], n.at[7]}};
      if (polygon_area(q) >= 0) return q;
      return {{q.x[0], q.x[3], q.x[2], q.x[1]}, {q.y[0], q.y[3], q.y[2], q.y[1]}};
    }
    const Numbers<T, 5> n = load_numbers<T, 5>(view, offset);
    const Direction d = direction(n.at[4]);
    // An inverted box shrinks to a point. NaN stays NaN.
    const T scale = ((n.at[2] <= 0) | (n.at[3] <= 0)) ? 0 : 1;
    const T width = n.at[2] * scale, height = n.at[3] * scale;
    const T ux = width * d.cosine, uy = -width * d.sine;
    const T vx = height * d.sine, vy = height * d.cosine;
    // How far along each side the given point lies.
    const T low = view.format == Format::cxcywhr ? -0.5 : 0, high = low + 1;
    const T x = n.at[0], y = n.at[1];
    return {{x + (low * ux + low * vx), x + (high * ux + low * vx), x + (high * ux + high * vx),
             x + (low * ux + high * vx)},
            {y + (low * uy + low * vy), y + (high * uy + low * vy), y + (high * uy + high * vy),
             y + (low * uy + high * vy)}};
  }

  template <class V>
  static BOXOPS_INLINE Measured<V> sketch(const Quadrilateral<V>& q) {
    return {{lesser(lesser(q.x[0], q.x[1]), lesser(q.x[2], q.x[3])),
             lesser(lesser(q.y[0], q.y[1]), lesser(q.y[2], q.y[3])),
             greater(greater(q.x[0], q.x[1]), greater(q.x[2], q.x[3])),
             greater(greater(q.y[0], q.y[1]), greater(q.y[2], q.y[3]))},
            polygon_area(q),
            q};
  }

  // A polygon with no area gets bounds that meet nothing, and the divisor 1.
  template <class V>
  static BOXOPS_INLINE Measured<V> measure(const Quadrilateral<V>& q) {
    Measured<V> measured = sketch(q);
    const auto empty = measured.area <= 0;
    measured.box.x2 = empty ? measured.box.x1 : measured.box.x2;
    measured.area = empty ? constant<V>(1) : measured.area;
    return measured;
  }

  // It reads only the bounds and the areas.
  template <class M>
  static BOXOPS_INLINE auto shared_at_most(const M& a, const M& b) {
    return lesser(lesser(a.area, b.area), intersection(a.box, b.box));
  }

  template <class V>
  static BOXOPS_INLINE V shared(const Measured<V>& a, const Measured<V>& b) {
    const V bound = shared_at_most(a, b);
    if (!any(bound > 0)) return V{};
    // For polygons that are apart the terms cancel, but only to within their rounding. A gap is
    // rounded relative to the polygons' heights, however small it is itself.
    const V heights = (a.box.y2 - a.box.y1) + (b.box.y2 - b.box.y1);
    const V rounding = positive_part(intersection_size(a.box, b.box).width) * heights * 4e-15;
    const V area = polygon_intersection(a.corners, b.corners);
    return area > rounding ? lesser(area, bound) : V{};
  }
};

}  // namespace boxops
