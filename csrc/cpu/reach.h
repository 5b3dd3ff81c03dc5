// Which boxes a kept box might suppress. Each box is a point with four coordinates, and a kept box
// has a window that holds the point of every box that it suppresses, rounding included. The window
// may hold others: the exact test follows.
#pragma once

#include <cfloat>

#include "core/box.h"
#include "cpu/simd.h"

namespace boxops::cpu::BOXOPS_TARGET {

// The first coordinate grows with x, and the second with y.
using Point = Vec<float, 4>;

// Closed on both sides. It holds no point with a NaN.
struct Window {
  Point low, high;
};

constexpr float kInfinity = __builtin_inff();
constexpr Window kEverywhere{Point{} - kInfinity, Point{} + kInfinity};
constexpr Window kNowhere{kEverywhere.high, kEverywhere.low};

template <class T>
BOXOPS_INLINE bool has_area(const Box<T>& box) {
  return (box.x2 > box.x1) & (box.y2 > box.y1);
}

// For any metric: boxes must intersect. A point is the four corners. Rounding them to float keeps
// their order.
struct Touching {
  template <class T>
  BOXOPS_INLINE Point point(const Box<T>& box) const {
    return __builtin_convertvector(same_bits<Vec<T, 4>>(box), Point);
  }

  template <class T>
  BOXOPS_INLINE Window window(const Box<T>& box) const {
    const Point p = point(box);
    if (!has_area(box)) return kNowhere;
    return {Point{-kInfinity, -kInfinity, p[0], p[1]}, Point{p[2], p[3], kInfinity, kInfinity}};
  }
};

// For metrics that are at most the IoU. IoU > t needs, on each axis, the other box's size to be
// between t and 1/t times the kept one's, and its centre within (1/t - 1) / 2 times that size. A
// point is the centre and the size.
template <class T>
class Alike {
 public:
  // Below this, these windows are looser than those of `Touching`.
  static constexpr double kLeastThreshold = 0.2;

  explicit Alike(T threshold) {
    // A computed IoU is within a dozen roundings of the true one, and a window within a few more.
    const T t = threshold * T(1 - 1e-5), shift = (1 / t - 1) / 2;
    below_ = Quad{shift, shift, 1 - t, 1 - t};
    above_ = Quad{shift, shift, 1 / t - 1, 1 / t - 1};
  }

  BOXOPS_INLINE Point point(const Box<T>& box) const { return spread(centre_and_size(box)); }

  BOXOPS_INLINE Window window(const Box<T>& box) const {
    const Quad own = centre_and_size(box), size{own[2], own[3], own[2], own[3]};
    // Where areas underflow, a computed IoU can be anything.
    if (!(own[2] * own[3] > T(1e-30) && own[2] > 0)) return has_area(box) ? kEverywhere : kNowhere;
    if (own[2] * own[3] == T(kInfinity)) return kNowhere;  // its every IoU is 0 or NaN
    // A centre is rounded relative to its distance from the origin, not to the box's size.
    const Quad margin = greater(own, -own) * T(4 * kEpsilon) + T(FLT_MIN);
    return {spread(own - (size * below_ + margin)), spread(own + (size * above_ + margin))};
  }

 private:
  using Quad = Vec<T, 4>;
  static constexpr double kEpsilon = sizeof(T) == 4 ? FLT_EPSILON : DBL_EPSILON;

  static BOXOPS_INLINE Quad centre_and_size(const Box<T>& box) {
    const Quad q = same_bits<Quad>(box);
    return Quad{q[0], q[1], q[0], q[1]} * Quad{0.5, 0.5, -1, -1} +
           Quad{q[2], q[3], q[2], q[3]} * Quad{0.5, 0.5, 1, 1};
  }

  // Sizes go on a logarithmic scale, which their bits are. This keeps the order of positive sizes,
  // and puts the others below them.
  static BOXOPS_INLINE Point spread(Quad numbers) {
    const Point linear = __builtin_convertvector(numbers, Point);
    const Point logarithmic = __builtin_convertvector(Vec<int32_t, 4>(linear), Point);
    return Vec<int32_t, 4>{-1, -1, 0, 0} ? linear : logarithmic;
  }

  Quad below_, above_;
};

}  // namespace boxops::cpu::BOXOPS_TARGET
