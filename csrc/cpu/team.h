// The threads that work is shared among: OpenMP's (team_openmp.cpp) or our own (team_pool.cpp).
#pragma once

#include <functional>

namespace boxops::cpu {

// Calls `work`, which must not throw, on this thread and on up to `threads - 1` others. Returns
// when each of those calls has.
void run_on_team(int threads, const std::function<void()>& work);

}  // namespace boxops::cpu
