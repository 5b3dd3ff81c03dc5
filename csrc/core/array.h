// Reading a caller's numbers in place, whatever their type.
#pragma once

#if defined(__CUDACC__)
#include <cuda_fp16.h>
#endif

#include "core/arithmetic.h"

namespace boxops {

enum class Dtype : uint8_t { f32, f64, f16, bf16, i8, u8, i16, u16, i32, u32, i64, u64 };

// The two 16-bit floating types. Each widens to float exactly.
struct Float16 {
  uint16_t bits;

  BOXOPS_INLINE operator float() const {
#if defined(__CUDA_ARCH__)
    return __half2float(__ushort_as_half(bits));
#else
    const uint32_t sign = uint32_t(bits & 0x8000u) << 16;
    const uint32_t rest = bits & 0x7fffu;
    // With masks for choices, so that a loop over these turns into vectors.
    const uint32_t tiny = -uint32_t(int32_t(rest) < 0x0400),
                   huge = -uint32_t(int32_t(rest) >= 0x7c00);
    const uint32_t shifted = (rest << 13) + 0x38000000u + (huge & 0x38000000u) + (tiny & 0x800000u);
    // A subnormal number was given a leading 1, which is taken off again.
    const float size = same_bits<float>(shifted) - same_bits<float>(tiny & 0x38800000u);
    return same_bits<float>(sign | same_bits<uint32_t>(size));
#endif
  }
};

struct BFloat16 {
  uint16_t bits;

  BOXOPS_INLINE operator float() const { return same_bits<float>(uint32_t(bits) << 16); }
};

template <class T>
constexpr Dtype kDtypeOf = std::is_same_v<T, float> ? Dtype::f32 : Dtype::f64;

struct Array {
  const void* data;
  Dtype dtype;
};

// Calls `use(pointer)` with the pointer type of a floating array.
template <class Use>
BOXOPS_INLINE auto with_floats(Array array, Use use) {
  if (array.dtype == Dtype::f32) return use(static_cast<const float*>(array.data));
  if (array.dtype == Dtype::f16) return use(static_cast<const Float16*>(array.data));
  if (array.dtype == Dtype::bf16) return use(static_cast<const BFloat16*>(array.data));
  return use(static_cast<const double*>(array.data));
}

// Calls `use(pointer)` with the pointer type of an integer array.
template <class Use>
BOXOPS_INLINE auto with_integers(Array array, Use use) {
  if (array.dtype == Dtype::i64) return use(static_cast<const int64_t*>(array.data));
  if (array.dtype == Dtype::i32) return use(static_cast<const int32_t*>(array.data));
  if (array.dtype == Dtype::i16) return use(static_cast<const int16_t*>(array.data));
  if (array.dtype == Dtype::i8) return use(static_cast<const int8_t*>(array.data));
  if (array.dtype == Dtype::u8) return use(static_cast<const uint8_t*>(array.data));
  if (array.dtype == Dtype::u16) return use(static_cast<const uint16_t*>(array.data));
  if (array.dtype == Dtype::u32) return use(static_cast<const uint32_t*>(array.data));
  return use(static_cast<const uint64_t*>(array.data));
}

BOXOPS_INLINE constexpr bool is_floating(Dtype dtype) {
  return dtype == Dtype::f32 || dtype == Dtype::f64 || dtype == Dtype::f16 || dtype == Dtype::bf16;
}

// Calls `use(pointer)` with the pointer type of an array that computes in `T`.
template <class T, class Use>
BOXOPS_INLINE auto with_numbers(Array array, Use use) {
  if constexpr (std::is_same_v<T, double>) {
    if (!is_floating(array.dtype)) return with_integers(array, use);
  }
  return with_floats(array, use);
}

// One number a box: scores or labels. Strides count elements, here and in every other view, and may
// be negative.
struct Column {
  Array values;
  int64_t stride;
};

}  // namespace boxops
