// Which boxes a kept box might suppress. Each box is a point with four coordinates, and a kept box
// has a window that holds the point of every box that it suppresses, rounding included. The window
// may hold others: the exact test follows.
#pragma once

#include <limits>

#include "core/box.h"
#include "cpu/simd.h"

namespace boxops::cpu::BOXOPS_TARGET {

// The coordinates of one box in each lane. Rounding them to float keeps their order.
template <class T>
using Points = Numbers<Vec<float, kLanes<T>>, 4>;

// Closed on both sides. They hold no point with a NaN.
template <class T>
struct Windows {
  Points<T> low, high;
};

template <class V>
BOXOPS_INLINE auto as_floats(V numbers) {
  return __builtin_convertvector(numbers, Vec<float, kLanes<Lane<V>>>);
}

template <class V>
BOXOPS_INLINE auto has_area(const Box<V>& box) {
  return (box.x2 > box.x1) & (box.y2 > box.y1);
}

// For any metric: boxes must intersect. A point is the four corners.
template <class T>
struct TouchingBoxes {
  using V = Vec<T>;

  BOXOPS_INLINE Points<T> points(const Box<V>& box) const {
    return {{as_floats(box.x1), as_floats(box.y1), as_floats(box.x2), as_floats(box.y2)}};
  }

  BOXOPS_INLINE Windows<T> windows(const Box<V>& box) const {
    const V far = constant<V>(kInfinity);
    return {points({has_area(box) ? -far : far, -far, box.x1, box.y1}),
            points({has_area(box) ? box.x2 : -far, box.y2, far, far})};
  }
};

// For metrics that are at most the IoU. A point is the centre, the area and width / height. Against
// the kept box, IoU > t needs
//   - a centre within (1/t - 1) / 2 times its size on each axis: the farthest is that of a box that
//     holds it and is longer on one side;
//   - an area within a factor of 1/t;
//   - proportions within a factor of ((1/t + 1) / 2)^2: a box a times as wide and 1/b times as high
//     has at most the IoU 1 / (a + b - 1).
template <class T>
class SimilarBoxes {
 public:
  using V = Vec<T>;

  // Below this, these windows are looser than those of `TouchingBoxes`.
  static constexpr double kLeastThreshold = 0.2;

  // A computed IoU is within a dozen roundings of the true one, and a window within a few more.
  explicit SimilarBoxes(T threshold)
      : area_(1 / (threshold * T(1 - 1e-5))),
        shift_((area_ - 1) / 2),
        skew_((1 + shift_) * (1 + shift_)) {}

  BOXOPS_INLINE Points<T> points(const Box<V>& box) const { return spread(described(box)); }

  BOXOPS_INLINE Windows<T> windows(const Box<V>& box) const {
    const auto [x, y, area, proportions] = described(box).at;
    // A centre is rounded relative to its distance from the origin, not to the box's size.
    const V dx = (box.x2 - box.x1) * shift_ + magnitude(x) * T(4 * kEpsilon);
    const V dy = (box.y2 - box.y1) * shift_ + magnitude(y) * T(4 * kEpsilon);
    Numbers<V, 4> low{{x - dx, y - dy, area * (1 / area_), proportions * (1 / skew_)}};
    Numbers<V, 4> high{{x + dx, y + dy, area * area_, proportions * skew_}};
    // Where these leave the range of normal numbers, rounding can do anything.
    const auto tame = has_area(box) & (lesser(area, proportions) > T(1e-30)) &
                      (greater(area, proportions) < T(1e30));
    const auto suppresses_any = has_area(box) & (area < T(kInfinity));  // or its IoUs are 0 or NaN
    const V far = suppresses_any ? constant<V>(kInfinity) : constant<V>(-kInfinity);
    for (int d = 0; d < 4; ++d) {
      low.at[d] = tame ? low.at[d] : -far;
      high.at[d] = tame ? high.at[d] : far;
    }
    return {spread(low), spread(high)};
  }

 private:
  static constexpr double kEpsilon = std::numeric_limits<T>::epsilon();

  static BOXOPS_INLINE Numbers<V, 4> described(const Box<V>& box) {
    return {{box.x1 * T(0.5) + box.x2 * T(0.5), box.y1 * T(0.5) + box.y2 * T(0.5), area(box),
             (box.x2 - box.x1) / (box.y2 - box.y1)}};
  }

  // The last two go on a logarithmic scale, which their bits are. This keeps the order of positive
  // numbers, and puts negative ones below them.
  static BOXOPS_INLINE Points<T> spread(const Numbers<V, 4>& numbers) {
    const auto logarithm = [](V x) BOXOPS_LAMBDA {
      return __builtin_convertvector(Vec<int32_t, kLanes<T>>(as_floats(x)), Vec<float, kLanes<T>>);
    };
    return {{as_floats(numbers.at[0]), as_floats(numbers.at[1]), logarithm(numbers.at[2]),
             logarithm(numbers.at[3])}};
  }

  T area_, shift_, skew_;
};

}  // namespace boxops::cpu::BOXOPS_TARGET
