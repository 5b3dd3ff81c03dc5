// The pieces of rotated boxes' gradients. A gradient is a `Quadrilateral` of derivatives, one by
// each coordinate of the corners of `own`.
#pragma once

#include "core/rotated.h"

namespace boxops {

template <class V>
BOXOPS_INLINE Quadrilateral<V> operator+(Quadrilateral<V> a, const Quadrilateral<V>& b) {
  BOXOPS_UNROLL
  for (int i = 0; i < 4; ++i) a.x[i] += b.x[i], a.y[i] += b.y[i];
  return a;
}

template <class V>
BOXOPS_INLINE Quadrilateral<V> operator*(Quadrilateral<V> a, V factor) {
  BOXOPS_UNROLL
  for (int i = 0; i < 4; ++i) a.x[i] *= factor, a.y[i] *= factor;
  return a;
}

template <class V>
BOXOPS_INLINE Quadrilateral<V> area_gradient(const Rotated::Measured<V>& own) {
  const auto& [x, y] = own.corners;
  return Quadrilateral<V>{{y[1] - y[3], y[2] - y[0], y[3] - y[1], y[0] - y[2]},
                          {x[3] - x[1], x[0] - x[2], x[1] - x[3], x[2] - x[0]}} *
         constant<V>(0.5);
}

// For the edge from `start` along `edge`, with t from 0 to 1: the integrals of 1 and of t over the
// parts that lie within a polygon. Each edge of the polygon that crosses this one's line starts or
// ends such a part. A corner within `rounding` of the line is on it, and counts half for each side.
template <class V>
BOXOPS_INLINE Numbers<V, 2> part_within(Arrow<V> start, Arrow<V> edge,
                                        const Quadrilateral<V>& polygon, V rounding) {
  const V length = magnitude(edge.x) + magnitude(edge.y);
  const Arrow<V> forward = edge * ratio(constant<V>(1), length);
  const V per_length = ratio(constant<V>(1), dot(forward, edge));
  V along[4], aside[4], side[4];
  BOXOPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Arrow<V> corner{polygon.x[i] - start.x, polygon.y[i] - start.y};
    const V distance = cross(forward, corner);
    along[i] = dot(forward, corner) * per_length;
    aside[i] = magnitude(distance) > rounding ? distance : V{};
    side[i] = aside[i] > 0 ? constant<V>(0.5) : (aside[i] < 0 ? constant<V>(-0.5) : V{});
  }
  V whole{}, moment{};
  BOXOPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int next = (i + 1) % 4;
    const V crossing =
        along[i] + (along[next] - along[i]) * ratio(aside[i], aside[i] - aside[next]);
    const V t = lesser(positive_part(crossing), constant<V>(1)), sign = side[next] - side[i];
    whole += sign * t, moment += sign * (t * t);
  }
  return {{whole, moment * 0.5}};
}

// Of the `shared` area: moving an edge adds area wherever it runs within the other polygon. An edge
// that runs along one of the other's gets half, as tied sides of upright boxes do.
template <class V>
BOXOPS_INLINE Quadrilateral<V> shared_gradient(const Rotated::Measured<V>& own,
                                               const Rotated::Measured<V>& other, V shared) {
  if (!any(shared > 0)) return {};
  const auto extent = [](const Box<V>& box) BOXOPS_LAMBDA {
    return greater(greater(-box.x1, box.x2), greater(-box.y1, box.y2));
  };
  const V rounding = greater(extent(own.box), extent(other.box)) * 0x1p-50;
  Edges<V> edges{own.corners}, sums{};
#if defined(__CUDA_ARCH__)
#pragma unroll 1  // or it runs out of registers
#else
  BOXOPS_UNROLL
#endif
  for (int i = 0; i < 4; ++i, edges.advance(), sums.advance()) {
    const Arrow<V> edge{edges.x[1] - edges.x[0], edges.y[1] - edges.y[0]}, outwards = normal(edge);
    const Numbers<V, 2> part =
        part_within<V>({edges.x[0], edges.y[0]}, edge, other.corners, rounding);
    const V of_start = part.at[0] - part.at[1], of_end = part.at[1];
    sums.x[0] += shared > 0 ? outwards.x * of_start : V{};
    sums.y[0] += shared > 0 ? outwards.y * of_start : V{};
    sums.x[1] += shared > 0 ? outwards.x * of_end : V{};
    sums.y[1] += shared > 0 ? outwards.y * of_end : V{};
  }
  return sums;
}

// Turns derivatives by the corners into derivatives by the numbers of the box that starts at
// element `offset`, and writes them to `out`.
BOXOPS_INLINE void store_rotated_gradient(const BoxView& view, int64_t offset,
                                          const Quadrilateral<double>& g, double* out) {
  if (view.format == Format::xyxyxyxy) {
    const bool kept = polygon_area(as_given(load_numbers<double, 8>(view, offset))) >= 0;
    const Quadrilateral<double> given = reversed_unless(kept, g);
    BOXOPS_UNROLL
    for (int i = 0; i < 4; ++i) out[2 * i] = given.x[i], out[2 * i + 1] = given.y[i];
    return;
  }
  const double centre = centre_from_point(view.format);
  Sides<double> by{};
  BOXOPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Arrow<double> corner{g.x[i], g.y[i]};
    by = {by.point + corner, by.across + corner * (centre + corner_across(i)),
          by.down + corner * (centre + corner_down(i))};
  }
  const Numbers<double, 5> n = load_numbers<double, 5>(view, offset);
  const Direction<double> d = direction(n.at[4]);
  const Arrow<double> across{d.cosine, -d.sine}, down{d.sine, d.cosine};
  out[0] = by.point.x, out[1] = by.point.y;
  out[2] = dot(by.across, across), out[3] = dot(by.down, down);
  out[4] = (n.at[3] * dot(by.down, across) - n.at[2] * dot(by.across, down)) * (kPi / 180);
}

}  // namespace boxops
