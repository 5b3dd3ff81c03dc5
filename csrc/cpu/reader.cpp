#include "cpu/reader.h"

namespace boxops::cpu::BOXOPS_TARGET {

template <class T>
void pack_records(const BoxView& view, int64_t offset, int64_t count, T* out) {
  const int64_t step = view.box_stride, gap = view.coordinate_stride;
  with_numbers<T>(view.values, [=]<class Number>(const Number* numbers) BOXOPS_LAMBDA {
    constexpr bool kAsItIs = std::is_same_v<Number, T>;
    numbers += offset;
    Number adjacent[4 * kPackedBoxes];
    if (gap != 1 || step != 4) {
      Number* const target = kAsItIs ? reinterpret_cast<Number*>(out) : adjacent;
      for (int64_t i = 0; i < count; ++i, numbers += step) {
        for (int c = 0; c < 4; ++c) target[4 * i + c] = numbers[c * gap];
      }
      if (kAsItIs) return;
      numbers = adjacent;
    }
    convert_numbers(numbers, 4 * count, out);
  });
}

void pack_rotated(const BoxView& view, int64_t offset, int64_t count, RotatedNumbers& out) {
  const int64_t step = view.box_stride, gap = view.coordinate_stride;
  with_numbers<double>(view.values, [&](const auto* numbers) BOXOPS_LAMBDA {
    for (int c = 0; c < numbers_in(view.format); ++c) {
      const auto* first = numbers + offset + c * gap;
      for (int64_t i = 0; i < count; ++i) out[c][i] = double(first[i * step]);
      for (int64_t i = count; i % kLanes<double> != 0; ++i) out[c][i] = out[c][count - 1];
    }
  });
}

template void pack_records(const BoxView&, int64_t, int64_t, float*);
template void pack_records(const BoxView&, int64_t, int64_t, double*);

}  // namespace boxops::cpu::BOXOPS_TARGET
