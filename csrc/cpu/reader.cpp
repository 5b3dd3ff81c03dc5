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

template void pack_records(const BoxView&, int64_t, int64_t, float*);
template void pack_records(const BoxView&, int64_t, int64_t, double*);

}  // namespace boxops::cpu::BOXOPS_TARGET
