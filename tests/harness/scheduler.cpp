// Runs a grid on one host thread. Blocks run one after another in a shuffled order. Within a block,
// one warp after another runs as far as it can, each in a shuffled order of lanes: the greatest
// lead that a missing barrier could give one thread over another.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "cuda_on_host.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace harness {
namespace {

constexpr size_t kStackBytes = 128 << 10;

enum class State { ready, at_collective, at_barrier, done };

struct Fiber {
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  jmp_buf resume;
  bool started = false;
  State state;
  int barrier_line;
  unsigned mask;
  uint64_t value;
};

std::mt19937_64 chance;
std::string removed_file;
int removed_line = 0;

std::vector<std::unique_ptr<Fiber>> fibers;
Fiber* current;
jmp_buf scheduler;
[[maybe_unused]] const void* scheduler_stack;
[[maybe_unused]] size_t scheduler_stack_bytes;
const std::function<void()>* body;
std::vector<std::max_align_t> shared;
size_t shared_size;
std::array<uint64_t, 32> values;  // of the collective just completed
const char* failure;

// setjmp switches stacks without the system calls of swapcontext.
__attribute__((noinline)) void yield(State state) {
  current->state = state;
  if (_setjmp(current->resume) == 0) {
    __sanitizer_start_switch_fiber(nullptr, scheduler_stack, scheduler_stack_bytes);
    _longjmp(scheduler, 1);
  }
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_bytes);
}

void fiber_main() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_bytes);
  for (;;) {
    (*body)();
    yield(State::done);
  }
}

[[noreturn]] void refuse(const std::string& what) {
  fibers.clear();  // they are stopped inside the kernel
  throw std::runtime_error("a GPU would refuse this: " + what);
}

__attribute__((noinline)) void resume(unsigned thread) {
  current = fibers[thread].get();
  threadIdx = {thread, 0};
  if (_setjmp(scheduler) == 0) {
    __sanitizer_start_switch_fiber(nullptr, current->stack.get(), kStackBytes);
    if (current->started) _longjmp(current->resume, 1);
    current->started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = current->stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
  }
  __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
  if (failure) refuse(std::exchange(failure, nullptr));
}

std::vector<unsigned> shuffled(size_t count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), chance);
  return order;
}

// Until each of its lanes is at a barrier or done.
void run_warp(unsigned first, unsigned lanes) {
  const std::vector<unsigned> order = shuffled(lanes);
  for (int collectives = 0;; ++collectives) {
    if (collectives > 100'000) refuse("a warp that never reaches a barrier or the end");
    unsigned waiting = 0;
    for (const unsigned lane : order) {
      if (fibers[first + lane]->state == State::ready) resume(first + lane);
      waiting |= unsigned(fibers[first + lane]->state == State::at_collective) << lane;
    }
    if (!waiting) return;
    for (unsigned lane = 0; lane < lanes; ++lane) {
      Fiber& fiber = *fibers[first + lane];
      if (fiber.state != State::at_collective) continue;
      if (fiber.mask != waiting) refuse("a warp collective names a lane that never joins it");
      values[lane] = fiber.value;
      fiber.state = State::ready;
    }
  }
}

void run_block(unsigned threads) {
  poison(shared.data(), shared_size);
  for (unsigned thread = 0; thread < threads; ++thread) fibers[thread]->state = State::ready;
  for (;;) {
    for (const unsigned warp : shuffled((threads + 31) / 32))
      run_warp(32 * warp, std::min(32u, threads - 32 * warp));
    const Fiber& leader = *fibers[0];
    for (unsigned thread = 1; thread < threads; ++thread) {
      const Fiber& fiber = *fibers[thread];
      if (fiber.state != leader.state ||
          (fiber.state == State::at_barrier && fiber.barrier_line != leader.barrier_line)) {
        refuse("a barrier that only some of a block's threads reach");
      }
    }
    if (leader.state == State::done) return;
    for (unsigned thread = 0; thread < threads; ++thread) fibers[thread]->state = State::ready;
  }
}

}  // namespace

void run_grid(dim3 grid, int threads, size_t shared_bytes, const std::function<void()>& kernel) {
  if (grid.x == 0 || grid.y == 0 || grid.x > INT32_MAX || grid.y > 65535)
    refuse("the size of the grid");
  if (threads <= 0 || threads > 1024) refuse("the size of the block");
  if (shared_bytes > 48 << 10) refuse("the size of shared memory");
  while (fibers.size() < size_t(threads)) fibers.push_back(std::make_unique<Fiber>());
  shared = std::vector<std::max_align_t>((shared_bytes + sizeof(std::max_align_t) - 1) /
                                         sizeof(std::max_align_t));
  shared_size = shared_bytes;
  body = &kernel;
  gridDim = grid;
  blockDim = {unsigned(threads), 1};
  for (const unsigned block : shuffled(size_t(grid.x) * grid.y)) {
    blockIdx = {block % grid.x, block / grid.x};
    run_block(threads);
  }
}

void* shared_bytes(size_t wanted) {
  if (wanted > shared_size) {
    failure = "more shared memory than the launch asked for";
    yield(State::done);
  }
  return shared.data();
}

void barrier(const char* file, int line) {
  if (line == removed_line && std::string_view(file).ends_with(removed_file)) return;
  current->barrier_line = line;
  yield(State::at_barrier);
}

const uint64_t* exchange(unsigned mask, uint64_t value) {
  current->mask = mask;
  current->value = value;
  yield(State::at_collective);
  return values.data();
}

void poison(void* memory, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 8) {
    const uint64_t noise = chance();
    memcpy(static_cast<char*>(memory) + at, &noise, std::min<size_t>(8, bytes - at));
  }
}

}  // namespace harness

#pragma GCC visibility push(default)

extern "C" void harness_seed(uint64_t seed) { harness::chance.seed(seed); }

// Since the last call.
extern "C" int64_t harness_take_box_tests() { return std::exchange(harness::box_tests, 0); }

// From now on the barrier on this line does nothing.
extern "C" void harness_remove_barrier(const char* file, int line) {
  harness::removed_file = file;
  harness::removed_line = line;
}
