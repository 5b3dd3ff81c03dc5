// Greedy suppression of a tile of ranked boxes, given the boxes kept before it.
//
// `mark_rivals` works out, for some of the tile's rows, which better boxes of the tile would
// suppress them; any number of blocks can share the rows. `resolve` then turns these bits into
// decisions.
//
// With rivals A: {}, B: {A}, C: {B}, a warp first supposes all three kept. One vote drops B and C,
// a second restores C, whose rival is gone, and a third changes nothing: A and C stay.
#pragma once

#include "cuda/sort.cuh"

namespace boxops::cuda {

// The rows that a thread tests its column against at once.
constexpr int kGroupRows = 16;
// The rows that one warp decides, in one step.
constexpr int kStepRows = kWarp * kItemsPerThread;

// One row's bits for the columns of one step. The bit of a row's own column says that a box from
// before the tile suppresses it. Later words are never written.
using RivalWords = Aligned<Numbers<uint32_t, kItemsPerThread>>;

struct Rivals {
  RivalWords* words;  // [steps, rows]
  int rows;

  __device__ __forceinline__ RivalWords& at(int step, int row) const {
    return words[step * rows + row];
  }
};

template <class Shape>
struct Candidate {
  Shape shape;
  int64_t label;
};

template <class Metric, class T>
struct KeptBoxes {
  Aligned<typename Metric::template Shape<T>>* shapes;
  int64_t* labels;
  int count;
  bool labelled;  // whether a box suppresses only those with its label

