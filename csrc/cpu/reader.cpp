#include "cpu/reader.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

// The numbers of one box after another, as T's.
template <class T, class Number>
BOXOPS_INLINE void widen_boxes(const Number* numbers, const BoxView& view, int64_t count, T* out) {
  const int64_t step = view.box_stride, gap = view.coordinate_stride;
  Number packed[4 * tuning::kTileBoxes];
  if (gap != 1 || step != 4) {
    Number* const target = std::is_same_v<Number, T> ? reinterpret_cast<Number*>(out) : packed;
    for (int64_t i = 0; i < count; ++i, numbers += step) {
      for (int c = 0; c < 4; ++c) target[4 * i + c] = numbers[c * gap];
    }
    if (std::is_same_v<Number, T>) return;
    numbers = packed;
  }
  convert_numbers(numbers, 4 * count, out);
}

}  // namespace

template <class T>
void read_corners(const BoxView& view, int64_t offset, int64_t count, Box<Vec<T>>* vectors) {
  T widened[4 * tuning::kTileBoxes];
  const bool in_place = holds_records<T>(view);
  if (!in_place) {
    with_numbers<T>(view.values, [&](const auto* numbers) BOXOPS_LAMBDA {
      widen_boxes(numbers + offset, view, count, widened);
    });
  }
  const auto read = record_reader<T>(in_place ? view.values.data : widened, in_place ? offset : 0,
                                     in_place ? view.box_stride : 4);
  const Format format = view.format;
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    *vectors++ = corners(format, gather<Box, T>(read, i, count));
  }
}

template void read_corners<float>(const BoxView&, int64_t, int64_t, Box<Vec<float>>*);
template void read_corners<double>(const BoxView&, int64_t, int64_t, Box<Vec<double>>*);

}  // namespace boxops::cpu::BOXOPS_TARGET
