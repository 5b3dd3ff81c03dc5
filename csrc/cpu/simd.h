// Vectors as wide as the target that this file is being compiled for, and the few operations on
// them that GCC's and Clang's vector extensions lack. All code that includes it lives in the
// target's own namespace.
#pragma once

#if defined(__SSE2__)
#include <immintrin.h>
#endif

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
    return combine(vector[0], vector[1]);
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

// Bit i is set where lane i of a comparison's result is true.
template <class Mask>
BOXOPS_INLINE uint64_t bits(Mask mask) {
  static_assert(sizeof(Mask) == kVectorBytes);
  constexpr int kWidth = sizeof(mask[0]);
#if defined(__AVX512F__)
  if constexpr (kWidth == 1) return _mm512_movepi8_mask(__m512i(mask));
  if constexpr (kWidth == 4) return _mm512_movepi32_mask(__m512i(mask));
  if constexpr (kWidth == 8) return _mm512_movepi64_mask(__m512i(mask));
#elif defined(__AVX2__)
  if constexpr (kWidth == 1) return uint32_t(_mm256_movemask_epi8(__m256i(mask)));
  if constexpr (kWidth == 4) return uint32_t(_mm256_movemask_ps(__m256(mask)));
  if constexpr (kWidth == 8) return uint32_t(_mm256_movemask_pd(__m256d(mask)));
#elif defined(__SSE2__)
  if constexpr (kWidth == 1) return uint32_t(_mm_movemask_epi8(__m128i(mask)));
  if constexpr (kWidth == 4) return uint32_t(_mm_movemask_ps(__m128(mask)));
  if constexpr (kWidth == 8) return uint32_t(_mm_movemask_pd(__m128d(mask)));
#else
  // One multiplication gathers the chosen bit of each lane of a half into its top byte.
  constexpr int kHalf = 8 / kWidth;
  constexpr uint64_t kChosen = kWidth == 1 ? 0x8040201008040201 : kWidth == 4 ? 0x200000001 : 1;
  const auto halves = (Vec<uint64_t>(mask) & kChosen) * 0x0101010101010101 >> 56;
  return halves[0] | halves[1] << kHalf;
#endif
}

BOXOPS_INLINE int bit_width(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }

BOXOPS_INLINE int lowest_bit(uint64_t word) { return __builtin_ctzll(word); }

// The lowest `count` bits, for a count from 0 to 64.
BOXOPS_INLINE uint64_t low_bits(int64_t count) {
  return count >= 64 ? ~uint64_t(0) : (uint64_t(1) << count) - 1;
}

// Writes `first + i` for each bit i of `word`, and returns how many. It writes four at a time,
// wanted or not, which costs less than guessing how many there are.
constexpr int kListSlack = 4;

BOXOPS_INLINE int list_bits(uint64_t word, uint32_t first, uint32_t* out) {
  const int count = __builtin_popcountll(word);
  do {
    for (int i = 0; i < kListSlack; ++i, word &= word - 1) {
      *out++ = first + lowest_bit(word | kTopBit<uint64_t>);
      asm("" ::: "memory");  // gathering them in a vector first would be slower
    }
  } while (word);
  return count;
}

// One vector of scores, in the type that they are compared in.
template <class Score>
BOXOPS_INLINE auto load_widened(const Score* scores) {
  if constexpr (std::is_floating_point_v<Score>) {
    return load<Vec<Score>>(scores);
  } else if constexpr (std::is_same_v<Score, BFloat16>) {
    const auto halves = load<Vec<uint16_t, kLanes<float>>>(scores);
    return Vec<float>(__builtin_convertvector(halves, Vec<uint32_t>) << 16);
  } else {
#if defined(__AVX512F__)
    return Vec<float>(_mm512_maskz_cvtph_ps(0xffff, load<__m256i>(scores)));
#elif defined(__F16C__)
    return Vec<float>(_mm256_cvtph_ps(load<__m128i>(scores)));
#else
    Vec<float> widened;
    for (int lane = 0; lane < kLanes<float>; ++lane) widened[lane] = scores[lane];
    return widened;
#endif
  }
}

