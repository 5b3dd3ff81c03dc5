// The first half of multiclass_nms: one pass of the whole device over the scores, which lists each
// image's candidates in no particular order.
#pragma once

#include "core/detections.h"
#include "cuda/sort.cuh"

namespace boxops::cuda {

template <class Key>
struct Candidates {
  Item<Key>* items;  // [images, room]
  unsigned* counts;  // [images]
  int64_t room;
};

// Appends each lane's items that `wanted` names, with one atomic for the warp.
template <class Key, int kCount>
__device__ __forceinline__ void append(const Candidates<Key>& list, int64_t image,
                                       const Item<Key> (&items)[kCount], uint32_t wanted) {
  if (!__ballot_sync(kAllLanes, wanted)) return;
  unsigned end = __popc(wanted);
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const unsigned earlier = __shfl_up_sync(kAllLanes, end, distance);
    if (lane_id() >= distance) end += earlier;
  }
  const unsigned start = lane_id() == kWarp - 1 ? atomicAdd(list.counts + image, end) : 0;
  Item<Key>* out = list.items + image * list.room + __shfl_sync(kAllLanes, start, kWarp - 1) + end -
                   __popc(wanted);
  BOXOPS_UNROLL
  for (int k = 0; k < kCount; ++k) {
    if (wanted >> k & 1) *out++ = items[k];
  }
}

// `sharing` neighbouring threads take a box between them, so that loads coalesce along whichever
// axis is contiguous.
template <class Score>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    find_candidates(const __grid_constant__ MulticlassProblem problem, int sharing,
                    const Candidates<KeyOf<Score>> list) {
  using Key = KeyOf<Score>;
  constexpr int kLoads = tuning::kScoresPerThread;
  const Widened<Score> threshold = Widened<Score>(problem.score_threshold);
  const int64_t box =
      int64_t(blockIdx.x) * (tuning::kStreamThreads / sharing) + threadIdx.x / sharing;
  const uint32_t part = threadIdx.x % sharing, classes = uint32_t(problem.classes);
  const uint32_t own_classes = box < problem.boxes_per_image ? classes : 0;
  for (int64_t image = blockIdx.y; image < problem.images; image += gridDim.y) {
    const Score* scores = static_cast<const Score*>(problem.scores.data);
    const int64_t offset = problem.score_strides.offset(image, box, 0);
    Item<Key> best[1] = {last_item<Key>()};
    for (uint32_t first = 0; first < classes; first += sharing * kLoads) {
      Score loaded[kLoads];
      BOXOPS_UNROLL
      for (int k = 0; k < kLoads; ++k) {
        const uint32_t label = first + k * sharing + part;
        loaded[k] =
            label < own_classes ? scores[offset + label * problem.score_strides.label] : Score{};
      }
      Item<Key> items[kLoads];
      uint32_t wanted = 0;
      BOXOPS_UNROLL
      for (int k = 0; k < kLoads; ++k) {
        const uint32_t label = first + k * sharing + part;
        const Widened<Score> score = loaded[k];
        if (label >= own_classes || !(score > threshold)) continue;
        items[k] = {uint32_t(box) * classes + label, score_key(score)};
        wanted |= 1u << k;
        if (items[k] < best[0]) best[0] = items[k];
      }
      if (problem.multi_label) append(list, image, items, wanted);
    }
    if (problem.multi_label) continue;
    best[0] = least_of_lanes(best[0], sharing);
    append(list, image, best, part == 0 && best[0] < last_item<Key>());
  }
}

template <class Score>
Candidates<KeyOf<Score>> list_candidates(const MulticlassProblem& problem, Context& context) {
  Candidates<KeyOf<Score>> list;
  list.room = problem.max_candidates == 0
                  ? 0
                  : problem.boxes_per_image * (problem.multi_label ? problem.classes : 1);
  list.items = context.take<Item<KeyOf<Score>>>(problem.images * list.room);
  list.counts = context.take<unsigned>(problem.images);
  clear(list.counts, problem.images * sizeof(unsigned), context.stream);
  if (list.room == 0) return list;
  const bool along_classes = problem.score_strides.label < problem.score_strides.box &&
                             problem.classes >= tuning::kThreadsPerBox;
  const int sharing = along_classes ? tuning::kThreadsPerBox : 1;
  launch(find_candidates<Score>,
         divide_up(problem.boxes_per_image * sharing, tuning::kStreamThreads),
         lesser<int64_t>(problem.images, tuning::kMostBlocks), tuning::kStreamThreads, context,
         problem, sharing, list);
  return list;
}

}  // namespace boxops::cuda
