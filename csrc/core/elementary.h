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

template <int kN>
constexpr double kFactorial = kN * kFactorial<kN - 1>;

template <>
inline constexpr double kFactorial<0> = 1;

// 2^kLevel terms of exp's series from `kFirst` on, but none from `kEnd` on, over r to the power
// `kFirst`. Adding up halves makes the chain of dependent steps short. `powers[k]` is r to the
// power 2^k.
template <int kFirst, int kLevel, int kEnd, class V>
BOXOPS_INLINE V exponential_terms(const V* powers) {
  if constexpr (kLevel == 0) {
    return constant<V>(1 / kFactorial<kFirst>);
  } else {
    constexpr int kMiddle = kFirst + (1 << (kLevel - 1));
    const V low = exponential_terms<kFirst, kLevel - 1, kEnd>(powers);
    if constexpr (kMiddle < kEnd) {
      return low + powers[kLevel - 1] * exponential_terms<kMiddle, kLevel - 1, kEnd>(powers);
    } else {
      return low;
    }
  }
}

// For x <= 0. Results too small to be normal numbers are 0.
template <class V>
BOXOPS_INLINE V exponential(V x) {
  constexpr bool kFloat = sizeof(Lane<V>) == 4;
  const V least = constant<V>(kFloat ? -87 : -708);
  const V clamped = greater(x, least);
  // x = n ln 2 + r, with ln 2 in two parts so that the first product is exact.
  const Rounded<V> n(clamped * constant<V>(1.4426950408889634));
  const V r = (clamped - n.whole * constant<V>(0.693359375)) -
              n.whole * constant<V>(-2.1219444005469058e-4);
  const V r2 = r * r, r4 = r2 * r2, powers[] = {r, r2, r4, r4 * r4};
  const V sum = 1 + r * exponential_terms<1, 4, kFloat ? 8 : 14>(powers);

  using Integer = std::conditional_t<kFloat, int32_t, int64_t>;
  using Bits = std::conditional_t<kIsScalar<V>, Integer, decltype(x < x)>;
  const Bits exponent =
      (same_bits<Bits>(n.shifted) + (kFloat ? 127 : 1023)) & (kFloat ? 255 : 2047);
  return x < least ? V{} : sum * same_bits<V>(exponent << (kFloat ? 23 : 52));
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

struct Direction {
  double cosine, sine;
};

// Exact at quarter turns.
BOXOPS_INLINE Direction direction(double degrees) {
  const Rounded<double> quarters(degrees / 90);
  const double r = (degrees - 90 * quarters.whole) * (kPi / 180);
  double cosine = 1, sine = 1;
  BOXOPS_UNROLL
  for (int k = 16; k > 0; k -= 2) {
    cosine = 1 - cosine * (r * r * (1.0 / (k * (k - 1))));
    sine = 1 - sine * (r * r * (1.0 / (k * (k + 1))));
  }
  sine *= r;
  const uint64_t turns = same_bits<uint64_t>(quarters.shifted);
  const Direction odd = turns & 1 ? Direction{-sine, cosine} : Direction{cosine, sine};
  return turns & 2 ? Direction{-odd.cosine, -odd.sine} : odd;
}

}  // namespace boxops
