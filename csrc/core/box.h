// The formats of boxes, and reading an axis-aligned one as its corners.
#pragma once

#include "core/array.h"

namespace boxops {

enum class Format : uint8_t { xyxy, xywh, cxcywh, cxcywhr, xywhr, xyxyxyxy };

BOXOPS_INLINE constexpr int numbers_in(Format format) {
  switch (format) {  // with no default, so that the compiler points out a missing format
    case Format::xyxy:
    case Format::xywh:
    case Format::cxcywh:
      return 4;
    case Format::cxcywhr:
    case Format::xywhr:
      return 5;
    case Format::xyxyxyxy:
      return 8;
  }
  return 0;
}

template <class V>
struct Box {
  V x1, y1, x2, y2;
};

template <class V>
BOXOPS_INLINE Box<V> no_bounds() {
  const V far = constant<V>(HUGE_VAL);
  return {far, far, -far, -far};
}

// Bounds that also hold `box`. They pass over NaN.
template <class V>
BOXOPS_INLINE Box<V> widened(const Box<V>& bounds, const Box<V>& box) {
  return {lesser(box.x1, bounds.x1), lesser(box.y1, bounds.y1), greater(box.x2, bounds.x2),
          greater(box.y2, bounds.y2)};
}

// Two Gaussians that are this many of their standard deviations apart have a ProbIoU that rounds to
// 0, in double.
constexpr float kAllDeviations = 12.3f;

// A caller's boxes. Box `i` starts at element `i * box_stride`.
struct BoxView {
  Array values;
  int64_t box_stride;
  int64_t coordinate_stride;
  Format format;
  bool packed;  // every box is four adjacent floats on a 16-byte boundary
  // For ProbIoU: how far a box's bounds reach. NMS can do with less, by its threshold.
  float deviations = kAllDeviations;
};

// The numbers of the box that starts at element `offset`, widened to the compute type `T`.
template <class T, int kCount>
BOXOPS_INLINE Numbers<T, kCount> load_numbers(const BoxView& view, int64_t offset) {
  const int64_t stride = view.coordinate_stride;
  return with_numbers<T>(view.values, [=](const auto* values) BOXOPS_LAMBDA {
    Numbers<T, kCount> numbers;
    for (int i = 0; i < kCount; ++i) numbers.at[i] = T(values[offset + i * stride]);
    return numbers;
  });
}

// Of a box whose four numbers are in an axis-aligned `format`.
template <class V>
BOXOPS_INLINE Box<V> corners(Format format, const Box<V>& numbers) {
  const V a = numbers.x1, b = numbers.y1, c = numbers.x2, d = numbers.y2, half = constant<V>(0.5);
  if (format == Format::xyxy) return {a, b, c, d};
  if (format == Format::xywh) return {a, b, a + c, b + d};
  return {a - half * c, b - half * d, a + half * c, b + half * d};
}

template <class T>
BOXOPS_INLINE Box<T> load_box(const BoxView& view, int64_t offset) {
  Numbers<T, 4> numbers;
  if (std::is_same_v<T, float> && view.packed) {
    const float* first = static_cast<const float*>(view.values.data) + offset;
    numbers = Aligned<Numbers<T, 4>>(*reinterpret_cast<const Aligned<Numbers<T, 4>>*>(first)).value;
  } else {
    numbers = load_numbers<T, 4>(view, offset);
  }
  return corners<T>(view.format, {numbers.at[0], numbers.at[1], numbers.at[2], numbers.at[3]});
}

}  // namespace boxops
