// ProbIoU (arXiv 2106.06072), which compares rotated boxes as Gaussians; always in double.
//
// A box with the sides u and v has the covariance (u u' + v v') / 12. With T the sum of u u' + v v'
// over both boxes and d the difference of their centres, the Bhattacharyya coefficient is
//
//   exp(-3 d' T^-1 d) / sqrt(mismatch),  where  mismatch = det T / (4 area1 area2),
//
// and ProbIoU is 1 - sqrt(1 - coefficient). Both det T and d' T^-1 d det T are worked out as sums
// of squared cross products. So nothing cancels for slivers, and equal boxes give exactly 1.
#pragma once

#include "core/rotated_derivatives.h"

namespace boxops {

template <class V>
struct Gaussian {
  Box<V> box;  // so far around the centre that boxes whose bounds are apart need no comparing
  V area;      // 1 for an empty box; NaN for one that is not finite
  V scale;     // 1 / sqrt(area); NaN for an empty box
  Arrow<V> centre;
  Arrow<V> across, down;  // the sides, times `scale`
};

// The `BoxView::deviations` at which boxes whose bounds are apart have at most this ProbIoU. Their
// coefficient is at most exp(-deviations^2 / 4); the margins are for rounding.
inline float deviations_for(double threshold) {
  const double coefficient = greater(threshold * (2 - threshold) - 1e-14, 1e-30);
  return lesser(float(1.001 * std::sqrt(-4 * std::log(coefficient))), kAllDeviations);
}

// A geometry and its one metric.
struct ProbIou {
  static constexpr bool kRotated = true;
  static constexpr bool kZeroApart = true;  // that is, where the bounds are
  static constexpr bool kAtMostIou = false;

  template <class V>
  using Shape = Gaussian<V>;

  template <class V>
  using Measured = Gaussian<V>;

  template <class V>
  static BOXOPS_INLINE Gaussian<V> from_sides(const Sides<V>& box, double deviations) {
    const Arrow<V> centre = box.point;
    const V area = cross(box.across, box.down);
    const V nan_unless_finite = (area - area) + ((centre.x - centre.x) + (centre.y - centre.y));
    const auto filled = area > 1e-300;
    const V scale = filled ? 1 / square_root(area) : constant<V>(NAN);
    const Arrow<V> across = box.across * scale, down = box.down * scale;
    const auto reach = [&](V middle, V first, V second) BOXOPS_LAMBDA {
      const V deviation =
          square_root((first * first + second * second) * (1.0 / 12)) * (area * scale);
      // The second term outweighs the rounding of the bounds. For a box 1e10 times as long as wide,
      // the rounding of the metric itself could undo any bounds.
      const V distance = deviation * deviations + magnitude(middle) * 0x1p-51;
      const auto sliver = dot(across, across) + dot(down, down) > 1e10;
      return (filled ? (sliver ? constant<V>(HUGE_VAL) : distance) : V{}) + nan_unless_finite;
    };
    const V dx = reach(centre.x, across.x, down.x), dy = reach(centre.y, across.y, down.y);
    return {{centre.x - dx, centre.y - dy, centre.x + dx, centre.y + dy},
            (filled ? area : constant<V>(1)) + nan_unless_finite,
            scale,
            centre,
            across,
            down};
  }

  // A quadrilateral stands for the parallelogram with its mean corner and its mean opposite sides.
  template <class V>
  static BOXOPS_INLINE Sides<V> mean_sides(const Quadrilateral<V>& q) {
    const auto mean = [](V a, V b) BOXOPS_LAMBDA { return a * 0.5 + b * 0.5; };
    const auto middle = [&](const V(&c)[4])
                            BOXOPS_LAMBDA { return mean(mean(c[0], c[2]), mean(c[1], c[3])); };
    return {{middle(q.x), middle(q.y)},
            {mean(q.x[1] - q.x[0], q.x[2] - q.x[3]), mean(q.y[1] - q.y[0], q.y[2] - q.y[3])},
            {mean(q.x[3] - q.x[0], q.x[2] - q.x[1]), mean(q.y[3] - q.y[0], q.y[2] - q.y[1])}};
  }

  template <class V>
  static BOXOPS_INLINE Gaussian<V> from_corners(const BoxView& view, const Numbers<V, 8>& numbers) {
    return from_sides(mean_sides(Rotated::from_corners(view, numbers)), view.deviations);
  }

  template <class V>
  static BOXOPS_INLINE Gaussian<V> from_angle(const BoxView& view, const Numbers<V, 5>& numbers) {
    Sides<V> box = sides_of(numbers);
    if (view.format == Format::xywhr)
      box.point = box.point + (box.across + box.down) * constant<V>(0.5);
    return from_sides(box, view.deviations);
  }

