// The overlap metrics, and the suppression test. Every kernel is a template over one of these.
//
// A metric is a geometry (see `Upright`) with
//   value        the overlap of two measured boxes
//   gradient     its derivative by the corners of `own`
//   kZeroApart   whether `value` is +0 for boxes that do not intersect
//   kAtMostIou   whether `value` never exceeds the IoU, which lets NMS look less far
#pragma once

#include "core/derivatives.h"
#include "core/elementary.h"
#include "core/iou.h"

namespace boxops {

// What is added to each divisor of GIoU, DIoU and CIoU. The losses are the ones to use `area`.
// NMS adds nothing, or it would depend on the unit of the coordinates.
template <class V>
struct Epsilons {
  V area{}, diagonal{}, aspect{};
};

// `divide(shared)`, which must be the area that the boxes share over something made of their areas.
template <class Geometry, class M, class Divide>
BOXOPS_INLINE auto share_of(const M& a, const M& b, Divide divide) {
  using V = decltype(a.area);
  if constexpr (kIsScalar<V>) {
    // Most pairs, and a GPU divides slowly. This is 0, or NaN if an area is.
    if (!touches(a.box, b.box)) return lesser(V{}, a.area) + lesser(V{}, b.area);
  }
  return divide(Geometry::shared(a, b));
}

template <class Geometry>
struct Iou : Geometry {
  static constexpr bool kZeroApart = true;
  static constexpr bool kAtMostIou = true;

  template <class M, class V>
  static BOXOPS_INLINE V value(const M& a, const M& b, const Epsilons<V>&) {
    return share_of<Geometry>(
        a, b, [&](V shared) BOXOPS_LAMBDA { return over_union(shared, a.area, b.area); });
  }

  template <class M, class V>
  static BOXOPS_INLINE auto gradient(const M& own, const M& other, const Epsilons<V>&, bool) {
    return iou_gradient<Geometry>(own, other, V{});
  }
};

// Intersection over the area of the smaller box, or of the first.
template <class Geometry, bool kOverSmaller>
struct Coverage : Geometry {
  static constexpr bool kZeroApart = true;
  static constexpr bool kAtMostIou = false;

  // NaN if either area is.
  template <class V>
  static BOXOPS_INLINE V divisor(V first, V second) {
    return second == second ? (kOverSmaller ? lesser(second, first) : first) : second;
  }

  template <class M, class V>
  static BOXOPS_INLINE V value(const M& a, const M& b, const Epsilons<V>&) {
    return share_of<Geometry>(
        a, b, [&](V shared) BOXOPS_LAMBDA { return shared / divisor(a.area, b.area); });
  }

  template <class M, class V>
  static BOXOPS_INLINE auto gradient(const M& own, const M& other, const Epsilons<V>&,
                                     bool own_is_first) {
    const V inverse =
        1 / (own_is_first ? divisor(own.area, other.area) : divisor(other.area, own.area));
    const V share = kOverSmaller ? tie_share(other.area, own.area) : constant<V>(own_is_first);
    const V shared = Geometry::shared(own, other), covered = shared * inverse;
    return shared_gradient(own, other, shared) * inverse +
           area_gradient(own) * (-covered * share * inverse);
  }
};

template <class Geometry>
using Ios = Coverage<Geometry, true>;

template <class Geometry>
using Iof = Coverage<Geometry, false>;

template <class M, class V>
BOXOPS_INLINE V smoothed_iou(const M& a, const M& b, const Epsilons<V>& epsilons) {
  return share_of<Upright>(a, b, [&](V shared) BOXOPS_LAMBDA {
    return shared / (((a.area + b.area) - shared) + epsilons.area);
  });
}

// IoU less the part of the enclosing box that neither box covers.
struct Giou : Upright {
  static constexpr bool kZeroApart = false;
  static constexpr bool kAtMostIou = false;  // rounding, and inverted boxes, can lift it

  template <class V>
  struct Penalty {
    V divisor, value;

    BOXOPS_INLINE Penalty(const Box<V>& a, const Box<V>& b, V epsilon) {
      const Size<V> hull = enclosing_size(a, b);
      const V covered = (area(a) + area(b)) - intersection(a, b);
      divisor = hull.width * hull.height + epsilon;
      value = ratio(hull.width * hull.height - covered, divisor);
    }
  };

  template <class M, class V>
  static BOXOPS_INLINE V value(const M& a, const M& b, const Epsilons<V>& epsilons) {
    return smoothed_iou(a, b, epsilons) - Penalty<V>(a.box, b.box, epsilons.area).value;
  }

  template <class M, class V>
  static BOXOPS_INLINE Box<V> gradient(const M& own, const M& other, const Epsilons<V>& epsilons,
                                       bool) {
    const Penalty<V> penalty(own.box, other.box, epsilons.area);
    const Size<V> hull = enclosing_size(own.box, other.box);
    const V inverse = ratio(constant<V>(1), penalty.divisor),
            by_hull = (penalty.value - 1) * inverse;
    return iou_gradient(own, other, epsilons.area) +
           enclosing_gradient(own.box, other.box, {by_hull * hull.height, by_hull * hull.width}) +
           area_gradient(own.box) * inverse + intersection_gradient(own.box, other.box) * -inverse;
  }
};

// IoU less the squared distance of the centres over the squared diagonal of the enclosing box.
struct Diou : Upright {
  static constexpr bool kZeroApart = false;
  static constexpr bool kAtMostIou = true;

