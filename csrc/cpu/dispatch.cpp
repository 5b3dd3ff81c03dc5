#include "cpu/dispatch.h"

#include <atomic>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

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

#if defined(__x86_64__)
struct Features {
  bool avx2 = false, avx512 = false;
};

// `__builtin_cpu_supports` would do, but built with Zig for Windows it finds nothing.
Features features_of_this_machine() {
  const auto all = [](unsigned found, unsigned wanted) { return (found & wanted) == wanted; };
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !all(c, bit_OSXSAVE | bit_AVX | bit_F16C | bit_POPCNT) ||
      !__get_cpuid_count(7, 0, &a, &b, &c, &d)) {
    return {};
  }
  // The registers that the system saves when it switches threads.
  constexpr unsigned kAvxRegisters = 0x06, kAvx512Registers = 0xe0;
  unsigned saved;
  asm volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  const bool avx2 = all(saved, kAvxRegisters) && all(b, bit_AVX2 | bit_BMI | bit_BMI2);
  return {avx2, avx2 && all(saved, kAvx512Registers) &&
                    all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)};
}
#endif

std::vector<Target> runnable_targets() {
#if defined(__x86_64__)
  std::vector<Target> targets{{"sse2", &baseline::run_any}};
  const Features has = features_of_this_machine();
  if (has.avx2) targets.insert(targets.begin(), {"avx2", &avx2::run_any});
  if (has.avx512) targets.insert(targets.begin(), {"avx512", &avx512::run_any});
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
