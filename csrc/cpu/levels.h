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

  static BOXOPS_INLINE V read(const Score* scores) { return from_bits(load<V>(scores)); }

  // Of the scores of a line from `first` on; NaN's past `count`.
  static BOXOPS_INLINE V read(const Score* line, int64_t stride, int64_t first, int64_t count) {
    if (first + kStep > count) {
      V bits = V(~Vec<int32_t>{});
      for (int lane = 0; lane < count - first; ++lane) {
        bits[lane] = load<Level>(line + (first + lane) * stride);
      }
      return from_bits(bits);
    }
    if (stride == 1) return read(line + first);
    return [=]<int... lane>(std::integer_sequence<int, lane...>) BOXOPS_LAMBDA {
      return from_bits(V{load<Level>(line + (first + lane) * stride)...});
    }(std::make_integer_sequence<int, kStep>{});
  }

  // In each lane, the greatest of `floor` and some levels of a line; each level is in some lane.
  static BOXOPS_INLINE V top_of(const Score* line, int64_t stride, int64_t count, Level floor) {
    if (stride == 1 && count >= kStep) {
      return top_of<kStep>(count, splat(floor), [=](int64_t i) { return read(line + i); });
    }
    if (kHalf && count >= kStep) {
      return top_of<kStep>(count, splat(floor),
                           [=](int64_t i) { return read(line, stride, i, i + kStep); });
    }
    return splat(top_of<1>(count, floor, [=](int64_t i) { return of(line[i * stride]); }));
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

  // `fetch(i)` has `kWidth` levels from `i` on. Several maxima run at once, as each waits for its
  // last.
  template <int kWidth, class X, class Fetch>
  static BOXOPS_INLINE X top_of(int64_t count, X floor, Fetch fetch) {
    X tops[4] = {floor, floor, floor, floor};
    int64_t first = 0;
    for (; first + 4 * kWidth <= count; first += 4 * kWidth) {
      for (int i = 0; i < 4; ++i) tops[i] = greater(fetch(first + i * kWidth), tops[i]);
    }
    for (; first < count; first += kWidth)
      tops[0] = greater(fetch(lesser(first, count - kWidth)), tops[0]);
    return greater(greater(tops[0], tops[1]), greater(tops[2], tops[3]));
  }
};

}  // namespace boxops::cpu::BOXOPS_TARGET
