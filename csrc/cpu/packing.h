// Between a caller's numbers, of any type and layout, and runs of packed ones to compute on.
#pragma once

#include <limits>

#include "core/coordinates.h"
#include "cpu/simd.h"
#include "cpu/tuning.h"

namespace boxops::cpu::BOXOPS_TARGET {

template <class Integer>
constexpr int kDigits = std::numeric_limits<Integer>::digits;

// Tells whether integers stay below 2 to the power `bits`, and not below its negative or 0.
template <class T>
class Range {
 public:
  BOXOPS_INLINE Range(int bits, bool negative)
      : most_(Unsigned(low_bits(lesser(bits, kDigits<T>)))),
        below_zero_(negative && std::is_signed_v<T> ? most_ + 1 : 0) {}

  BOXOPS_INLINE void add(T value) { seen_ |= Unsigned(Unsigned(value) + below_zero_); }
  BOXOPS_INLINE bool holds() const { return seen_ <= Unsigned(most_ + below_zero_); }

 private:
  using Unsigned = std::make_unsigned_t<T>;
  Unsigned most_, below_zero_, seen_ = 0;
};

// Converts integers by way of the type `Via`. False if one has more than `bits` bits.
template <class Via, class Source, class T>
bool widen_integers(const Source* __restrict source, int64_t count, int bits, T* __restrict out) {
  Range<Source> range(bits, true);
  for (int64_t i = 0; i < count; ++i) range.add(source[i]), out[i] = T(Via(source[i]));
  return range.holds();
}

// To the type to compute in. False if an integer has more than `bits` bits.
template <class Source, class T>
bool widen(const Source* __restrict source, int64_t count, int bits, T* __restrict out) {
  if constexpr (std::is_integral_v<Source>) {
    if constexpr (sizeof(Source) == 8 && !std::is_integral_v<T>) {
      // Few processors convert vectors of 64-bit integers.
      if (widen_integers<int32_t>(source, count, lesser(bits, 31), out)) return true;
    }
    return widen_integers<Source>(source, count, bits, out);
  } else {
    convert_numbers(source, count, out);
    return true;
  }
}

// From int32 or double to the nearest integers. False if one does not fit, or may not be exact.
template <class T, class Target>
bool narrow(const T* __restrict values, int64_t count, Target* __restrict out) {
  Range<IntegerLike<T>> range(lesser(kDigits<Target>, kLargeIntegerBits), std::is_signed_v<Target>);
  for (int64_t i = 0; i < count; ++i) {
    IntegerLike<T> whole;
    if constexpr (std::is_integral_v<T>) {
      whole = values[i];
    } else {
      whole = int64_t(same_bits<uint64_t>(Rounded<T>(values[i]).shifted) -
                      same_bits<uint64_t>(Rounded<T>(0).shifted));
    }
    range.add(whole), out[i] = Target(whole);
  }
  return range.holds();
}

// Where a box is in a list.
struct Place {
  int64_t row, column;

  BOXOPS_INLINE Place(const BoxList& list, int64_t index)
      : row(index < list.row_length ? 0 : index / list.row_length),
        column(index - row * list.row_length) {}

  BOXOPS_INLINE int64_t offset(const BoxList& list) const {
    return list.rows.offsets(row).first + column * list.box_stride;
  }
};

// Copies `count` boxes of `kWidth` numbers of `kBytes` each, whatever their type.
template <int kBytes, int kWidth>
void pack_boxes(const BoxList& list, Place place, int64_t count, char* __restrict out) {
  const int64_t box_step = list.box_stride * kBytes, step = list.coordinate_stride * kBytes;
  for (; count > 0; ++place.row, place.column = 0) {
    const char* row = static_cast<const char*>(list.values.data) + place.offset(list) * kBytes;
    const int64_t length = lesser(count, list.row_length - place.column);
    // With a step that is a constant, the compiler moves vectors.
    const auto copy = [=](int64_t box_step, int64_t step) BOXOPS_LAMBDA {
      for (int64_t i = 0; i < length; ++i) {
        for (int k = 0; k < kWidth; ++k) {
          memcpy(out + (i * kWidth + k) * kBytes, row + i * box_step + k * step, kBytes);
        }
      }
    };
    step == kBytes                      ? copy(box_step, kBytes)
    : box_step == kBytes && kWidth == 4 ? copy(kBytes, step)
                                        : copy(box_step, step);
    out += length * kWidth * kBytes, count -= length;
  }
}

// Box `i` of a run starts at `first[i * box_stride]`.
template <class T>
struct Run {
  const T* first;
  int64_t box_stride, coordinate_stride;
};

// Room for a tile of boxes as the caller has them, and as they are computed on.
template <class T>
struct PackedBoxes {
  alignas(64) char copied[tuning::kTileBoxes * 8 * sizeof(double)];
  alignas(64) T widened[tuning::kTileBoxes * 8];

  // In place where possible; packed, except for areas, which cost less than packing does. Null if
  // `widen` fails.
  Run<T> read(const CoordinateProblem& problem, const BoxList& list, int64_t first, int64_t count) {
    const int width = numbers_per_box(problem.from);
    const bool any_strides = problem.step == Step::area;
    const Place place(list, first);
    const bool in_one_row = place.column + count <= list.row_length;
    const bool packed = in_one_row && list.box_stride == width && list.coordinate_stride == 1;
    const auto from = [&]<class Source>(const Source* values) -> Run<T> {
      constexpr bool kAsItIs = std::is_same_v<Source, T> && !std::is_integral_v<T>;
      values += place.offset(list);
      if constexpr (kAsItIs) {
        if (in_one_row && any_strides) return {values, list.box_stride, list.coordinate_stride};
      }
      if (!packed) {
        constexpr int kBytes = sizeof(Source);
        (width == 4   ? pack_boxes<kBytes, 4>
         : width == 5 ? pack_boxes<kBytes, 5>
                      : pack_boxes<kBytes, 8>)(list, place, count, copied);
        values = reinterpret_cast<const Source*>(copied);
      }
      if constexpr (kAsItIs) {
        return {values, width, 1};
      } else {
        return {widen(values, count * width, problem.integer_bits, widened) ? widened : nullptr,
                width, 1};
      }
    };
    if constexpr (!std::is_integral_v<T>) {
      if (is_floating(list.values.dtype)) return with_floats(list.values, from);
    }
    return with_integers(list.values, from);
  }
};

}  // namespace boxops::cpu::BOXOPS_TARGET