// A record is a struct of nothing but T's, such as Box<T>. `Record<Vec<T>>` holds one in each lane.
template <template <class> class Record, class T>
constexpr int kFields = sizeof(Record<T>) / sizeof(T);

// `record` in every lane.
template <template <class> class Record, class T>
BOXOPS_INLINE Record<Vec<T>> splat_record(const Record<T>& record) {
  Record<Vec<T>> lanes;
  BOXOPS_UNROLL
  for (int f = 0; f < kFields<Record, T>; ++f) {
    store(reinterpret_cast<char*>(&lanes) + f * kVectorBytes,
          splat(load<T>(reinterpret_cast<const char*>(&record) + f * sizeof(T))));
  }
  return lanes;
}

// Lane `lane` of `records`, in every lane.
template <class T, class Lanes>
BOXOPS_INLINE Lanes splat_lane(const Lanes& records, int64_t lane) {
  Lanes lanes;
  BOXOPS_UNROLL
  for (size_t offset = 0; offset < sizeof(Lanes); offset += kVectorBytes) {
    store(reinterpret_cast<char*>(&lanes) + offset,
          splat(load<T>(reinterpret_cast<const char*>(&records) + offset + lane * sizeof(T))));
  }
  return lanes;
}

// `record_at(lane)` in each lane.
template <template <class> class Record, class T, class RecordAt>
BOXOPS_INLINE Record<Vec<T>> gather(RecordAt record_at) {
#if defined(__SSE2__)
  if constexpr (sizeof(Record<T>) == 16 && sizeof(T) == 4) {
    // Four floats a record: a 4 x 4 transposition in each 128-bit part.
    const auto part = [&](int lane) BOXOPS_LAMBDA { return same_bits<__m128>(record_at(lane)); };
#if defined(__AVX512F__)
#define BOXOPS_PS(name, ...) _mm512_maskz_##name##_ps(0xffff, __VA_ARGS__)
    const auto row = [&](int i) BOXOPS_LAMBDA {
      return _mm512_maskz_insertf32x8(0xffff,
                                      _mm512_castps256_ps512(_mm256_set_m128(part(i + 4), part(i))),
                                      _mm256_set_m128(part(i + 12), part(i + 8)), 1);
    };
#elif defined(__AVX2__)
#define BOXOPS_PS(name, ...) _mm256_##name##_ps(__VA_ARGS__)
    const auto row = [&](int i) BOXOPS_LAMBDA { return _mm256_set_m128(part(i + 4), part(i)); };
#else
#define BOXOPS_PS(name, ...) _mm_##name##_ps(__VA_ARGS__)
    const auto row = part;
#endif
    const auto r0 = row(0), r1 = row(1), r2 = row(2), r3 = row(3);
    const auto low01 = BOXOPS_PS(unpacklo, r0, r1), high01 = BOXOPS_PS(unpackhi, r0, r1);
    const auto low23 = BOXOPS_PS(unpacklo, r2, r3), high23 = BOXOPS_PS(unpackhi, r2, r3);
    return {BOXOPS_PS(shuffle, low01, low23, 0x44), BOXOPS_PS(shuffle, low01, low23, 0xee),
            BOXOPS_PS(shuffle, high01, high23, 0x44), BOXOPS_PS(shuffle, high01, high23, 0xee)};
#undef BOXOPS_PS
  }
#endif
  struct {
    T at[kFields<Record, T>][kLanes<T>];
  } fields;
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    const Record<T> record = record_at(lane);
    for (int f = 0; f < kFields<Record, T>; ++f) {
      fields.at[f][lane] = load<T>(reinterpret_cast<const char*>(&record) + f * sizeof(T));
    }
  }
  return same_bits<Record<Vec<T>>>(fields);
}

}  // namespace boxops::cpu::BOXOPS_TARGET
