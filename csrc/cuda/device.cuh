// All that the kernels use of CUDA beyond its built-in functions. The host harness supplies the
// same names, which is how the kernels' own source runs without a GPU.
#pragma once

#include <stdexcept>
#include <string>

#include "core/problems.h"
#include "cuda/context.h"
#include "cuda/tuning.h"

#if defined(BOXOPS_HARNESS)
#include "cuda_on_host.h"
#else
#include <cuda_runtime.h>

#include "cuda/check.h"

namespace boxops::cuda {

// The block's shared memory, as the struct that its launch named.
template <class Shared>
__device__ Shared& shared_memory() {
  extern __shared__ uint4 shared_bytes[];
  return *reinterpret_cast<Shared*>(shared_bytes);
}

template <class... Parameters, class... Arguments>
void launch_kernel(void (*kernel)(Parameters...), dim3 grid, int threads, size_t shared_bytes,
                   void* stream, const Arguments&... arguments) {
  kernel<<<grid, threads, shared_bytes, cudaStream_t(stream)>>>(arguments...);
  check(cudaGetLastError());
}

inline void clear(void* memory, size_t bytes, void* stream) {
  check(cudaMemsetAsync(memory, 0, bytes, cudaStream_t(stream)));
}

// The harness adds these up, to show how the work grows.
__device__ __forceinline__ void count_box_tests(int) {}

}  // namespace boxops::cuda
#endif

namespace boxops::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

struct NoSharedMemory {};

template <class Shared = NoSharedMemory, class Kernel, class... Arguments>
void launch(Kernel kernel, int64_t blocks_x, int64_t blocks_y, int threads, Context& context,
            const Arguments&... arguments) {
  static_assert(sizeof(Shared) <= 48 << 10, "what every GPU gives a block");
  if (blocks_x > INT32_MAX)
    throw std::invalid_argument("the input needs over 2^31 CUDA blocks; split the batch");
  launch_kernel(kernel, dim3(unsigned(blocks_x), unsigned(blocks_y)), threads,
                std::is_empty_v<Shared> ? 0 : sizeof(Shared), context.stream, arguments...);
}

// For kernels that go through `count` items with `each_item`.
template <class Kernel, class... Arguments>
void launch_for_each(Kernel kernel, int64_t count, Context& context,
                     const Arguments&... arguments) {
  const int64_t blocks =
      lesser<int64_t>(divide_up(count, tuning::kStreamThreads), tuning::kMostBlocks);
  launch(kernel, blocks, 1, tuning::kStreamThreads, context, arguments...);
}

template <class Use>
__device__ __forceinline__ void each_item(int64_t count, Use use) {
  const int64_t step = int64_t(gridDim.x) * blockDim.x;
  for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += step) use(i);
}

// A 64-bit division is slow, and most quotients here are 0.
__device__ __forceinline__ int64_t quotient(int64_t a, int64_t b) { return a < b ? 0 : a / b; }

__device__ __forceinline__ int lane_id() { return int(threadIdx.x % kWarp); }
__device__ __forceinline__ int warp_id() { return int(threadIdx.x / kWarp); }

}  // namespace boxops::cuda
