// A team's threads wait for each other by spinning. When other programs take the cores, two of them
// may end up on one, and each wait then lasts a whole time slice: several milliseconds. So short
// work is never shared, and after such a stall only long work is, for a while.
#include "cpu/threads.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <sstream>
#include <string>

#include "cpu/scratch.h"
#include "cpu/tuning.h"

namespace boxops::cpu {
namespace {

double now() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::nano>(time).count();
}

// Whether this process is a fork that has started no new program since: Linux's PF_FORKNOEXEC.
bool started_as_fork() {
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status);
  std::istringstream after_name(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 9; ++field) after_name >> skipped;
  unsigned flags = 0;
  after_name >> flags;
  return flags & 0x40;
}

// A fork copies no threads, and GNU OpenMP would wait for the parent's team for ever. That may be
// torch's team, from before this library was loaded.
bool is_fork = [] {
  pthread_atfork(nullptr, nullptr, [] { is_fork = true; });
  return started_as_fork();
}();

std::atomic<bool> shares_always{false};
std::atomic<double> busy_until{0};
std::atomic<double> pause_factor{1};

// `lost` is how much longer a team took than one thread would have. Each stall in a row makes the
// pause longer, so one hiccup costs little, and a machine that stays busy is seldom tried.
void note_team(double lost) {
  if (lost < tuning::kStallNanoseconds) {
    pause_factor = std::max(pause_factor / 2, 1.0);
    return;
  }
  busy_until = now() + std::min(lost * pause_factor, tuning::kLongestPauseNanoseconds);
  pause_factor = std::min(pause_factor * 8, tuning::kLargestPauseFactor);
}

}  // namespace

int threads_for(double nanoseconds, int threads) {
  if (threads == 1 || is_fork) return 1;
  if (shares_always) return threads;
  if (nanoseconds < tuning::kSharedNanoseconds) return 1;
  return nanoseconds < tuning::kSharedWhenBusyNanoseconds && now() < busy_until ? 1 : threads;
}

// The team always has the size that the caller asks for, which is torch's too, because OpenMP stops
// and starts threads whenever that size changes.
void share_tasks(int64_t tasks, int threads, void (*run)(const void*, int64_t),
                 const void* context) {
  const double start = now();
  double worked = 0;
  bool failed = false;
#pragma omp parallel num_threads(threads) reduction(+ : worked) reduction(|| : failed)
  {
    const double joined = now();
#pragma omp for schedule(dynamic) nowait
    for (int64_t task = 0; task < tasks; ++task) {
      // An exception must not leave the region. Tasks throw only when memory runs out.
      try {
        run(context, task);
      } catch (...) {
        failed = true;
      }
    }
    worked += now() - joined;
  }
  note_team(now() - start - worked);
  if (failed) throw_out_of_memory();
}

int default_threads() { return omp_get_max_threads(); }

int openmp_version() { return _OPENMP; }

void always_share(bool always) { shares_always = always; }

}  // namespace boxops::cpu
