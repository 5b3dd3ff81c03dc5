// The one OpenMP loop.
#pragma once

#include "core/problems.h"
#include "cpu/scratch.h"
#include "cpu/tuning.h"

namespace boxops::cpu::BOXOPS_TARGET {

// Calls `run(task)` for each task, on this thread alone if `threads` is 1. The team always has the
// size that torch uses, because OpenMP stops and starts threads whenever that size changes.
template <class Run>
void parallel_for(int64_t tasks, int threads, const Run& run) {
  if (threads == 1 || tasks <= 1) {
    for (int64_t task = 0; task < tasks; ++task) run(task);
    return;
  }
  // An exception must not leave the region. Tasks throw only when memory runs out.
  bool failed = false;
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (int64_t task = 0; task < tasks; ++task) {
    try {
      run(task);
    } catch (...) {
#pragma omp atomic write
      failed = true;
    }
  }
  if (failed) throw_out_of_memory();
}

// Calls `run(begin, end)` on runs of at most `grain` that together cover [0, count).
template <class Run>
void parallel_ranges(int64_t count, int64_t grain, int threads, const Run& run) {
  parallel_for(divide_up(count, grain), threads,
               [&](int64_t task) { run(task * grain, lesser(count, (task + 1) * grain)); });
}

// Calls `run(i)` for each of the boxes of one group, on threads only if they are many.
template <class Run>
BOXOPS_INLINE void each_box(int64_t count, int threads, const Run& run) {
  const auto range = [&run](int64_t begin, int64_t end) {
    const Run own = run;  // a copy that no store can change
    for (int64_t i = begin; i < end; ++i) own(i);
  };
  if (count < tuning::kParallelBoxes) return range(0, count);
  parallel_ranges(count, 16384, threads, range);
}

// 1 for too few pairs to share out.
inline int threads_for(const Pairs& pairs, int threads) {
  const int64_t work = pairs.batch.count * pairs.rows * (pairs.columns + tuning::kPairsPerBox);
  return work < tuning::kParallelPairs / (pairs.formula.rotated ? 8 : 1) ? 1 : threads;
}

}  // namespace boxops::cpu::BOXOPS_TARGET
