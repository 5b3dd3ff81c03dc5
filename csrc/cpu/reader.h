// Reading many of a caller's boxes.
#pragma once

#include "core/box.h"
#include "cpu/records.h"
#include "cpu/scratch.h"
#include "cpu/tuning.h"

namespace boxops::cpu::BOXOPS_TARGET {

constexpr int64_t kPackedBoxes = 128;

// Writes the four numbers of each of up to `kPackedBoxes` boxes, from element `offset` on.
template <class T>
void pack_records(const BoxView& view, int64_t offset, int64_t count, T* out);

// The same for rotated boxes, with a row for each of a box's numbers. The last box is repeated up
// to a whole vector.
using RotatedNumbers = double[8][kPackedBoxes];
void pack_rotated(const BoxView& view, int64_t offset, int64_t count, RotatedNumbers& out);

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
  if constexpr (!Metric::kRotated) {
    if (holds_records<T>(view) && view.format == Format::xyxy) {
      return use(record_reader<T>(view.values.data, 0, view.box_stride));
    }
  }
  use([=](int64_t i) { return Metric::template load<T>(view, i * view.box_stride); });
}

// A caller's axis-aligned boxes as an array of corners: in place if they are one, and else copied.
template <class T>
class PackedBoxes {
 public:
  PackedBoxes(const BoxView& view, int64_t count)
      : in_place_(holds_records<T>(view) && view.box_stride == 4 && view.format == Format::xyxy),
        copy_(in_place_ ? 0 : 4 * count),
        boxes_(static_cast<const Box<T>*>(in_place_ ? view.values.data : copy_.data())) {
    for (int64_t first = 0; !in_place_ && first < count; first += kPackedBoxes) {
      pack_records(view, first * view.box_stride, lesser(kPackedBoxes, count - first),
                   copy_ + 4 * first);
    }
    for (int64_t i = 0; view.format != Format::xyxy && i < count; ++i) {
      store(copy_ + 4 * i, corners(view.format, load<Box<T>>(copy_ + 4 * i)));
    }
  }

  BOXOPS_INLINE operator const Box<T>*() const { return boxes_; }

 private:
  const bool in_place_;
  Scratch<T> copy_;
  const Box<T>* const boxes_;
};

template <class V>
BOXOPS_INLINE Box<Lane<V>> across_lanes(const Box<V>& bounds) {
  return {least(bounds.x1), least(bounds.y1), greatest(bounds.x2), greatest(bounds.y2)};
}

// Whether a measured box has the IoU +0 with every box within a tile's bounds.
template <class Measured, class V>
BOXOPS_INLINE auto misses(const Measured& own, const Box<V>& bounds) {
  return (own.area == own.area) & (bounds.x1 == bounds.x1) & !touches(own.box, bounds);
}

// Calls `use(i, shapes)` for each vector of `count` rotated boxes from element `offset` on, where
// `i` is the first's number. Lanes past `count` repeat the last box.
template <class Metric, class Use>
BOXOPS_INLINE void each_rotated_vector(const BoxView& view, int64_t offset, int64_t count,
                                       Use use) {
  using V = Vec<double>;
  for (int64_t first = 0; first < count; first += kPackedBoxes) {
    const int64_t size = lesser(kPackedBoxes, count - first);
    RotatedNumbers columns;
    pack_rotated(view, offset + first * view.box_stride, size, columns);
    for (int64_t i = 0; i < size; i += kLanes<double>) {
      const auto column = [&](int c) BOXOPS_LAMBDA { return load<V>(columns[c] + i); };
      use(first + i, view.format == Format::xyxyxyxy
                         ? Metric::from_corners(view, from_fields<Numbers<V, 8>>(column))
                         : Metric::from_angle(view, from_fields<Numbers<V, 5>>(column)));
    }
  }
}

// Up to `kTileBoxes` measured boxes, a vector at a time.
template <class Metric, class T>
struct Tile {
  using Lanes = typename Metric::template Measured<Vec<T>>;

  Lanes vectors[tuning::kTileBoxes / kLanes<T>];

  // With the boxes from `first` on, of the array that starts at element `offset`.
  __attribute__((noinline)) void fill(const BoxView& view, int64_t offset, int64_t first,
                                      int64_t count)
    requires(Metric::kRotated)
  {
    each_rotated_vector<Metric>(view, offset + first * view.box_stride, count,
                                [&](int64_t i, const auto& shapes) BOXOPS_LAMBDA {
                                  vectors[i / kLanes<T>] = Metric::measure(shapes);
                                });
  }

  __attribute__((noinline)) void fill(const BoxView& view, int64_t offset, int64_t first,
                                      int64_t count)
    requires(!Metric::kRotated)
  {
    const Format format = view.format;
    const bool in_place = holds_records<T>(view);
    Lanes* out = vectors;
    for (int64_t size; count > 0; first += size, count -= size) {
      size = in_place ? count : lesser(count, kPackedBoxes);
      const int64_t at = offset + first * view.box_stride;
      T packed[4 * kPackedBoxes];
      if (!in_place) pack_records(view, at, size, packed);
      const auto read = in_place ? record_reader<T>(view.values.data, at, view.box_stride)
                                 : record_reader<T>(packed, 0, 4);
      const auto measure = [&](Format known) BOXOPS_LAMBDA {
        for (int64_t i = 0; i < size; i += kLanes<T>) {
          *out++ = Metric::measure(corners(known, gather<Box, T>(read, i, size)));
        }
      };
      format == Format::xyxy ? measure(Format::xyxy) : measure(format);
    }
  }

  // Of its first `count` boxes; NaN if one of them has a NaN.
  Box<T> bounds(int64_t count) const {
    Box<Vec<T>> all = no_bounds<Vec<T>>();
    Vec<T> areas{};  // each is positive or NaN
    for (int64_t v = 0; v * kLanes<T> < count; ++v) {
      all = widened(all, vectors[v].box);
      areas += vectors[v].area;
    }
    return bits(areas != areas) ? Box<T>{NAN, NAN, NAN, NAN} : across_lanes(all);
  }

  // Box `i` in every lane.
  BOXOPS_INLINE Lanes everywhere(uint64_t i) const {
    return splat_lane<T>(vectors[i / kLanes<T>], i % kLanes<T>);
  }
};

}  // namespace boxops::cpu::BOXOPS_TARGET
