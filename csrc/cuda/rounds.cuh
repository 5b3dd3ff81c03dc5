// NMS of very many boxes goes through the ranks in rounds. Each round starts by dropping the boxes
// that an earlier round's kept boxes suppress, which it finds in an index. Its tiles then hold only
// the survivors, and meet only the boxes kept in the same round.
//
// The three kernels here run one after another, and none reads what it writes. The host never
// learns how many boxes survive: it launches tiles for all, and those past the end do nothing.
#pragma once

#include "cuda/kept_index.cuh"

namespace boxops::cuda {

constexpr int kRoundBoxes = tuning::kRoundTiles * kTile;

// In device memory.
struct Round {
  int kept_before;  // the boxes that earlier rounds kept
  int survivors;
};

// Adds the boxes that the last round kept.
template <class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    index_kept_boxes(const __grid_constant__ KeptIndex<T> index, const int64_t* kept,
                     const int* kept_count, const Round* last_round) {
  const int first = last_round->kept_before;
  each_item(*kept_count - first, [&](int64_t i) { index.add(kept[first + i]); });
}

// A warp for each of the round's `count` boxes sets its bit if no box in the index suppresses it.
template <class Metric, class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    mark_survivors(const __grid_constant__ NmsProblem problem,
                   const __grid_constant__ KeptIndex<T> index, Ranking ranking, int count,
                   const int* kept_count, uint32_t* survivor_bits) {
  const int row = int((blockIdx.x * blockDim.x + threadIdx.x) / kWarp);
  if (row >= count || *kept_count >= problem.max_output) return;
  const bool suppressed = visit_suppressors<Metric>(
      problem, index, ranking.indices[row * ranking.stride], [](int64_t) { return true; });
  if (!suppressed && lane_id() == 0) atomicOr(survivor_bits + row / kWarp, 1u << row % kWarp);
}

// Lists the survivors by rank. A warp takes one word of bits, and counts those before it for
// itself.
static __global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    list_survivors(Ranking ranking, int count, const uint32_t* survivor_bits, const int* kept_count,
                   uint32_t* survivors, Round* round) {
  const int row = int(blockIdx.x * blockDim.x + threadIdx.x), word = row / kWarp, lane = lane_id();
  if (word * kWarp >= count) return;
  int before = 0;
  for (int earlier = lane; earlier < word; earlier += kWarp)
    before += __popc(survivor_bits[earlier]);
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    before += __shfl_xor_sync(kAllLanes, before, distance);
  }
  const uint32_t bits = survivor_bits[word];
  if (bits >> lane & 1) {
    survivors[before + __popc(bits & ((1u << lane) - 1))] = ranking.indices[row * ranking.stride];
  }
  if (row == count - 1) *round = {*kept_count, before + __popc(bits)};
}

template <class Metric, class T>
class Rounds {
 public:
  // `kept_count` is in device memory, and counts the boxes in `problem.kept`.
  Rounds(const NmsProblem& problem, Ranking ranking, const int* kept_count, Context& context)
      : current(context.take<Round>(1)),
        survivors(context.take<uint32_t>(kRoundBoxes)),
        problem_(problem),
        ranking_(ranking),
        kept_count_(kept_count),
        context_(context),
        index_(build_kept_index<Metric, T>(problem, context)),
        survivor_bits_(context.take<uint32_t>(divide_up(problem.count, kWarp))) {
    clear(current, sizeof(Round), context.stream);
    clear(survivor_bits_, divide_up(problem.count, kWarp) * sizeof(uint32_t), context.stream);
  }

  // Starts the round that has `count` boxes from rank `first` on.
  void start(int64_t first, int count) const {
    constexpr int kThreads = tuning::kStreamThreads;
    const Ranking own{ranking_.indices + first * ranking_.stride, ranking_.stride};
    uint32_t* const bits = survivor_bits_ + first / kWarp;
    launch_for_each(index_kept_boxes<T>, kRoundBoxes, context_, index_, problem_.kept, kept_count_,
                    current);
    launch(mark_survivors<Metric, T>, divide_up(count, kThreads / kWarp), 1, kThreads, context_,
           problem_, index_, own, count, kept_count_, bits);
    launch(list_survivors, divide_up(count, kThreads), 1, kThreads, context_, own, count, bits,
           kept_count_, survivors, current);
  }

  Round* const current;
  uint32_t* const survivors;  // of the current round, best first

 private:
  const NmsProblem& problem_;
  const Ranking ranking_;
  const int* const kept_count_;
  Context& context_;
  const KeptIndex<T> index_;
  uint32_t* const survivor_bits_;  // by rank
};

}  // namespace boxops::cuda
