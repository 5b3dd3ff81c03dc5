// On Linux the team is OpenMP's, and so the same threads as torch's.
#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include <utility>

#include "cpu/team.h"
#include "cpu/threads.h"

namespace boxops::cpu {
namespace {

// OpenMP keeps a team for each thread that has started one.
thread_local bool has_team = false;

// A fork copies no threads. If it found our team still standing, the child would wait for it for
// ever, in torch or any other library that uses OpenMP. The parent's next call starts a new one.
void dismiss_team_before_forks() {
  // Looked up, since runtimes older than OpenMP 5 lack it.
  static const auto pause = reinterpret_cast<decltype(&omp_pause_resource_all)>(
      dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
  if (!pause) return;
  const auto dismiss = [] {
    if (std::exchange(has_team, false)) pause(omp_pause_soft);
  };
  pthread_atfork(dismiss, nullptr, nullptr);
}

}  // namespace

// The team always has the size that the caller asks for, which is torch's too, because OpenMP stops
// and starts threads whenever that size changes.
void run_on_team(int threads, const std::function<void()>& work) {
  [[maybe_unused]] static const bool once = (dismiss_team_before_forks(), true);
  has_team = true;
#pragma omp parallel num_threads(threads)
  work();
}

int default_threads() { return omp_get_max_threads(); }

int openmp_version() { return _OPENMP; }

}  // namespace boxops::cpu
