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

// One step of a binary search for the number of items of a sorted run that are before `item`. The
// steps are the powers of two from the run's length down.
template <class Key, class Size>
__device__ __forceinline__ void search_step(const Item<Key>* run, Size length, Item<Key> item,
                                            Size step, Size& before) {
  if (before + step <= length && Item<Key>(run[before + step - 1]) < item) before += step;
}

// Sorts up to `kTile` items in shared memory. The block may have just written them, and may read
// them as soon as this returns.
template <class Key>
__device__ __forceinline__ void block_sort(Item<Key>* items, int count) {
  constexpr int kCounted = 16;
  __syncthreads();
  for (int run = 1; run < count; run = run == 1 ? kCounted : 2 * run) {
    Item<Key> own[kItemsPerThread];
    int place[kItemsPerThread];
    BOXOPS_UNROLL
    for (int k = 0; k < kItemsPerThread; ++k) {
      const int i = threadIdx.x + k * kSuppressThreads;
      if (i >= count) break;
      own[k] = items[i];
      int before = 0;
      if (run == 1) {  // the first few levels at once, by counting
        const int first = i & ~(kCounted - 1);
        for (int j = first; j < lesser(first + kCounted, count); ++j)
          before += Item<Key>(items[j]) < own[k];
        place[k] = first + before;
      } else {
        const int other = (i ^ run) & ~(run - 1), length = lesser(run, count - other);
        for (int step = run; step > 0; step /= 2)
          search_step(items + lesser(other, count), length, own[k], step, before);
        place[k] = (i & ~run) + before;
      }
    }
    __syncthreads();
    BOXOPS_UNROLL
    for (int k = 0; k < kItemsPerThread; ++k) {
      if (int(threadIdx.x) + k * kSuppressThreads < count) items[place[k]] = own[k];
    }
    __syncthreads();
  }
}

// Sorts the boxes from `first` on by score, into shared memory.
template <class Key>
__device__ __forceinline__ void sort_scores(const Column& scores, int64_t first, int count,
                                            Item<Key>* items) {
  using Wide = std::conditional_t<sizeof(Key) == 8, double, float>;
  for (int i = threadIdx.x; i < count; i += kSuppressThreads) {
    const int64_t box = first + i;
    items[i] = {uint32_t(box), score_key(load_float<Wide>(scores.values, box * scores.stride))};
  }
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
