// On Linux the team is OpenMP's, and so the same threads as torch's.
#include <omp.h>

#include "cpu/team.h"
#include "cpu/threads.h"

namespace boxops::cpu {

// The team always has the size that the caller asks for, which is torch's too, because OpenMP stops
// and starts threads whenever that size changes.
void run_on_team(int threads, const std::function<void()>& work) {
#pragma omp parallel num_threads(threads)
  work();
}

int default_threads() { return omp_get_max_threads(); }

int openmp_version() { return _OPENMP; }

}  // namespace boxops::cpu