  template <class T>
  static BOXOPS_INLINE Gaussian<T> load(const BoxView& view, int64_t offset) {
    return load_rotated<ProbIou, T>(view, offset);
  }

  template <class V>
  static BOXOPS_INLINE Gaussian<V> measure(const Gaussian<V>& shape) {
    return shape;
  }

  template <class V>
  static BOXOPS_INLINE Gaussian<V> sketch(const Gaussian<V>& shape) {
    return shape;
  }

  // The same bits for (a, b) as for (b, a).
  template <class V>
  struct Comparison {
    Arrow<V> offset;
    V inverse_mismatch;
    V coefficient;  // 0 if a box is empty, or a step overflows
    V distance;     // Hellinger's: 1 - ProbIoU

    BOXOPS_INLINE Comparison(const Gaussian<V>& a, const Gaussian<V>& b)
        : offset{a.centre.x - b.centre.x, a.centre.y - b.centre.y} {
      const V size = (a.area - b.area) * (a.scale * b.scale);
      const V stretch = cross(b.across, a.down) - cross(a.across, b.down);
      const V shear = cross(b.down, a.down) + cross(a.across, b.across);
      inverse_mismatch = 4 / (4 + (size * size + (stretch * stretch + shear * shear)));
      const auto apart = [](const Gaussian<V>& box, Arrow<V> d) BOXOPS_LAMBDA {
        const V first = cross(box.across, d), second = cross(box.down, d);
        return first * first + second * second;
      };
      const V exponent =
          (apart(a, offset * b.scale) + apart(b, offset * a.scale)) * (inverse_mismatch * -0.75);
      // Below this floor the distance is 1 anyway, and what follows stays clear of denormal
      // numbers.
      const V closeness = exponentials<V, 1>({{greater(exponent, constant<V>(-40))}}).at[0];
      coefficient = positive_part(closeness * square_root(inverse_mismatch));
      distance = square_root(1 - coefficient);
    }
  };

  template <class V, class Unused>
  static BOXOPS_INLINE V value(const Gaussian<V>& a, const Gaussian<V>& b, const Unused&) {
    const V zero_or_nan = lesser(V{}, a.area) + lesser(V{}, b.area);
    if constexpr (kIsScalar<V>) {
      if (!touches(a.box, b.box)) return zero_or_nan;
    }
    return (1 - Comparison<V>(a, b).distance) + zero_or_nan;
  }

  // By the corners of `own`. It is 0 where the value is 0, and at its peak of 1.
  template <class V, class Unused>
  static BOXOPS_INLINE Quadrilateral<V> gradient(const Gaussian<V>& own, const Gaussian<V>& other,
                                                 const Unused&, bool) {
    const V zero_or_nan = lesser(V{}, own.area) + lesser(V{}, other.area);
    Quadrilateral<V> result = Quadrilateral<V>{} * zero_or_nan;
    if (!any(touches(own.box, other.box))) return result;

    const Comparison<V> pair(own, other);
    // T^-1 w, by the adjugate of each side's term.
    const auto solve = [&](Arrow<V> w) BOXOPS_LAMBDA {
      const auto part = [&](const Gaussian<V>& box, V scale) BOXOPS_LAMBDA {
        return (normal(box.across) * cross(w * scale, box.across) +
                normal(box.down) * cross(w * scale, box.down)) *
               scale;
      };
      return (part(own, other.scale) + part(other, own.scale)) * (pair.inverse_mismatch * 0.25);
    };
    // The derivatives of -log(coefficient).
    const Arrow<V> pull = solve(pair.offset);
    const auto by_side = [&](Arrow<V> scaled, Arrow<V> area_gradient) BOXOPS_LAMBDA {
      const Arrow<V> side = scaled * (own.area * own.scale);
      return solve(side) + pull * (-6 * dot(pull, side)) + area_gradient * (own.scale * -0.5);
    };
    const Arrow<V> by_across = by_side(own.across, normal(own.down));
    const Arrow<V> by_down = by_side(own.down, normal(own.across) * constant<V>(-1));

    const V factor = pair.coefficient / (-2 * pair.distance);
    const auto sloped = (pair.distance > 0) & (pair.distance < 1);
    BOXOPS_UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const Arrow<V> sum = pull * constant<V>(1.5) +
                           by_across * constant<V>(corner_across(corner)) +
                           by_down * constant<V>(corner_down(corner));
      result.x[corner] += sloped ? sum.x * factor : V{};
      result.y[corner] += sloped ? sum.y * factor : V{};
    }
    return result;
  }
};

}  // namespace boxops
