// Vectors as wide as the target that this file is being compiled for, and the few operations on
// them that GCC's and Clang's vector extensions lack. All code that includes it lives in the
// target's own namespace.
#pragma once

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#include <utility>

#include "core/array.h"

namespace boxops::cpu::BOXOPS_TARGET {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T, int kCount>
struct VectorType {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int kCount = kLanes<T>>
using Vec = typename VectorType<T, kCount>::Type;

constexpr float kInfinity = __builtin_inff();

template <class V>
BOXOPS_INLINE V load(const void* source) {
  V vector;
  memcpy(&vector, source, sizeof(V));
  return vector;
}

template <class V>
BOXOPS_INLINE void store(void* target, V vector) {
  memcpy(target, &vector, sizeof(V));
}

template <class T>
BOXOPS_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// Combines the lanes with `combine`, in no particular order.
template <class V, class Combine>
BOXOPS_INLINE Lane<V> reduce(V vector, Combine combine) {
  constexpr int kCount = sizeof(V) / sizeof(Lane<V>);
  if constexpr (kCount == 2) {
    return combine(Lane<V>(vector[0]), Lane<V>(vector[1]));
  } else {
    struct Halves {
      Vec<Lane<V>, kCount / 2> low, high;
    };
    const auto halves = same_bits<Halves>(vector);
    return reduce(combine(halves.low, halves.high), combine);
  }
}

// Of a vector without NaN.
template <class V>
BOXOPS_INLINE Lane<V> greatest(V vector) {
  return reduce(vector, [](auto a, auto b) { return greater(a, b); });
}

template <class V>
BOXOPS_INLINE Lane<V> least(V vector) {
  return reduce(vector, [](auto a, auto b) { return lesser(a, b); });
}

// The integers that have as many lanes as `T`.
template <class T>
using IntegerLike = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// What comparing two `V`s gives: an integer in each lane, -1 for true.
template <class V>
using MaskOf = decltype(std::declval<V>() > V{});

// Bit i is set where lane i of a comparison's result is true.
template <class Mask>
BOXOPS_INLINE uint64_t bits(Mask mask) {
  static_assert(sizeof(Mask) == kVectorBytes);
  constexpr int kWidth = sizeof(mask[0]);
#if defined(__AVX512F__)
  if constexpr (kWidth == 1) return _mm512_movepi8_mask(__m512i(mask));
  if constexpr (kWidth == 2) return _mm512_movepi16_mask(__m512i(mask));
  if constexpr (kWidth == 4) return _mm512_movepi32_mask(__m512i(mask));
  if constexpr (kWidth == 8) return _mm512_movepi64_mask(__m512i(mask));
#elif defined(__AVX2__)
  if constexpr (kWidth == 1) return uint32_t(_mm256_movemask_epi8(__m256i(mask)));
  if constexpr (kWidth == 2) return _pext_u32(_mm256_movemask_epi8(__m256i(mask)), 0x55555555);
  if constexpr (kWidth == 4) return uint32_t(_mm256_movemask_ps(__m256(mask)));
  if constexpr (kWidth == 8) return uint32_t(_mm256_movemask_pd(__m256d(mask)));
#elif defined(__SSE2__)
  if constexpr (kWidth == 1) return uint32_t(_mm_movemask_epi8(__m128i(mask)));
  if constexpr (kWidth == 2) return _mm_movemask_epi8(_mm_packs_epi16(__m128i(mask), __m128i{}));
  if constexpr (kWidth == 4) return uint32_t(_mm_movemask_ps(__m128(mask)));
  if constexpr (kWidth == 8) return uint32_t(_mm_movemask_pd(__m128d(mask)));
#else
  // One multiplication gathers the chosen bit of each lane of a half into its top byte.
  constexpr int kHalf = 8 / kWidth;
  constexpr uint64_t kChosen = kWidth == 1   ? 0x8040201008040201
                               : kWidth == 2 ? 0x8000400020001
                               : kWidth == 4 ? 0x200000001
                                             : 1;
  const auto halves = (Vec<uint64_t>(mask) & kChosen) * 0x0101010101010101 >> 56;
  return halves[0] | halves[1] << kHalf;
#endif
}

BOXOPS_INLINE int bit_width(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }

BOXOPS_INLINE int lowest_bit(uint64_t word) { return __builtin_ctzll(word); }

BOXOPS_INLINE int count_bits(uint64_t word) {
#if defined(__SSE2__) && !defined(__POPCNT__)  // where the builtin calls a library
  word -= word >> 1 & 0x5555555555555555;
  word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
  return int(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
#else
  return __builtin_popcountll(word);
#endif
}

// The lowest `count` bits, for a count from 0 to 64.
BOXOPS_INLINE uint64_t low_bits(int64_t count) {
  return count >= 64 ? ~uint64_t(0) : (uint64_t(1) << count) - 1;
}

constexpr int kListSlack = 4;

// Writes `first + i` for each bit i of `word`, and returns how many. It writes `kListSlack` at a
// time, wanted or not, which costs less than guessing how many there are.
BOXOPS_INLINE int list_bits(uint64_t word, uint32_t first, uint32_t* out) {
  const int count = count_bits(word);
  do {
    for (int i = 0; i < kListSlack; ++i, word &= word - 1) {
      *out++ = first + lowest_bit(word | kTopBit<uint64_t>);
      asm("" ::: "memory");  // gathering them in a vector first would be slower
    }
  } while (word);
  return count;
}

// Copies `from[i]` for each bit i of `chosen`, below `count`, which is at most `kMost`. `to` may be
// `from` or lie before it, and up to `count` of its items may be overwritten.
template <int kMost, class Item>
BOXOPS_INLINE void copy_chosen(uint64_t chosen, const Item* from, int64_t count, Item* to) {
#if defined(__AVX512F__)
  constexpr int kWords = sizeof(Item) / 4, kItems = 16 / kWords;
  if (count == kMost && kMost % kItems == 0) {
    constexpr uint32_t kOnes = (1u << kWords) - 1;
    for (int i = 0; i < kMost; i += kItems, chosen >>= kItems) {
      const uint32_t some = chosen & low_bits(kItems);
      store(to, _mm512_maskz_compress_epi32(_pdep_u32(some, 0xffff / kOnes) * kOnes,
                                            load<__m512i>(from + i)));
      to += count_bits(some);
    }
    return;
  }
#endif
  for (int64_t i = 0; i < count; ++i, chosen >>= 1) {
    *to = from[i];
    to += chosen & 1;
  }
}

// A plain loop, which the compiler turns into vectors, but not with the processor's own float16.
template <class T, class Number>
BOXOPS_INLINE void convert_numbers(const Number* __restrict numbers, int64_t count, T* out) {
  int64_t i = 0;
#if defined(__F16C__)
  if constexpr (std::is_same_v<Number, Float16> && std::is_same_v<T, float>) {
    for (; i + 8 <= count; i += 8) store(out + i, _mm256_cvtph_ps(load<__m128i>(numbers + i)));
  }
#endif
  for (; i < count; ++i) out[i] = T(numbers[i]);
}

}  // namespace boxops::cpu::BOXOPS_TARGET
