// What is worked out box by box: areas, other formats, regression and anchors. The Python functions
// have the same formulas in plain PyTorch, and these round exactly as those do.
#pragma once

#include "core/elementary.h"
#include "core/problems.h"

namespace boxops {

// A caller's boxes, broadcast and counted in the order of the results: rows of `row_length`.
struct BoxList {
  Array values;  // null data: the step does not read this list
  int64_t row_length, box_stride, coordinate_stride;
  Batch rows;  // only the `first` offsets
};

// The steps that end in `_arguments` give the numbers that torch then takes the norm, cosine, sine,
// logarithm or exponential of: no other code has the same bits as its own.
enum class Step : uint8_t {
  area,
  convert,
  rectangle_arguments,
  rectangle,
  turn_arguments,
  turn,
  encode_arguments,
  encode,
  decode_arguments,
  decode,
};

// Results are exact on integers below 2 to these powers: in int32 or float whatever they are, and
// in double if they stay below it too.
constexpr int kSmallIntegerBits = 14, kLargeIntegerBits = 51;

template <class T>
struct Regression {
  T weights[4], clamp;
};

// count >= 1.
struct CoordinateProblem {
  Step step;
  Dtype compute;     // f32 or f64; i32 only for `area` and `convert`
  int integer_bits;  // the step fails on an integer from 2 to this power on
  Format from, to;
  int64_t count;
  BoxList boxes, anchors;
  Regression<double> regression;
  const void* by_torch[2];  // contiguous: cosines and sines, or the first has two numbers a box
  int results_per_box;
  Dtype out_type;  // `compute`, or an integer type, or f32 for f64
  void* out;       // contiguous [count, results_per_box]
};

// No count is 0, and no coordinate overflows.
struct GridProblem {
  int64_t rows, columns, row_step, column_step;
  const Size<int64_t>* halves;  // [per_cell]
  int64_t per_cell;
  Dtype out_type;  // f32, f64 or i64
  void* out;       // contiguous [rows, columns, per_cell, 4]
};

template <Format kFrom, Format kTo, class T>
BOXOPS_INLINE Numbers<T, 4> converted(const Numbers<T, 4>& numbers) {
  const auto [a, b, c, d] = numbers.at;
  const auto [x1, y1, x2, y2] = corners<T>(kFrom, {a, b, c, d});
  if (kTo == Format::xyxy) return {x1, y1, x2, y2};
  if (kTo == Format::xywh) return {x1, y1, x2 - x1, y2 - y1};
  return {T(0.5) * x1 + T(0.5) * x2, T(0.5) * y1 + T(0.5) * y2, x2 - x1, y2 - y1};
}

// Positive if the corners run clockwise in the image.
template <class T>
BOXOPS_INLINE T signed_area(const Numbers<T, 8>& corners) {
  const auto [x1, y1, x2, y2, x3, y3, x4, y4] = corners.at;
  return T(0.5) * ((x3 - x1) * (y4 - y2) - (x4 - x2) * (y3 - y1));
}

// Whose lengths `rectangle` needs.
template <class T>
BOXOPS_INLINE Numbers<T, 4> first_two_sides(const Numbers<T, 8>& corners) {
  const T* at = corners.at;
  return {at[2] - at[0], at[3] - at[1], at[4] - at[2], at[5] - at[3]};
}

// In xywhr. On the strided numbers of the plain form, torch too calls the system's atan2.
template <class T>
BOXOPS_INLINE Numbers<T, 5> rectangle(const Numbers<T, 8>& corners, const Numbers<T, 2>& lengths) {
  const T* at = corners.at;
  const T up = at[1] - at[3], across = at[2] - at[0];
  const T radians =
      sizeof(T) == 4 ? T(atan2f(float(up), float(across))) : T(atan2(double(up), double(across)));
  const T* first = signed_area(corners) < 0 ? at + 6 : at;
  return {first[0], first[1], lengths.at[0], lengths.at[1], radians * T(180 / kPi)};
}

// From cxcywhr or xywhr to another rotated format.
template <Format kFrom, Format kTo, class T>
BOXOPS_INLINE Numbers<T, numbers_per_box(kTo)> turned(Numbers<T, 5> box, T cos, T sin) {
  auto [x, y, width, height, degrees] = box.at;
  const T half = T(0.5);
  const T across_x = width * cos, up = width * sin, down_x = height * sin, down_y = height * cos;
  if (kFrom == Format::cxcywhr) {
    x = x - half * across_x - half * down_x;
    y = y + half * up - half * down_y;
  }
  if constexpr (kTo == Format::xyxyxyxy) {
    const T x2 = x + across_x, y2 = y - up;
    return {x, y, x2, y2, x2 + down_x, y2 + down_y, x + down_x, y + down_y};
  } else if constexpr (kTo == Format::cxcywhr) {
    return {x + half * across_x + half * down_x, y - half * up + half * down_y, width, height,
            degrees};
  } else {
    return {x, y, width, height, degrees};
  }
}

// An xyxy box along x (0) or y (1), as regression sees it.
template <class T>
struct Extent {
  T size, centre;

  BOXOPS_INLINE Extent(const Numbers<T, 4>& box, int axis)
      : size(box.at[axis + 2] - box.at[axis]), centre(box.at[axis] + T(0.5) * size) {}
};

// Whose logarithms `encoded` needs.
template <class T>
BOXOPS_INLINE Numbers<T, 2> size_ratios(const Numbers<T, 4>& box, const Numbers<T, 4>& anchor) {
  return {Extent(box, 0).size / Extent(anchor, 0).size,
          Extent(box, 1).size / Extent(anchor, 1).size};
}

template <class T>
BOXOPS_INLINE Numbers<T, 4> encoded(const Numbers<T, 4>& box, const Numbers<T, 4>& anchor,
                                    const Numbers<T, 2>& logarithms, const Regression<T>& by) {
  const Extent x(anchor, 0), y(anchor, 1);
  return {(Extent(box, 0).centre - x.centre) / x.size * by.weights[0],
          (Extent(box, 1).centre - y.centre) / y.size * by.weights[1],
          logarithms.at[0] * by.weights[2], logarithms.at[1] * by.weights[3]};
}

// Whose exponentials `decoded` needs. NaN passes.
template <class T>
BOXOPS_INLINE Numbers<T, 2> growth_exponents(const Numbers<T, 4>& deltas, const Regression<T>& by) {
  return {lesser(by.clamp, deltas.at[2] / by.weights[2]),
          lesser(by.clamp, deltas.at[3] / by.weights[3])};
}

template <class T>
BOXOPS_INLINE Numbers<T, 4> decoded(const Numbers<T, 4>& deltas, const Numbers<T, 4>& anchor,
                                    const Numbers<T, 2>& growths, const Regression<T>& by) {
  const Extent x(anchor, 0), y(anchor, 1);
  const T cx = deltas.at[0] / by.weights[0] * x.size + x.centre;
  const T cy = deltas.at[1] / by.weights[1] * y.size + y.centre;
  const T across = T(0.5) * growths.at[0] * x.size, down = T(0.5) * growths.at[1] * y.size;
  return {cx - across, cy - down, cx + across, cy + down};
}

}  // namespace boxops
