// When work is shared among threads, and the one loop that shares it.
#pragma once

#include <cstdint>

#include "core/export.h"

namespace boxops::cpu {

// A steady clock, in nanoseconds.
double now();

// How many threads to use, `threads` or 1, for work that takes one thread about this long.
int threads_for(double nanoseconds, int threads);

// Calls `run(context, task)` for each task, on a team of `threads`.
void share_tasks(int64_t tasks, int threads, void (*run)(const void*, int64_t),
                 const void* context);

// All the cores, or OMP_NUM_THREADS.
BOXOPS_EXPORT int default_threads();
// The date of the OpenMP standard in use, as yyyymm; 0 for none.
BOXOPS_EXPORT int openmp_version();
// For tests: share work however small it is, and however busy the machine.
BOXOPS_EXPORT void always_share(bool always);

}  // namespace boxops::cpu