  template <class V>
  struct Penalty {
    V dx, dy, divisor, value;

    BOXOPS_INLINE Penalty(const Box<V>& a, const Box<V>& b, V epsilon) {
      const Size<V> hull = enclosing_size(a, b);
      dx = (a.x1 + a.x2) / 2 - (b.x1 + b.x2) / 2;
      dy = (a.y1 + a.y2) / 2 - (b.y1 + b.y2) / 2;
      divisor = (hull.width * hull.width + hull.height * hull.height) + epsilon;
      value = ratio(dx * dx + dy * dy, divisor);
    }
  };

  template <class M, class V>
  static BOXOPS_INLINE V value(const M& a, const M& b, const Epsilons<V>& epsilons) {
    return smoothed_iou(a, b, epsilons) - Penalty<V>(a.box, b.box, epsilons.diagonal).value;
  }

  template <class M, class V>
  static BOXOPS_INLINE Box<V> gradient(const M& own, const M& other, const Epsilons<V>& epsilons,
                                       bool) {
    const Penalty<V> penalty(own.box, other.box, epsilons.diagonal);
    const Size<V> hull = enclosing_size(own.box, other.box);
    const V inverse = ratio(constant<V>(1), penalty.divisor), by_hull = 2 * penalty.value * inverse;
    return iou_gradient(own, other, epsilons.area) +
           enclosing_gradient(own.box, other.box, {by_hull * hull.width, by_hull * hull.height}) +
           Box<V>{penalty.dx, penalty.dy, penalty.dx, penalty.dy} * -inverse;
  }
};

// DIoU less alpha * v, where v compares the boxes' proportions. Alpha has no gradient.
struct Ciou : Upright {
  static constexpr bool kZeroApart = false;
  static constexpr bool kAtMostIou = true;

  template <class V>
  struct Measured : Upright::Measured<V> {
    V angle;
  };

  template <class V>
  static BOXOPS_INLINE Measured<V> measure(const Box<V>& box) {
    return {Upright::measure(box), arctangent(box.x2 - box.x1, box.y2 - box.y1)};
  }

  template <class V>
  struct Penalty {
    V difference, v, alpha;

    BOXOPS_INLINE Penalty(const Measured<V>& a, const Measured<V>& b, const Epsilons<V>& epsilons) {
      difference = a.angle - b.angle;
      v = constant<V>(4 / (kPi * kPi)) * (difference * difference);
      alpha = ratio(v, ((1 - smoothed_iou(a, b, epsilons)) + v) + epsilons.aspect);
    }
  };

  template <class M, class V>
  static BOXOPS_INLINE V value(const M& a, const M& b, const Epsilons<V>& epsilons) {
    const Penalty<V> penalty(a, b, epsilons);
    return Diou::value(a, b, epsilons) - penalty.alpha * penalty.v;
  }

  template <class M, class V>
  static BOXOPS_INLINE Box<V> gradient(const M& own, const M& other, const Epsilons<V>& epsilons,
                                       bool own_is_first) {
    const Penalty<V> penalty(own, other, epsilons);
    const V width = own.box.x2 - own.box.x1, height = own.box.y2 - own.box.y1;
    const V by_angle = penalty.alpha * penalty.difference * constant<V>(-8 / (kPi * kPi));
    return Diou::gradient(own, other, epsilons, own_is_first) +
           Box<V>{-height, width, height, -width} *
               ratio(by_angle, width * width + height * height);
  }
};

// Box number `box` of the array that starts at element `offset`.
template <class Metric, class T>
BOXOPS_INLINE auto measured(const BoxView& view, int64_t offset, int64_t box) {
  return Metric::measure(Metric::template load<T>(view, offset + box * view.box_stride));
}

// False only where `suppresses` is, and without a division. If a rounded quotient is above the
// threshold, then so is the true one, and the numerator is at least the rounded product.
template <class Metric, class M, class V>
BOXOPS_INLINE auto may_suppress(const M& kept, const M& other, V threshold) {
  if constexpr (!requires { Metric::shared_at_most(kept, other); }) {
    return touches(kept.box, other.box) != 0;  // ProbIoU, which is not about a shared area
  } else if constexpr (!Metric::kAtMostIou) {
    return Metric::shared_at_most(kept, other) > 0;
  } else {
    const V bound = Metric::shared_at_most(kept, other);
    return bound > 0 && bound >= threshold * ((kept.area + other.area) - bound);
  }
}

// Whether the metric of two sketched or measured boxes is above a threshold in [0, 1].
template <class Metric, class M, class V>
BOXOPS_INLINE auto suppresses(const M& kept, const M& other, V threshold) {
  if constexpr (kIsScalar<V>) {
    if (!may_suppress<Metric>(kept, other, threshold)) return false;
  }
  return Metric::value(kept, other, Epsilons<V>{}) > threshold;
}

}  // namespace boxops
