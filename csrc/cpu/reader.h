// Reading many of a caller's boxes.
#pragma once

#include "core/box.h"
#include "cpu/simd.h"

namespace boxops::cpu::BOXOPS_TARGET {

// Calls `use(read)`, where `read(i)` is box i of the array that starts at element `offset`. Boxes
// that are already stored as the kernels want them get a `read` that is one load.
template <class Metric, class T, class Use>
BOXOPS_INLINE void with_reader(const BoxView view, int64_t offset, Use use) {
  using Shape = typename Metric::template Shape<T>;
  if constexpr (std::is_same_v<Shape, Box<T>>) {
    constexpr Dtype kOwn = std::is_same_v<T, float> ? Dtype::f32 : Dtype::f64;
    if (view.values.dtype == kOwn && view.coordinate_stride == 1 && view.format == Format::xyxy) {
      const T* first = static_cast<const T*>(view.values.data) + offset;
      return use([first, stride = view.box_stride](int64_t i)
                     __attribute__((always_inline)) { return load<Shape>(first + i * stride); });
    }
  }
  use([=](int64_t i) { return Metric::template load<T>(view, offset + i * view.box_stride); });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
