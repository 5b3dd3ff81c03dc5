// Puts points that are near each other next to each other. Only speed depends on how well.
#pragma once

#include "core/box.h"
#include "cpu/simd.h"

namespace boxops::cpu::BOXOPS_TARGET {

// The first coordinate grows with x, and the second with y.
using Point = Vec<float, 4>;

struct Window {
  Point low, high;
};

constexpr Window kNowhere{Point{} + kInfinity, Point{} - kInfinity};

template <class T>
BOXOPS_INLINE Point centre(const Box<T>& box) {
  return Point{float(box.x1 + box.x2), float(box.y1 + box.y2), 0, 0};
}

BOXOPS_INLINE Window widened(Window bounds, Window more) {
  return {lesser(more.low, bounds.low), greater(more.high, bounds.high)};  // passes over NaN
}

// The range of most points: the second least and greatest of a sample, which one far box cannot
// stretch.
template <class PointAt>
Window typical_range(int64_t count, int64_t samples, PointAt point_at) {
  Window first = kNowhere, second = kNowhere;
  for (int64_t i = 0; i < count; i += divide_up(count, samples)) {
    const Point point = point_at(i);
    second = widened(second, {greater(first.low, point), lesser(first.high, point)});
    first = widened(first, {point, point});
  }
  return second;
}

// A map from coordinates to small whole numbers that keeps their order.
struct Scale {
  Point origin, factor;

  // Spreads the range, and a little to each side, over [0, top].
  BOXOPS_INLINE Scale(Window range, float top) {
    const Point extent = range.high - range.low;
    const Point start = range.low - extent * 0.125f, density = top / (extent * 1.25f);
    const auto usable = (density > 0) & (density < kInfinity) & (start > -kInfinity);
    const auto finite = (range.low > -kInfinity) & (range.low < kInfinity);
    // With no extent, tell only what is below, at and above it.
    origin = usable ? start : (finite ? range.low - 1 : Point{});
    factor = usable ? density : Point{} + top / 2;
  }

  // Each coordinate as a number from 0 to `top`; NaN as 0.
  BOXOPS_INLINE auto operator()(Point point, float top) const {
    return steps(point, origin, factor, top);
  }

  // The same for a vector of coordinates `d`.
  BOXOPS_INLINE auto operator()(int d, Vec<float> numbers, float top) const {
    return steps(numbers, splat(origin[d]), splat(factor[d]), top);
  }

  template <class V>
  static BOXOPS_INLINE Vec<int32_t, sizeof(V) / 4> steps(V numbers, V origin, V factor, float top) {
    const V scaled = lesser(positive_part((numbers - origin) * factor), constant<V>(top));
    return __builtin_convertvector(scaled, Vec<int32_t, sizeof(V) / 4>);
  }
};

// Writes the points' numbers to `ids`, in strips along x that are each ordered along y, so that
// each run of `leaf` of them covers about a square.
void lay_out(const Point* points, int64_t count, int64_t leaf, uint32_t* ids, int threads);

}  // namespace boxops::cpu::BOXOPS_TARGET
