// Reading many of a caller's boxes.
#pragma once

#include "core/box.h"
#include "cpu/records.h"
#include "cpu/tuning.h"

namespace boxops::cpu::BOXOPS_TARGET {

// Writes the corners of up to `kTileBoxes` axis-aligned boxes, from element `offset` on, a vector
// at a time. Lanes past `count` repeat the last box.
template <class T>
void read_corners(const BoxView& view, int64_t offset, int64_t count, Box<Vec<T>>* vectors);

// Whether each box is four adjacent T's.
template <class T>
BOXOPS_INLINE bool holds_records(const BoxView& view) {
  return view.values.dtype == kDtypeOf<T> && view.coordinate_stride == 1;
}

template <class T>
BOXOPS_INLINE auto record_reader(const void* data, int64_t offset, int64_t stride) {
  return [first = static_cast<const T*>(data) + offset, stride](int64_t i)
             BOXOPS_LAMBDA -> const Box<T>& {
               return *reinterpret_cast<const Box<T>*>(first + i * stride);
             };
}

// Calls `use(read)`, where `read(i)` is box i. Boxes that are already stored as the kernels want
// them get a `read` that is one load.
template <class Metric, class T, class Use>
BOXOPS_INLINE void with_reader(const BoxView view, Use use) {
  if constexpr (!Metric::kCostly) {
    if (holds_records<T>(view) && view.format == Format::xyxy) {
      return use(record_reader<T>(view.values.data, 0, view.box_stride));
    }
  }
  use([=](int64_t i) { return Metric::template load<T>(view, i * view.box_stride); });
}

template <class V>
BOXOPS_INLINE Box<Lane<V>> across_lanes(const Box<V>& bounds) {
  return {least(bounds.x1), least(bounds.y1), greatest(bounds.x2), greatest(bounds.y2)};
}

// Up to `kTileBoxes` measured axis-aligned boxes, a vector at a time.
template <class Metric, class T>
struct Tile {
  using Lanes = typename Metric::template Measured<Vec<T>>;

  Lanes vectors[tuning::kTileBoxes / kLanes<T>];

  // With the boxes from `first` on, of the array that starts at element `offset`.
  __attribute__((noinline)) void fill(const BoxView& view, int64_t offset, int64_t first,
                                      int64_t count) {
    offset += first * view.box_stride;
    const auto measure = [&](auto read) BOXOPS_LAMBDA {
      for (int64_t i = 0, v = 0; i < count; i += kLanes<T>, ++v) {
        vectors[v] = Metric::measure(read(i));
      }
    };
    if (holds_records<T>(view) && view.format == Format::xyxy) {
      const auto read = record_reader<T>(view.values.data, offset, view.box_stride);
      measure([=](int64_t i) BOXOPS_LAMBDA { return gather<Box, T>(read, i, count); });
    } else {
      Box<Vec<T>> corners[tuning::kTileBoxes / kLanes<T>];
      read_corners<T>(view, offset, count, corners);
      measure([&](uint64_t i) { return corners[i / kLanes<T>]; });
    }
  }

  // Box `i` in every lane.
  BOXOPS_INLINE Lanes everywhere(uint64_t i) const {
    return splat_lane<T>(vectors[i / kLanes<T>], i % kLanes<T>);
  }
};

}  // namespace boxops::cpu::BOXOPS_TARGET
