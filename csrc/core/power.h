// Powers that work on vectors and give the same bits on every device.
#pragma once

#include "core/elementary.h"

namespace boxops {

// The natural logarithm of a positive, finite `x`.
template <class V>
BOXOPS_INLINE V logarithm(V x) {
  constexpr bool kFloat = sizeof(Lane<V>) == 4;
  using Integer = std::conditional_t<kFloat, int32_t, int64_t>;
  using Bits = std::conditional_t<kIsScalar<V>, Integer, decltype(x < 0)>;
  constexpr int kFraction = kFloat ? 23 : 52;
  const auto tiny = x < constant<V>(0x1p-100);
  x = tiny ? x * constant<V>(0x1p64) : x;
  // x = 2^n m, with m between sqrt(1/2) and sqrt(2).
  const Bits n =
      (same_bits<Bits>(x) - same_bits<Bits>(constant<V>(0.70710678118654757))) >> kFraction;
  const V m = same_bits<V>(same_bits<Bits>(x) - n * (Integer(1) << kFraction));
  const V shift = constant<V>(kFloat ? 0x1.8p23 : 0x1.8p52);
  const V whole =
      (same_bits<V>(same_bits<Bits>(shift) + n) - shift) - (tiny ? constant<V>(64) : V{});
  const V z = (m - 1) / (m + 1);
  V sum{};
  BOXOPS_UNROLL
  for (int k = kFloat ? 4 : 10; k >= 0; --k) sum = constant<V>(2.0 / (2 * k + 1)) + sum * (z * z);
  return whole * constant<V>(0.69314718055994531) + z * sum;
}

// A finite exponent of 0 or more.
struct Exponent {
  double value;
  int halves;  // twice `value` if that is a small whole number, and else -1

  static Exponent of(double value) {
    const bool simple = value <= 32 && int(2 * value) == 2 * value;
    return {value, simple ? int(2 * value) : -1};
  }
};

// Of an `x` that is 0 or more. 0 to the power 0 is 1.
template <class V>
BOXOPS_INLINE V power(V x, const Exponent& exponent) {
  if (exponent.halves >= 0) {
    V product = exponent.halves & 1 ? square_root(x) : constant<V>(1);
    for (int whole = exponent.halves / 2; whole; whole /= 2, x *= x) {
      if (whole & 1) product *= x;
    }
    return product;
  }
  const auto ordinary = (x > 0) & (x < constant<V>(HUGE_VAL)) & (x != 1);
  const V log = logarithm(ordinary ? x : constant<V>(2)) * constant<V>(exponent.value);
  const V below_one = exponentials(Numbers<V, 1>{-magnitude(log)}).at[0];
  return ordinary ? (log > 0 ? 1 / below_one : below_one) : x;
}

}  // namespace boxops
