#include "cpu/layout.h"

#include "cpu/parallel.h"
#include "cpu/sort.h"

namespace boxops::cpu::BOXOPS_TARGET {

void lay_out(const Point* points, int64_t count, int64_t leaf, uint32_t* ids, int threads) {
  if (count <= leaf) {
    for (int64_t i = 0; i < count; ++i) ids[i] = uint32_t(i);
    return;
  }
  constexpr float kTop = 1 << 24;
  const Window range = typical_range(count, 32 + count / 256, [=](int64_t i) { return points[i]; });
  const Scale scale(range, kTop);
  const int64_t leaves = divide_up(count, leaf);
  const Point extent = range.high - range.low;
  const float height = __builtin_sqrtf(float(leaves) * extent[1] / extent[0]) + 0.5f;
  const int64_t strip = leaf * int64_t(lesser(greater(height, 1.0f), float(leaves)));

  Scratch<Item<uint32_t>> items(count);
  each_box(count, threads, [=, items = items.data()](int64_t i) {
    items[i] = {uint32_t(scale(points[i], kTop)[0]), uint32_t(i)};
  });
  if (strip < count) sort_roughly<uint32_t>(items, count, strip / 2);
  parallel_ranges(count, strip, threads, [&](int64_t begin, int64_t end) {
    if (end - begin > leaf) {
      for (int64_t i = begin; i < end; ++i) items[i].key = scale(points[items[i].index], kTop)[1];
      sort_roughly(items + begin, end - begin, leaf / 2);
    }
    for (int64_t i = begin; i < end; ++i) ids[i] = items[i].index;
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
