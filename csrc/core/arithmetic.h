// What the formulas are written in. `V` is a float, a double, or a SIMD vector of either; a formula
// that uses only operators, `?:` and these helpers rounds alike for all of them, on host and
// device.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

// Always inlined, so that no copy built for one instruction set is ever linked into another.
#if defined(__CUDACC__)
#define BOXOPS_INLINE __host__ __device__ __forceinline__
#else
#define BOXOPS_INLINE inline __attribute__((always_inline))
#endif

#define BOXOPS_LAMBDA __attribute__((always_inline))

// Unrolls the next loop, so that the arrays it indexes can live in registers.
#if defined(__CUDA_ARCH__) || defined(__clang__)
#define BOXOPS_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define BOXOPS_UNROLL
#else
#define BOXOPS_UNROLL _Pragma("GCC unroll 32")
#endif

namespace boxops {

template <class V>
constexpr bool kIsScalar = std::is_arithmetic_v<V>;

template <class V, bool = kIsScalar<V>>
struct LaneOf {
  using Type = V;
};

template <class V>
struct LaneOf<V, false> {
  using Type = std::remove_reference_t<decltype(V{}[0])>;
};

// The float or double that `V` is made of.
template <class V>
using Lane = typename LaneOf<V>::Type;

template <class T, int kCount>
struct Numbers {
  T at[kCount];
};

// `value` in every lane. Not written with `+`, which would lose the sign of -0 and so cost an
// addition.
template <class V>
BOXOPS_INLINE V constant(double value) {
  return Lane<V>(value) - V{};
}

// Whether a comparison holds in any lane.
template <class Mask>
BOXOPS_INLINE bool any(Mask mask) {
  if constexpr (kIsScalar<Mask>) {
    return mask;
  } else {
    uint64_t words[sizeof(Mask) / 8], all = 0;
    memcpy(words, &mask, sizeof(Mask));
    for (const uint64_t word : words) all |= word;
    return all;
  }
}

// Both return `b` when either is NaN, as the x86 instructions do.
template <class V>
BOXOPS_INLINE V lesser(V a, V b) {
  return a < b ? a : b;
}

template <class V>
BOXOPS_INLINE V greater(V a, V b) {
  return a > b ? a : b;
}

// The same, for where it does not matter which is returned when one is NaN. A GPU has one
// instruction for these.
template <class V>
BOXOPS_INLINE V lesser_number(V a, V b) {
#if defined(__CUDA_ARCH__)
  return fmin(a, b);
#else
  return lesser(a, b);
#endif
}

template <class V>
BOXOPS_INLINE V greater_number(V a, V b) {
#if defined(__CUDA_ARCH__)
  return fmax(a, b);
#else
  return greater(a, b);
#endif
}

// `x` if it is positive, else +0. Both forms of the maximum give that for NaN and -0 too.
template <class V>
BOXOPS_INLINE V positive_part(V x) {
  V zero{};
#if defined(__SSE2__) && !defined(__CUDACC__) && !defined(__clang__)
  // GCC takes two instructions for a maximum with a zero that it can see.
  if constexpr (sizeof(V) <= __BIGGEST_ALIGNMENT__) asm("" : "+v"(zero));
#endif
  return greater_number(x, zero);
}

template <class V>
BOXOPS_INLINE V magnitude(V x) {
  if constexpr (kIsScalar<V>) {
    return sizeof(V) == 4 ? V(fabsf(float(x))) : V(fabs(x));
  } else {
    using Bits = decltype(x < x);
    return V(Bits(x) & ~Bits(-V{}));
  }
}

// Correctly rounded on every device.
template <class V>
BOXOPS_INLINE V square_root(V x) {
  if constexpr (kIsScalar<V>) {
    return sizeof(V) == 4 ? V(sqrtf(float(x))) : V(sqrt(double(x)));
  } else {
    BOXOPS_UNROLL  // into one instruction
        for (size_t lane = 0; lane < sizeof(V) / sizeof(Lane<V>); ++lane) x[lane] =
            square_root<Lane<V>>(x[lane]);
    return x;
  }
}

// `a / b`, or 0 where `b` is 0.
template <class V>
BOXOPS_INLINE V ratio(V a, V b) {
  return b == 0 ? V{} : a / b;
}

// For a number that is widened again: GCC 12 can vectorise two such round trips into nothing.
BOXOPS_INLINE float nearest_float(double x) {
  float narrow = float(x);
#if !defined(__CUDA_ARCH__)
  asm("" : "+r"(narrow));
#endif
  return narrow;
}

template <class To, class From>
BOXOPS_INLINE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// A GPU moves this 16 bytes at a time.
template <class Record>
struct __attribute__((aligned(16), may_alias)) Aligned {
  Record value;
};

template <class Unsigned>
constexpr Unsigned kTopBit = Unsigned(1) << (8 * sizeof(Unsigned) - 1);

BOXOPS_INLINE constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace boxops
