// Many callers at once on the pool of Windows and macOS. tests/test_thread_pool.py runs this.
#include <atomic>
#include <cstdio>
#include <latch>
#include <thread>
#include <vector>

#include "cpu/team.h"
#include "cpu/threads.h"

using boxops::cpu::run_on_team;

int main() {
  std::atomic<int> faults{0};
  const auto call_often = [&](int threads) {
    for (int round = 0; round < 300; ++round) {
      std::vector<int> runs(50);
      std::atomic<size_t> next{0};
      std::atomic<int> members{0};
      run_on_team(threads, [&] {
        ++members;
        for (size_t task; (task = next++) < runs.size();) ++runs[task];
      });
      faults += members > threads || runs != std::vector(runs.size(), 1);
    }
  };
  {
    std::vector<std::jthread> callers;
    for (int threads : {2, 3, 3, 8}) callers.emplace_back(call_often, threads);
  }
  std::latch whole_team(8);  // this would hang unless every helper can still be woken
  run_on_team(8, [&] { whole_team.arrive_and_wait(); });
  std::printf("%d faults, %d threads by default\n", faults.load(), boxops::cpu::default_threads());
}
