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

// A point, or the way from one to another.
template <class V>
struct Arrow {
  V x, y;
};

template <class V>
BOXOPS_INLINE Arrow<V> operator+(Arrow<V> a, Arrow<V> b) {
  return {a.x + b.x, a.y + b.y};
}

template <class V>
BOXOPS_INLINE Arrow<V> operator*(Arrow<V> a, V factor) {
  return {a.x * factor, a.y * factor};
}

template <class V>
BOXOPS_INLINE V dot(Arrow<V> a, Arrow<V> b) {
  return a.x * b.x + a.y * b.y;
}

template <class V>
BOXOPS_INLINE V cross(Arrow<V> a, Arrow<V> b) {
  return a.x * b.y - a.y * b.x;
}

// The derivative of `cross(w, a)` by w. For a polygon's edge it points outwards.
template <class V>
BOXOPS_INLINE Arrow<V> normal(Arrow<V> a) {
  return {a.y, -a.x};
}

// A point of a box, and the box's two sides.
template <class V>
struct Sides {
  Arrow<V> point, across, down;
};

// Of a point, a width, a height and an angle. An inverted box shrinks to a point. NaN stays NaN.
template <class V>
BOXOPS_INLINE Sides<V> sides_of(const Numbers<V, 5>& n) {
  const Direction<V> d = direction(n.at[4]);
  const V scale = ((n.at[2] <= 0) | (n.at[3] <= 0)) ? V{} : constant<V>(1);
  const V width = n.at[2] * scale, height = n.at[3] * scale;
  return {{n.at[0], n.at[1]},
          {width * d.cosine, -width * d.sine},
          {height * d.sine, height * d.cosine}};
}

// How far each corner lies from the centre, in units of the two sides.
BOXOPS_INLINE constexpr double corner_across(int corner) {
  return corner == 1 || corner == 2 ? 0.5 : -0.5;
}
BOXOPS_INLINE constexpr double corner_down(int corner) { return corner >= 2 ? 0.5 : -0.5; }

// The same for the centre, from the point that a format names.
BOXOPS_INLINE constexpr double centre_from_point(Format format) {
  return format == Format::xywhr ? 0.5 : 0;
}

// The shape of a caller's box, for a geometry that has `from_corners` and `from_angle`.
template <class Geometry, class T>
BOXOPS_INLINE auto load_rotated(const BoxView& view, int64_t offset) {
  static_assert(std::is_same_v<T, double>);
  if (view.format == Format::xyxyxyxy)
    return Geometry::from_corners(view, load_numbers<T, 8>(view, offset));
  return Geometry::from_angle(view, load_numbers<T, 5>(view, offset));
}

// Its corners run the way that makes `polygon_area` positive.
template <class V>
struct Quadrilateral {
  V x[4], y[4];
};

template <class V>
BOXOPS_INLINE Quadrilateral<V> as_given(const Numbers<V, 8>& n) {
  return {{n.at[0], n.at[2], n.at[4], n.at[6]}, {n.at[1], n.at[3], n.at[5], n.at[7]}};
}

// Goes round the other way, unless `keep`.
template <class V, class Mask>
BOXOPS_INLINE Quadrilateral<V> reversed_unless(Mask keep, const Quadrilateral<V>& q) {
  return {{q.x[0], keep ? q.x[1] : q.x[3], q.x[2], keep ? q.x[3] : q.x[1]},
          {q.y[0], keep ? q.y[1] : q.y[3], q.y[2], keep ? q.y[3] : q.y[1]}};
}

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

  template <class V>
  static BOXOPS_INLINE Quadrilateral<V> from_corners(const BoxView&, const Numbers<V, 8>& numbers) {
    const Quadrilateral<V> q = as_given(numbers);
    return reversed_unless(polygon_area(q) >= 0, q);
  }

  template <class V>
  static BOXOPS_INLINE Quadrilateral<V> from_angle(const BoxView& view,
                                                   const Numbers<V, 5>& numbers) {
    const Sides<V> box = sides_of(numbers);
    const double centre = centre_from_point(view.format);
    Quadrilateral<V> q;
    BOXOPS_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const Arrow<V> at = box.point + (box.across * constant<V>(centre + corner_across(corner)) +
                                       box.down * constant<V>(centre + corner_down(corner)));
      q.x[corner] = at.x, q.y[corner] = at.y;
    }
    return q;
  }

  template <class T>
  static BOXOPS_INLINE Quadrilateral<T> load(const BoxView& view, int64_t offset) {
    return load_rotated<Rotated, T>(view, offset);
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
