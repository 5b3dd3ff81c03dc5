// Sharing the labels of ranked boxes among threads.
#pragma once

#include "cpu/groups.h"
#include "cpu/parallel.h"

namespace boxops::cpu::BOXOPS_TARGET {

// For the boxes `order[0..count)`, which take about `nanoseconds` each, calls
// `use(ranks, size, threads)` with the rising ranks of each label. It may overwrite them. Without
// labels all boxes are one group.
template <class Use>
void each_label(const Column& labels, const uint32_t* order, int64_t count, double nanoseconds,
                int threads, const Use& use) {
  Scratch<uint32_t> ranks(count);
  if (!labels.values.data) {
    for (int64_t rank = 0; rank < count; ++rank) ranks[rank] = uint32_t(rank);
    return use(ranks.data(), count, threads);
  }
  Scratch<uint32_t> starts(count + 1);
  const int64_t groups = group_by_label(labels, order, count, ranks, starts);
  const int team = threads_for(count * nanoseconds, threads);
  parallel_ranges(groups, divide_up(groups, 8 * team), team, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      use(ranks + starts[group], starts[group + 1] - starts[group], groups == 1 ? threads : 1);
    }
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
