// The order of results, as unsigned keys: a better score has a smaller key.
#pragma once

#include "core/array.h"

namespace boxops {

// The type that a score is compared in, and the type of its key.
template <class Score>
using Widened = std::conditional_t<std::is_same_v<Score, double>, double, float>;

template <class Score>
using KeyOf = std::conditional_t<std::is_same_v<Score, double>, uint64_t, uint32_t>;

// -0 and +0 get one key, and NaN the last of all. Callers break ties by index.
template <class Score>
BOXOPS_INLINE KeyOf<Score> score_key(Score score) {
  using Key = KeyOf<Score>;
  constexpr Key kSign = kTopBit<Key>;
  constexpr Key kInfinity = sizeof(Key) == 8 ? Key(0x7ff0000000000000) : Key(0x7f800000);
  const Key bits = same_bits<Key>(Widened<Score>(score));
  const Key size = bits & ~kSign;
  const Key key = bits & kSign ? kSign + size : kSign - size;
  return size > kInfinity ? ~Key(0) : key;
}

// The score that has this key, which is not NaN's.
template <class Wide>
BOXOPS_INLINE Wide key_score(KeyOf<Wide> key) {
  constexpr KeyOf<Wide> kSign = kTopBit<KeyOf<Wide>>;
  return same_bits<Wide>(key > kSign ? key : kSign - key);
}

template <class T>
BOXOPS_INLINE T load_float(Array array, int64_t offset) {
  return with_floats(array, [=](const auto* values) BOXOPS_LAMBDA { return T(values[offset]); });
}

// A number that is equal for equal labels and for no others.
BOXOPS_INLINE int64_t load_label(const Column& labels, int64_t index) {
  const int64_t offset = index * labels.stride;
  return with_integers(labels.values,
                       [=](const auto* values) BOXOPS_LAMBDA { return int64_t(values[offset]); });
}

}  // namespace boxops
