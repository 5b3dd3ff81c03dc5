// Scores in vectors. A level is a number that compares as its score does, and takes no more bytes:
// a float or a double itself, and an integer for half precision. NaN's is above no other.
#pragma once

#include "core/order.h"
#include "cpu/simd.h"

namespace boxops::cpu::BOXOPS_TARGET {

template <class Score>
struct Levels {
  static constexpr bool kHalf = sizeof(Score) == 2;
  using Level = std::conditional_t<kHalf, int16_t, Score>;
  using V = Vec<Level>;

  static BOXOPS_INLINE Level of(Score score) { return from_bits(same_bits<Level>(score)); }

  // The level of the greatest score that is at most `bound`.
  static Level at_most(Widened<Score> bound) {
    if constexpr (kHalf) {
      int low = -kInfinite, high = kInfinite;
      while (low < high) {
        const int middle = (low + high + 1) >> 1;
        const bool fits = Score{uint16_t(middle < 0 ? 0x8000 - middle : middle)} <= bound;
        low = fits ? middle : low, high = fits ? high : middle - 1;
      }
      return Level(low);
    } else {
      return bound;
    }
  }

  // True if raw bits can be compared with `floor` as levels: always, except for half precision with
  // a negative floor.
  static BOXOPS_INLINE bool bits_suffice(Level floor) { return !kHalf || floor >= 0; }

  static BOXOPS_INLINE V read(const Score* scores) { return from_bits(load<V>(scores)); }

  // Of the scores of a line from `first` on; NaN's past `count`.
  static BOXOPS_INLINE V read(const Score* line, int64_t stride, int64_t first, int64_t count) {
    using Lanes = MaskOf<V>;
    return [=]<int... lane>(std::integer_sequence<int, lane...>) BOXOPS_LAMBDA {
      if (first + kStep <= count) {
        if (stride == 1) return read(line + first);
        return from_bits(V{load<Level>(line + (first + lane) * stride)...});
      }
      const Lanes past = Lanes{lane...} >= Lane<Lanes>(count - first);  // all ones are a NaN
      const V bits{load<Level>(line + lesser(first + lane, count - 1) * stride)...};
      return from_bits(V(Lanes(bits) | past));
    }(std::make_integer_sequence<int, kStep>{});
  }

 private:
  static constexpr int kStep = kLanes<Level>;
  static constexpr int16_t kInfinite = std::is_same_v<Score, Float16> ? 0x7c00 : 0x7f80;

  template <class Bits>
  static BOXOPS_INLINE Bits from_bits(Bits bits) {
    if constexpr (kHalf) {
      const Bits size = bits & 0x7fff, sign = bits >> 15;
      return size > kInfinite ? Bits(Bits{} + INT16_MIN) : Bits((size ^ sign) - sign);
    } else {
      return bits;
    }
  }
};

}  // namespace boxops::cpu::BOXOPS_TARGET
