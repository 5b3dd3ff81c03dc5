#include "cpu/dispatch.h"

#include <atomic>
#include <vector>

namespace boxops::cpu {

namespace baseline {
void run_any(AnyProblem problem, int threads);
}
namespace avx2 {
void run_any(AnyProblem problem, int threads);
}
namespace avx512 {
void run_any(AnyProblem problem, int threads);
}

namespace {

struct Target {
  const char* name;
  void (*run)(AnyProblem problem, int threads);
};

std::vector<Target> runnable_targets() {
#if defined(__x86_64__)
  std::vector<Target> targets{{"sse2", &baseline::run_any}};
  __builtin_cpu_init();
  // Every processor with these has POPCNT and F16C too.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
      !__builtin_cpu_supports("bmi2")) {
    return targets;
  }
  targets.insert(targets.begin(), {"avx2", &avx2::run_any});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    targets.insert(targets.begin(), {"avx512", &avx512::run_any});
  }
  return targets;
#elif defined(__aarch64__)
  return {{"neon", &baseline::run_any}};
#else
  return {{"baseline", &baseline::run_any}};
#endif
}

const std::vector<Target> kTargets = runnable_targets();
std::atomic<int> current{0};

}  // namespace

void run(AnyProblem problem, int threads) { kTargets[current].run(problem, threads); }

const char* simd_target_name(int index) {
  return size_t(index) < kTargets.size() ? kTargets[index].name : nullptr;
}

int current_simd_target() { return current; }

void set_simd_target(int index) { current = index; }

}  // namespace boxops::cpu