  // Without the first `skipped`.
  __device__ __forceinline__ KeptBoxes from(int skipped) const {
    return {shapes + skipped, labelled ? labels + skipped : labels, count - skipped, labelled};
  }
};

// In shared memory.
template <class Metric, class T, int kRows>
struct Rows {
  Aligned<typename Metric::template Measured<T>> boxes[kRows];
  int64_t labels[kRows];
  uint32_t open[kRows / kGroupRows];  // of each group, the rows that no earlier tile suppresses
};

// Which of the `wanted` rows of a group the box suppresses.
template <class Metric, class T, int kRows>
__device__ __forceinline__ uint32_t
victims(const Rows<Metric, T, kRows>& rows, int group, uint32_t wanted,
        const Candidate<typename Metric::template Shape<T>>& box, bool labelled, T threshold) {
  const auto* boxes = rows.boxes + group * kGroupRows;
  const auto own = Metric::sketch(box.shape);
  uint32_t near = 0, found = 0;
  count_box_tests(kGroupRows);
  // Unrolled in full, the rows stay in registers from job to job. Only floats fit.
#if defined(__CUDA_ARCH__)
#pragma unroll(sizeof(T) == 4 ? kGroupRows : 2)
#endif
  for (int r = 0; r < kGroupRows; ++r) near |= touches(own.box, boxes[r].value.box) ? 1u << r : 0;
  near &= wanted;
  if (labelled && near) {
    uint32_t same = 0;
    BOXOPS_UNROLL
    for (int r = 0; r < kGroupRows; ++r)
      same |= rows.labels[group * kGroupRows + r] == box.label ? 1u << r : 0;
    near &= same;
  }
  for (; near; near &= near - 1) {
    const int r = __ffs(int(near)) - 1;
    if (suppresses<Metric>(own, boxes[r].value, threshold)) found |= 1u << r;
  }
  return found;
}

// Writes the rivals of the tile's rows from `top`, a multiple of `kGroupRows`, up to `end`.
// `candidate(i)` is the tile's box i. Other threads may read the result after a barrier.
template <class Metric, class T, int kRows, class CandidateAt>
__device__ __forceinline__ void mark_rivals(Rows<Metric, T, kRows>& rows, int top, int end,
                                            CandidateAt candidate, const KeptBoxes<Metric, T>& kept,
                                            T threshold, Rivals rivals) {
  const int groups = kRows == kGroupRows ? 1 : int(divide_up(end - top, kGroupRows));
  const bool labelled = kept.labelled;
  for (int r = threadIdx.x; r < groups * kGroupRows; r += kSuppressThreads) {
    const auto box = candidate(lesser(top + r, end - 1));
    rows.boxes[r].value = Metric::sketch(box.shape);
    rows.labels[r] = box.label;
    if (r % kGroupRows == 0) rows.open[r / kGroupRows] = (1u << kGroupRows) - 1;
  }
  __syncthreads();

  // A job is one group against one warp's worth of columns.
  const int kept_jobs = groups * int(divide_up(kept.count, kWarp));
  const auto kept_box = [&](int job) {
    const int column = lesser(job / groups * kWarp + lane_id(), kept.count - 1);
    return Candidate<typename Metric::template Shape<T>>{kept.shapes[column].value,
                                                         labelled ? kept.labels[column] : 0};
  };
  decltype(kept_box(0)) next;
  for (int job = warp_id(); job < kept_jobs; job += kWarps) {
    // A small shape is loaded a job ahead.
    const auto box = Metric::kRotated || job == warp_id() ? kept_box(job) : next;
    if (!Metric::kRotated) next = kept_box(lesser(job + kWarps, kept_jobs - 1));
    const uint32_t found = victims(rows, job % groups, ~0u, box, labelled, threshold);
    if (found) atomicAnd(&rows.open[job % groups], ~found);
  }
  __syncthreads();

  for (int job = warp_id(); job < groups * int(divide_up(end, kWarp)); job += kWarps) {
    const int group = job % groups, word = job / groups, column = word * kWarp + lane_id();
    const int first_row = top + group * kGroupRows;
    if (word > first_row / kWarp) continue;
    const int ahead = column - first_row;  // the group's rows up to this one are not worse than it
    const uint32_t worse = ahead < 0 ? ~0u : ~1u << ahead, open = rows.open[group];
    uint32_t found =
        victims(rows, group, open & worse, candidate(lesser(column, end - 1)), labelled, threshold);
    if (ahead >= 0 && ahead < kGroupRows) found |= ~open & 1u << ahead;
    // From a word for each column to a word for each row.
    uint32_t bits = 0;
    if (__ballot_sync(kAllLanes, found)) {
      BOXOPS_UNROLL
      for (int r = 0; r < kGroupRows; ++r) {
        const uint32_t columns = __ballot_sync(kAllLanes, found >> r & 1);
        if (lane_id() == r) bits = columns;
      }
    }
    if (lane_id() < kGroupRows) {
      rivals.at(word / kItemsPerThread, first_row + lane_id()).value.at[word % kItemsPerThread] =
          bits;
    }
  }
}

// In shared memory: a bit for each kept row, and how many are kept before each word.
struct Decisions {
  RivalWords kept[kWarps];
  int before[kWarps * kItemsPerThread];
};

// Decides the tile's `count` rows with one block. Calls `keep(place, row)` for each kept row, where
// places count the kept rows from 0, and returns their number.
template <int kMostSteps, class Keep>
__device__ __forceinline__ int resolve(Decisions& decisions, Rivals rivals, int count, Keep keep) {
  const int warp = warp_id(), lane = lane_id();
  const auto row_of = [=](int k) { return warp * kStepRows + k * kWarp + lane; };
  bool alive[kItemsPerThread];
  RivalWords next[kItemsPerThread] = {};
  BOXOPS_UNROLL
  for (int k = 0; k < kItemsPerThread; ++k) {
    alive[k] = row_of(k) < count;
    if (alive[k]) next[k] = rivals.at(0, row_of(k));
  }
  int total = 0;
  for (int step = 0; step < kMostSteps && step * kStepRows < count; ++step) {
    Numbers<uint32_t, kItemsPerThread> words[kItemsPerThread];
    BOXOPS_UNROLL
    for (int k = 0; k < kItemsPerThread; ++k) {
      words[k] = next[k].value;
      if (kMostSteps > 1 && step < warp && alive[k])
        next[k] = rivals.at(step + 1, row_of(k));  // a step ahead
    }
    if (step == warp) {
      RivalWords kept;
      int before = total;
      BOXOPS_UNROLL
      for (int k = 0; k < kItemsPerThread; ++k) {
        BOXOPS_UNROLL
        for (int j = 0; j < k; ++j) alive[k] &= !(words[k].at[j] & kept.value.at[j]);
        alive[k] &= !(words[k].at[k] >> lane & 1);
        uint32_t guess = __ballot_sync(kAllLanes, alive[k]), last;
        do {
          last = guess;
          guess = __ballot_sync(kAllLanes, alive[k] && !(words[k].at[k] & last));
        } while (guess != last);
        kept.value.at[k] = guess;
        if (lane == 0) decisions.before[step * kItemsPerThread + k] = before;
        before += __popc(guess);
      }
      if (lane == 0) decisions.kept[step] = kept;
    }
    __syncthreads();
    const RivalWords kept = decisions.kept[step];
    BOXOPS_UNROLL
    for (int j = 0; j < kItemsPerThread; ++j) {
      total += __popc(kept.value.at[j]);
      BOXOPS_UNROLL
      for (int k = 0; k < kItemsPerThread; ++k) alive[k] &= !(words[k].at[j] & kept.value.at[j]);
    }
  }
  for (int row = threadIdx.x; row < count; row += kSuppressThreads) {
    const uint32_t kept = decisions.kept[row / kStepRows].value.at[row / kWarp % kItemsPerThread];
    if (kept >> lane & 1)
      keep(decisions.before[row / kWarp] + __popc(kept & ((1u << lane) - 1)), row);
  }
  return total;
}

}  // namespace boxops::cuda
