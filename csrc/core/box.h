// Axis-aligned boxes: their formats, and reading them as corners.
#pragma once

#include "core/array.h"

namespace boxops {

enum class Format : uint8_t { xyxy, xywh, cxcywh };

template <class V>
struct Box {
  V x1, y1, x2, y2;
};

// A caller's boxes. Box `i` starts at element `i * box_stride`.
struct BoxView {
  Array values;
  int64_t box_stride;
  int64_t coordinate_stride;
  Format format;
};

template <class T, int kCount>
struct Numbers {
  T at[kCount];
};

// The numbers of the box that starts at element `offset`, widened to the compute type `T`.
template <class T, int kCount>
BOXOPS_INLINE Numbers<T, kCount> load_numbers(const BoxView& view, int64_t offset) {
  const int64_t stride = view.coordinate_stride;
  const auto widen = [=](const auto* values) __attribute__((always_inline)) {
    Numbers<T, kCount> numbers;
    for (int i = 0; i < kCount; ++i) numbers.at[i] = T(values[offset + i * stride]);
    return numbers;
  };
  if constexpr (std::is_same_v<T, double>) {
    if (!is_floating(view.values.dtype)) return with_integers(view.values, widen);
  }
  return with_floats(view.values, widen);
}

template <class T>
BOXOPS_INLINE Box<T> load_box(const BoxView& view, int64_t offset) {
  const Numbers<T, 4> numbers = load_numbers<T, 4>(view, offset);
  const T a = numbers.at[0], b = numbers.at[1], c = numbers.at[2], d = numbers.at[3];
  if (view.format == Format::xyxy) return {a, b, c, d};
  if (view.format == Format::xywh) return {a, b, a + c, b + d};
  return {a - T(0.5) * c, b - T(0.5) * d, a + T(0.5) * c, b + T(0.5) * d};
}

}  // namespace boxops
