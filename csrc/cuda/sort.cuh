// Merge sort by ranking: an item's new place is its place in its own run plus the number of items
// before it in the runs merged with that one. No two items are equal, so all move at once.
#pragma once

#include "core/order.h"
#include "cuda/device.cuh"

namespace boxops::cuda {

using tuning::kSuppressThreads;

constexpr int kWarps = kSuppressThreads / kWarp;
constexpr int kItemsPerThread = 4;
// What one block sorts, and what one launch suppresses among.
constexpr int kTile = kSuppressThreads * kItemsPerThread;

// Ordered by key, then by index.
template <class Key>
struct alignas(2 * sizeof(Key)) Item {
  uint32_t index;
  Key key;

  __device__ __forceinline__ bool operator<(const Item& other) const {
    if constexpr (sizeof(Key) == 4) {
      return (uint64_t(key) << 32 | index) < (uint64_t(other.key) << 32 | other.index);
    } else {
      return key < other.key || (key == other.key && index < other.index);
    }
  }
};

// After every real item.
template <class Key>
__device__ __forceinline__ Item<Key> last_item() {
  return {~uint32_t(0), ~Key(0)};
}

// The least item of each aligned group of `lanes` lanes, in all of them.
template <class Key>
__device__ __forceinline__ Item<Key> least_of_lanes(Item<Key> item, int lanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    const Item<Key> other{__shfl_xor_sync(kAllLanes, item.index, distance),
                          __shfl_xor_sync(kAllLanes, item.key, distance)};
    if (other < item) item = other;
  }
  return item;
}

// Adds to `before[i]` the number of items of the sorted run `i` that are before `item_of(i)`. The
// binary searches advance together and without branches, so that their loads overlap. An empty run
// must still start at an item.
template <class Key, int kSearches, class ItemOf>
__device__ __forceinline__ void search_runs(const Item<Key>* items,
                                            const uint32_t (&starts)[kSearches],
                                            const uint32_t (&lengths)[kSearches], uint32_t longest,
                                            ItemOf item_of, uint32_t (&before)[kSearches]) {
  for (uint32_t step = 1u << (31 - __clz(int(longest))); step > 0; step /= 2) {
    BOXOPS_UNROLL
    for (int i = 0; i < kSearches; ++i) {
      const bool inside = before[i] + step <= lengths[i];
      const Item<Key> probe = items[starts[i] + (inside ? before[i] + step - 1 : 0)];
      before[i] += inside & (probe < item_of(i)) ? step : 0;
    }
  }
}

// `block_sort` for at most `kOwn` items a thread.
template <int kOwn, class Key>
__device__ __forceinline__ void merge_levels(Item<Key>* items, int count) {
  constexpr int kCounted = 16;
  for (int run = 1; run < count; run = run == 1 ? kCounted : 2 * run) {
    Item<Key> own[kOwn];
    uint32_t starts[kOwn], lengths[kOwn], base[kOwn], before[kOwn] = {};
    BOXOPS_UNROLL
    for (int k = 0; k < kOwn; ++k) {
      const int i = lesser(int(threadIdx.x) + k * kSuppressThreads, count - 1);
      const int other = run == 1 ? i & ~(kCounted - 1) : (i ^ run) & ~(run - 1);
      own[k] = items[i];
      base[k] = run == 1 ? other : i & ~run;
      starts[k] = lesser(other, count - 1);
      lengths[k] = greater(lesser(greater(run, kCounted), count - other), 0);
    }
    if (run == 1) {  // the first few levels at once, by counting
      for (uint32_t j = 0; j < kCounted; ++j) {
        BOXOPS_UNROLL
        for (int k = 0; k < kOwn; ++k) {
          const Item<Key> probe = items[starts[k] + lesser(j, lengths[k] - 1)];
          before[k] += (j < lengths[k]) & (probe < own[k]);
        }
      }
    } else {
      search_runs(items, starts, lengths, run, [&](int k) { return own[k]; }, before);
    }
    __syncthreads();
    BOXOPS_UNROLL
    for (int k = 0; k < kOwn; ++k) {
      if (int(threadIdx.x) + k * kSuppressThreads < count) items[base[k] + before[k]] = own[k];
    }
    __syncthreads();
  }
}

// Sorts up to `kTile` items in shared memory. The block may have just written them, and may read
// them as soon as this returns.
template <class Key>
__device__ __forceinline__ void block_sort(Item<Key>* items, int count) {
  __syncthreads();
  if (count <= kSuppressThreads) return merge_levels<1>(items, count);
  if (count <= 2 * kSuppressThreads) return merge_levels<2>(items, count);
  merge_levels<kItemsPerThread>(items, count);
}

// Sorts the boxes from `first` on by score, into shared memory.
template <class Key>
__device__ __forceinline__ void sort_scores(const Column& scores, int64_t first, int count,
                                            Item<Key>* items) {
  using Wide = std::conditional_t<sizeof(Key) == 8, double, float>;
  with_floats(scores.values, [&](const auto* values) {
    Wide loaded[kItemsPerThread];
    BOXOPS_UNROLL
    for (int k = 0; k < kItemsPerThread; ++k) {
      const int i = lesser(int(threadIdx.x) + k * kSuppressThreads, count - 1);
      loaded[k] = Wide(values[(first + i) * scores.stride]);
    }
    BOXOPS_UNROLL
    for (int k = 0; k < kItemsPerThread; ++k) {
      const int i = threadIdx.x + k * kSuppressThreads;
      items[i] = {uint32_t(first + i), score_key(loaded[k])};
    }
  });
  block_sort(items, count);
}

// The indices of boxes, best first, `stride` words apart.
struct Ranking {
  const uint32_t* indices;
  int stride;
};

template <class Key>
BOXOPS_INLINE Ranking ranking_of(const Item<Key>* items) {
  return {&items->index, sizeof(Item<Key>) / sizeof(uint32_t)};
}

// Sorts across the whole device.
Ranking rank_by_score(const Column& scores, int64_t count, Context& context);

}  // namespace boxops::cuda
