#include "cuda/sort.cuh"

namespace boxops::cuda {
namespace {

using tuning::kMergeWays;

template <class Key>
using TileItems = Numbers<Item<Key>, kTile>;

template <class Key>
__global__ void __launch_bounds__(kSuppressThreads, 1)
    sort_tiles(const Column scores, int64_t count, Item<Key>* out) {
  Item<Key>* items = shared_memory<TileItems<Key>>().at;
  const int64_t first = int64_t(blockIdx.x) * kTile;
  const int size = int(lesser<int64_t>(kTile, count - first));
  sort_scores(scores, first, size, items);
  for (int i = threadIdx.x; i < size; i += kSuppressThreads) out[first + i] = items[i];
}

// Merges each `kMergeWays` runs.
template <class Key>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    merge_runs(const Item<Key>* __restrict__ items, uint32_t count, uint32_t run,
               Item<Key>* __restrict__ out) {
  each_item(count, [&](int64_t i) {
    const Item<Key> item = items[i];
    const uint32_t first = uint32_t(i) / run / kMergeWays * kMergeWays * run;
    uint32_t starts[kMergeWays], lengths[kMergeWays], before[kMergeWays] = {};
    BOXOPS_UNROLL
    for (int way = 0; way < kMergeWays; ++way) {
      const int64_t start = first + int64_t(way) * run;
      starts[way] = uint32_t(lesser<int64_t>(start, count - 1));
      lengths[way] = uint32_t(greater<int64_t>(lesser<int64_t>(run, count - start), 0));
    }
    search_runs(items, starts, lengths, run, [=](int) { return item; }, before);
    uint32_t place = first;
    BOXOPS_UNROLL
    for (int way = 0; way < kMergeWays; ++way) place += before[way];
    out[place] = item;
  });
}

template <class Key>
Ranking rank(const Column& scores, int64_t count, Context& context) {
  Item<Key>*items = context.take<Item<Key>>(2 * count), *spare = items + count;
  launch<TileItems<Key>>(sort_tiles<Key>, divide_up(count, kTile), 1, kSuppressThreads, context,
                         scores, count, items);
  for (int64_t run = kTile; run < count; run *= kMergeWays) {
    launch_for_each(merge_runs<Key>, count, context, items, uint32_t(count), uint32_t(run), spare);
    std::swap(items, spare);
  }
  return ranking_of(items);
}

}  // namespace

Ranking rank_by_score(const Column& scores, int64_t count, Context& context) {
  if (scores.values.dtype == Dtype::f64) return rank<uint64_t>(scores, count, context);
  return rank<uint32_t>(scores, count, context);
}

}  // namespace boxops::cuda
