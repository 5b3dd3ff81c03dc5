// A record is a struct of nothing but T's, such as Box<T>. `Record<Vec<T>>` holds one in each lane.
#pragma once

#include "cpu/simd.h"

namespace boxops::cpu::BOXOPS_TARGET {

template <class V>
BOXOPS_INLINE V load_at(const void* record, size_t bytes) {
  return load<V>(static_cast<const char*>(record) + bytes);
}

// The record whose fields are `field(0)`, `field(1)` and so on, built in registers.
template <class Lanes, class Field>
BOXOPS_INLINE Lanes from_fields(Field field) {
  return [=]<int... f>(std::integer_sequence<int, f...>) BOXOPS_LAMBDA {
    return Lanes{field(f)...};
  }(std::make_integer_sequence<int, sizeof(Lanes) / kVectorBytes>{});
}

// `record` in every lane.
template <template <class> class Record, class T>
BOXOPS_INLINE Record<Vec<T>> splat_record(const Record<T>& record) {
  return from_fields<Record<Vec<T>>>(
      [&](int f) BOXOPS_LAMBDA { return splat(load_at<T>(&record, f * sizeof(T))); });
}

// Lane `lane` of `records`, in every lane.
template <class T, class Lanes>
BOXOPS_INLINE Lanes splat_lane(const Lanes& records, int64_t lane) {
  return from_fields<Lanes>([&](int f) BOXOPS_LAMBDA {
    return splat(load_at<T>(&records, f * kVectorBytes + lane * sizeof(T)));
  });
}

// The record in lane `lane` of `records`.
template <template <class> class Record, class V>
BOXOPS_INLINE Record<Lane<V>> record_in_lane(const Record<V>& records, int64_t lane) {
  Numbers<Lane<V>, sizeof(records) / sizeof(V)> fields;
  BOXOPS_UNROLL
  for (size_t f = 0; f < sizeof(records) / sizeof(V); ++f) {
    fields.at[f] = load_at<Lane<V>>(&records, f * sizeof(V) + lane * sizeof(Lane<V>));
  }
  return same_bits<Record<Lane<V>>>(fields);
}

// A vector of the 16-byte parts `part(0)`, `part(1)` and so on.
template <class T, class Part>
BOXOPS_INLINE Vec<T> joined(Part part) {
#if defined(__AVX512F__)
  return Vec<T>(_mm512_maskz_insertf32x8(0xffff,
                                         _mm512_castps256_ps512(_mm256_set_m128(part(1), part(0))),
                                         _mm256_set_m128(part(3), part(2)), 1));
#elif defined(__AVX2__)
  return Vec<T>(_mm256_set_m128(part(1), part(0)));
#else
  return Vec<T>(part(0));
#endif
}

// Within each 16 bytes: `kRun` lanes of `a` and of `b` in turn, from their low or their high half.
template <int kRun, int kHalf, class V>
BOXOPS_INLINE V interleaved(V a, V b) {
  constexpr int kAll = kLanes<Lane<V>>, kPart = 16 / sizeof(Lane<V>);
  return [=]<int... i>(std::integer_sequence<int, i...>) BOXOPS_LAMBDA {
    return __builtin_shufflevector(a, b,
                                   (i / kRun % 2 * kAll + i / kPart * kPart + kHalf * kPart / 2 +
                                    i % kPart / (2 * kRun) * kRun + i % kRun)...);
  }(std::make_integer_sequence<int, kAll>{});
}

// `record_at(lane)` in each lane, by transposing 16 bytes of each at a time.
template <template <class> class Record, class T, class RecordAt>
BOXOPS_INLINE Record<Vec<T>> gather(RecordAt record_at) {
  static_assert(sizeof(Record<T>) % 16 == 0);
  constexpr int kPart = 16 / sizeof(T);
  Vec<T> fields[sizeof(Record<T>) / sizeof(T)];
  BOXOPS_UNROLL
  for (size_t first = 0; first < sizeof(Record<T>) / sizeof(T); first += kPart) {
    const auto row = [&](int i) BOXOPS_LAMBDA {
      return joined<T>([&](int part) BOXOPS_LAMBDA {
        const Record<T>& record = record_at(i + part * kPart);
        return load_at<Vec<float, 4>>(&record, first * sizeof(T));
      });
    };
    const Vec<T> r0 = row(0), r1 = row(1);
    const Vec<T> low01 = interleaved<1, 0>(r0, r1), high01 = interleaved<1, 1>(r0, r1);
    if constexpr (kPart == 2) {
      fields[first] = low01, fields[first + 1] = high01;
    } else {
      const Vec<T> r2 = row(2), r3 = row(3);
      const Vec<T> low23 = interleaved<1, 0>(r2, r3), high23 = interleaved<1, 1>(r2, r3);
      fields[first] = interleaved<2, 0>(low01, low23);
      fields[first + 1] = interleaved<2, 1>(low01, low23);
      fields[first + 2] = interleaved<2, 0>(high01, high23);
      fields[first + 3] = interleaved<2, 1>(high01, high23);
    }
  }
  return from_fields<Record<Vec<T>>>([&](int f) BOXOPS_LAMBDA { return fields[f]; });
}

// The records from `first` on, one in each lane. Lanes past `count` repeat the last.
template <template <class> class Record, class T, class RecordAt>
BOXOPS_INLINE Record<Vec<T>> gather(RecordAt record_at, int64_t first, int64_t count) {
  using Result = decltype(record_at(first));  // a reference spares a copy
  if (first + kLanes<T> <= count) {
    return gather<Record, T>([&](int lane)
                                 BOXOPS_LAMBDA -> Result { return record_at(first + lane); });
  }
  return gather<Record, T>(
      [&](int lane) BOXOPS_LAMBDA -> Result { return record_at(lesser(first + lane, count - 1)); });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
