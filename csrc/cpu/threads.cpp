// A team's threads wait for each other. When other programs take the cores, one may lose its core,
// or share it with one that spins, and each wait then lasts a whole time slice: several
// milliseconds. So short work is never shared, and after such a stall only long work is, for a
// while.
#include "cpu/threads.h"

#if !defined(_WIN32)
#include <pthread.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <sstream>
#include <string>

#include "cpu/scratch.h"
#include "cpu/team.h"
#include "cpu/tuning.h"

namespace boxops::cpu {
namespace {

#if defined(_WIN32)
constexpr bool is_fork = false;
#else
// Whether this process is a fork that has started no new program since: Linux's PF_FORKNOEXEC.
// Elsewhere that file is missing, and the answer is no.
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

// A fork copies no threads, and would wait for the parent's team for ever. With OpenMP that may be
// torch's team, from before this library was loaded.
bool is_fork = [] {
  pthread_atfork(nullptr, nullptr, [] { is_fork = true; });
  return started_as_fork();
}();
#endif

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

double now() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::nano>(time).count();
}

int threads_for(double nanoseconds, int threads) {
  if (threads == 1 || is_fork) return 1;
  if (shares_always) return threads;
  if (nanoseconds < tuning::kSharedNanoseconds) return 1;
  return nanoseconds < tuning::kSharedWhenBusyNanoseconds && now() < busy_until ? 1 : threads;
}

void share_tasks(int64_t tasks, int threads, void (*run)(const void*, int64_t),
                 const void* context) {
  const double start = now();
  alignas(64) std::atomic<int64_t> next_task{0};
  alignas(64) std::atomic<int64_t> nanoseconds_worked{0};
  std::atomic<bool> failed{false};
  const auto take_tasks = [&] {
    const double joined = now();
    // An exception must not leave a thread. Tasks throw only when memory runs out.
    try {
      for (int64_t task; (task = next_task++) < tasks;) run(context, task);
    } catch (...) {
      failed = true;
    }
    nanoseconds_worked += int64_t(now() - joined);
  };
  run_on_team(threads, std::cref(take_tasks));
  note_team(now() - start - double(nanoseconds_worked));
  if (failed) throw_out_of_memory();
}

void always_share(bool always) { shares_always = always; }

}  // namespace boxops::cpu
