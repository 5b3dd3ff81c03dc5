// exp, atan, sin and cos from their series. Unlike the system's, these work on vectors and give the
// same bits on every device. Each is within a few roundings of the true value.
#pragma once

#include "core/arithmetic.h"

namespace boxops {

constexpr double kPi = 3.14159265358979323846;

// The nearest whole number, for |x| below 2^22 (float) or 2^51 (double). `shifted` holds it in its
// low bits.
template <class V>
struct Rounded {
  V shifted, whole;

  BOXOPS_INLINE explicit Rounded(V x) {
    const V shift = constant<V>(sizeof(Lane<V>) == 4 ? 0x1.8p23 : 0x1.8p52);
    shifted = x + shift;
    whole = shifted - shift;
  }
};

// exp of each `x` <= 0. Results too small to be normal numbers are 0. Each step waits for the last,
// so several series take turns.
template <class V, int kCount>
BOXOPS_INLINE Numbers<V, kCount> exponentials(const Numbers<V, kCount>& x) {
  constexpr bool kFloat = sizeof(Lane<V>) == 4;
  using Integer = std::conditional_t<kFloat, int32_t, int64_t>;
  using Bits = std::conditional_t<kIsScalar<V>, Integer, decltype(x.at[0] < 0)>;
  const V least = constant<V>(kFloat ? -87 : -708);
  Numbers<V, kCount> r, sum, scale;
  BOXOPS_UNROLL
  for (int i = 0; i < kCount; ++i) {
    const V clamped = greater(x.at[i], least);
    // x = n ln 2 + r, with ln 2 in two parts so that the first product is exact.
    const Rounded<V> n(clamped * constant<V>(1.4426950408889634));
    r.at[i] = (clamped - n.whole * constant<V>(0.693359375)) -
              n.whole * constant<V>(-2.1219444005469058e-4);
    const Bits exponent =
        (same_bits<Bits>(n.shifted) + (kFloat ? 127 : 1023)) & (kFloat ? 255 : 2047);
    scale.at[i] = x.at[i] < least ? V{} : same_bits<V>(exponent << (kFloat ? 23 : 52));
    sum.at[i] = constant<V>(1);
  }
  BOXOPS_UNROLL
  for (int k = kFloat ? 7 : 13; k > 0; --k) {
    for (int i = 0; i < kCount; ++i) sum.at[i] = 1 + sum.at[i] * (r.at[i] * constant<V>(1.0 / k));
  }
  for (int i = 0; i < kCount; ++i) sum.at[i] *= scale.at[i];
  return sum;
}

// atan(a / b); 0 if both are 0.
template <class V>
BOXOPS_INLINE V arctangent(V a, V b) {
  const V small = lesser(magnitude(a), magnitude(b)), large = greater(magnitude(a), magnitude(b));
  // Brings the angle within 22.5 degrees of 0: mirror it at 45 degrees, then turn it back by 45.
  const auto turned = small > large * constant<V>(0.41421356237309503);
  const V z = ratio(turned ? small - large : small, turned ? small + large : large);
  V sum{};
  BOXOPS_UNROLL
  for (int k = sizeof(Lane<V>) == 4 ? 8 : 20; k >= 0; --k) {
    sum = constant<V>(1.0 / (2 * k + 1)) - sum * (z * z);
  }
  V angle = z * sum + (turned ? constant<V>(kPi / 4) : V{});
  angle = magnitude(a) > magnitude(b) ? constant<V>(kPi / 2) - angle : angle;
  return (a < 0) != (b < 0) ? -angle : angle;
}

template <class V>
struct Direction {
  V cosine, sine;
};

// Exact at quarter turns. `V` is made of doubles.
template <class V>
BOXOPS_INLINE Direction<V> direction(V degrees) {
  using Bits = std::conditional_t<kIsScalar<V>, int64_t, decltype(degrees < 0)>;
  const Rounded<V> quarters(degrees / 90);
  const V r = (degrees - 90 * quarters.whole) * (kPi / 180);
  V cosine = constant<V>(1), sine = cosine;
  BOXOPS_UNROLL
  for (int k = 16; k > 0; k -= 2) {
    cosine = 1 - cosine * (r * r * (1.0 / (k * (k - 1))));
    sine = 1 - sine * (r * r * (1.0 / (k * (k + 1))));
  }
  sine *= r;
  const Bits turns = same_bits<Bits>(quarters.shifted);
  const auto quarter = (turns & 1) != 0, half = (turns & 2) != 0;
  const Direction<V> odd{quarter ? -sine : cosine, quarter ? cosine : sine};
  return {half ? -odd.cosine : odd.cosine, half ? -odd.sine : odd.sine};
}

}  // namespace boxops
