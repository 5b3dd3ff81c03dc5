// What the kernels use of CUDA, for a host compiler. Each thread of a block is a fiber that runs
// until it reaches a barrier or a warp collective; scheduler.cpp decides who goes next.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __syncthreads() ::harness::barrier(__FILE__, __LINE__)

struct dim3 {
  unsigned x = 1, y = 1;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace harness {

// Throws std::runtime_error for what a GPU would refuse or hang on.
void run_grid(dim3 grid, int threads, size_t shared_bytes, const std::function<void()>& kernel);
void* shared_bytes(size_t wanted);
void barrier(const char* file, int line);
// Waits for the lanes in `mask`, and returns the value that each of the warp's lanes gave.
const uint64_t* exchange(unsigned mask, uint64_t value);

// Comparisons of a box with another, or with some bounds, that NMS has made.
inline int64_t box_tests = 0;

// Unpredictable bytes, as uninitialised memory holds.
void poison(void* memory, size_t bytes);

template <class T, class Change>
T update(T* address, Change change) {
  const T old = *address;
  *address = change(old);
  return old;
}

}  // namespace harness

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const uint64_t* votes = harness::exchange(mask, vote);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= unsigned(votes[lane]) << lane;
  return bits & mask;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return T(harness::exchange(mask, value)[lane]);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ distance);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

inline void __threadfence() {}
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }

template <class T>
T atomicAdd(T* address, T value) {
  return harness::update(address, [=](T old) { return old + value; });
}

template <class T>
T atomicAnd(T* address, T value) {
  return harness::update(address, [=](T old) { return old & value; });
}

template <class T>
T atomicOr(T* address, T value) {
  return harness::update(address, [=](T old) { return old | value; });
}

template <class T>
T atomicMax(T* address, T value) {
  return harness::update(address, [=](T old) { return old > value ? old : value; });
}

template <class T>
T atomicMin(T* address, T value) {
  return harness::update(address, [=](T old) { return old < value ? old : value; });
}

inline unsigned atomicInc(unsigned* address, unsigned top) {
  return harness::update(address, [=](unsigned old) { return old >= top ? 0 : old + 1; });
}

namespace boxops::cuda {

template <class Shared>
Shared& shared_memory() {
  return *static_cast<Shared*>(harness::shared_bytes(sizeof(Shared)));
}

template <class Kernel, class... Arguments>
void launch_kernel(Kernel kernel, dim3 grid, int threads, size_t shared_bytes, void*,
                   const Arguments&... arguments) {
  harness::run_grid(grid, threads, shared_bytes, [&] { kernel(arguments...); });
}

inline void clear(void* memory, size_t bytes, void*) { memset(memory, 0, bytes); }

inline void count_box_tests(int count) { harness::box_tests += count; }

}  // namespace boxops::cuda
