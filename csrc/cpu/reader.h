// Reading many of a caller's boxes.
#pragma once

#include "core/box.h"
#include "cpu/simd.h"
#include "cpu/tuning.h"

namespace boxops::cpu::BOXOPS_TARGET {

// Calls `use(read)`, where `read(i)` is box i of the array that starts at element `offset`. Boxes
// that are already stored as the kernels want them get a `read` that is one load.
template <class Metric, class T, class Use>
BOXOPS_INLINE void with_reader(const BoxView view, int64_t offset, Use use) {
  using Shape = typename Metric::template Shape<T>;
  if constexpr (std::is_same_v<Shape, Box<T>>) {
    if (view.values.dtype == kDtypeOf<T> && view.coordinate_stride == 1 &&
        view.format == Format::xyxy) {
      const T* first = static_cast<const T*>(view.values.data) + offset;
      return use([first, stride = view.box_stride](int64_t i)
                     BOXOPS_LAMBDA { return load<Shape>(first + i * stride); });
    }
  }
  use([=](int64_t i) { return Metric::template load<T>(view, offset + i * view.box_stride); });
}

// The boxes from `first` on, one in each lane. Lanes past `count` repeat the last box.
template <class Metric, class T, class Read>
BOXOPS_INLINE auto read_lanes(const Read& read, int64_t first, int64_t count) {
  if (first + kLanes<T> <= count) {
    return gather<Metric::template Shape, T>([&](int lane) { return read(first + lane); });
  }
  return gather<Metric::template Shape, T>(
      [&](int lane) { return read(lesser(first + lane, count - 1)); });
}

template <class V>
BOXOPS_INLINE Box<Lane<V>> across_lanes(const Box<V>& bounds) {
  return {least(bounds.x1), least(bounds.y1), greatest(bounds.x2), greatest(bounds.y2)};
}

// Up to `kTileBoxes` measured boxes, a vector at a time.
template <class Metric, class T>
struct Tile {
  using Lanes = typename Metric::template Measured<Vec<T>>;

  Lanes vectors[tuning::kTileBoxes / kLanes<T>];

  // With the boxes from `first` on, of the array that starts at element `offset`.
  __attribute__((noinline)) void fill(const BoxView& view, int64_t offset, int64_t first,
                                      int64_t count) {
    with_reader<Metric, T>(view, offset + first * view.box_stride, [&](auto read) {
      for (int64_t i = 0; i < count; i += kLanes<T>) {
        vectors[i / kLanes<T>] = Metric::measure(read_lanes<Metric, T>(read, i, count));
      }
    });
  }

  BOXOPS_INLINE auto at(uint64_t i) const {
    Numbers<T, sizeof(Lanes) / kVectorBytes> fields;
    const char* first =
        reinterpret_cast<const char*>(vectors + i / kLanes<T>) + i % kLanes<T> * sizeof(T);
    for (T& field : fields.at) field = load<T>(first), first += kVectorBytes;
    return same_bits<typename Metric::template Measured<T>>(fields);
  }

  // Box `i` in every lane.
  BOXOPS_INLINE Lanes everywhere(uint64_t i) const {
    return splat_lane<T>(vectors[i / kLanes<T>], i % kLanes<T>);
  }
};

}  // namespace boxops::cpu::BOXOPS_TARGET
