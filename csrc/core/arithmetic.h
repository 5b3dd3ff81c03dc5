// What the formulas are written in. `V` is a float, a double, or a SIMD vector of either; a formula
// that uses only operators, `?:` and these helpers rounds alike for all of them, on host and
// device.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

// Always inlined, so that no copy built for one instruction set is ever linked into another.
#if defined(__CUDACC__)
#define BOXOPS_INLINE __host__ __device__ __forceinline__
#else
#define BOXOPS_INLINE inline __attribute__((always_inline))
#endif

namespace boxops {

// Both return `b` when either is NaN, as the x86 instructions do.
template <class V>
BOXOPS_INLINE V lesser(V a, V b) {
  return a < b ? a : b;
}

template <class V>
BOXOPS_INLINE V greater(V a, V b) {
  return a > b ? a : b;
}

// `x` if it is positive, else +0 (for NaN too).
template <class V>
BOXOPS_INLINE V positive_part(V x) {
  return greater(x, V{});
}

template <class To, class From>
BOXOPS_INLINE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class Unsigned>
constexpr Unsigned kTopBit = Unsigned(1) << (8 * sizeof(Unsigned) - 1);

BOXOPS_INLINE constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace boxops
