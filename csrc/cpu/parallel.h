// The kernels' loops over tasks. `threads` must come from `threads_for`.
#pragma once

#include "core/problems.h"
#include "cpu/scratch.h"
#include "cpu/threads.h"
#include "cpu/tuning.h"

namespace boxops::cpu::BOXOPS_TARGET {

// Calls `run(task)` for each task, on this thread alone if `threads` is 1.
template <class Run>
void parallel_for(int64_t tasks, int threads, const Run& run) {
  if (threads == 1 || tasks <= 1) {
    for (int64_t task = 0; task < tasks; ++task) run(task);
    return;
  }
  share_tasks(
      tasks, threads,
      [](const void* context, int64_t task) { (*static_cast<const Run*>(context))(task); }, &run);
}

// Calls `run(begin, end)` on runs of at most `grain` that together cover [0, count).
template <class Run>
void parallel_ranges(int64_t count, int64_t grain, int threads, const Run& run) {
  parallel_for(divide_up(count, grain), threads,
               [&](int64_t task) { run(task * grain, lesser(count, (task + 1) * grain)); });
}

// Calls `run(i)`, which takes about as long as reading a box, for each i below `count`. It asks
// `threads_for` itself.
template <class Run>
BOXOPS_INLINE void each_box(int64_t count, int threads, const Run& run) {
  const auto range = [&run](int64_t begin, int64_t end) {
    const Run own = run;  // a copy that no store can change
    for (int64_t i = begin; i < end; ++i) own(i);
  };
  if (count <= tuning::kBoxesPerTask) return range(0, count);
  parallel_ranges(count, tuning::kBoxesPerTask,
                  threads_for(count * tuning::kBoxNanoseconds, threads), range);
}

// About how long one thread takes for a metric of all these pairs.
template <class Metric, class T>
double nanoseconds_for(const Pairs& pairs) {
  const double rows = double(pairs.batch.count) * double(pairs.rows);
  const double boxes = pairs.aligned ? 2 * rows : rows + double(pairs.batch.count * pairs.columns);
  if (Metric::kRotated) {
    return boxes * tuning::kRotatedBoxNanoseconds +
           rows * double(pairs.columns) * tuning::kRotatedPairNanoseconds;
  }
  const double pair = tuning::kPairNanoseconds * (Metric::kZeroApart ? 1 : 2);
  return (boxes * tuning::kTiledBoxNanoseconds + rows * double(pairs.columns) * pair) * sizeof(T) /
         4;
}

}  // namespace boxops::cpu::BOXOPS_TARGET
