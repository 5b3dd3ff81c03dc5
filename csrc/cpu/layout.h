// Puts points that are near each other next to each other. Only speed depends on how well.
#pragma once

#include "cpu/reach.h"

namespace boxops::cpu::BOXOPS_TARGET {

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
    const Point start = range.low - extent * 0.125f, steps = top / (extent * 1.25f);
    const auto usable = (steps > 0) & (steps < kInfinity) & (start > -kInfinity);
    const auto finite = (range.low > -kInfinity) & (range.low < kInfinity);
    // With no extent, tell only what is below, at and above it.
    origin = usable ? start : (finite ? range.low - 1 : Point{});
    factor = usable ? steps : Point{} + top / 2;
  }

  // Each coordinate as a number from 0 to `top`; NaN as 0.
  BOXOPS_INLINE Vec<int32_t, 4> operator()(Point point, float top) const {
    const Point scaled = lesser(positive_part((point - origin) * factor), Point{} + top);
    return __builtin_convertvector(scaled, Vec<int32_t, 4>);
  }
};

// Writes the points' numbers to `ids`, in strips along x that are each ordered along y, so that
// each run of `leaf` of them covers about a square.
void lay_out(const Point* points, int64_t count, int64_t leaf, uint32_t* ids, int threads);

}  // namespace boxops::cpu::BOXOPS_TARGET
