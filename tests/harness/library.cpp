// The CUDA back end as torch.ops.boxops_harness, on CPU tensors.
#include "torch/library.h"

#include <memory>
#include <mutex>

#include "cuda/device.cuh"
#include "cuda/launchers.h"
#include "torch/call.h"

namespace boxops::ops {
namespace {

// Each block on its own, so that AddressSanitizer sees its ends.
class PoisonedWorkspace final : public cuda::Context {
 public:
  PoisonedWorkspace() : Context(nullptr) {}

  int64_t wait_for_count(const std::function<void(cuda::CountChannel)>& enqueue) override {
    int64_t count = -1;
    unsigned arrivals = 0;
    enqueue({&count, &arrivals});
    if (count < 0 || arrivals != 0)
      throw std::runtime_error("the kernels broke the channel's rules");
    return count;
  }

 private:
  void* allocate(int64_t bytes) override {
    char* block = blocks_.emplace_back(new char[bytes]).get();
    harness::poison(block, bytes);
    return block;
  }

  std::vector<std::unique_ptr<char[]>> blocks_;
};

// Launches a kernel with the named fault, to show that the harness refuses it.
void misbehave(const std::string& fault) {
  const dim3 grid{fault == "empty grid" ? 0u : 1u, fault == "tall grid" ? 65536u : 1u};
  const int threads = fault == "empty block" ? 0 : fault == "large block" ? 1025 : 64;
  harness::run_grid(grid, threads, fault == "large shared memory" ? 49 << 10 : 4, [&] {
    if (fault == "undeclared shared memory") cuda::shared_memory<double>();
    if (fault != "absent lane" || threadIdx.x != 5) __ballot_sync(cuda::kAllLanes, true);
    if (fault != "absent thread" || threadIdx.x != 5) __syncthreads();
  });
}

void run_in_harness(const Tensor&, AnyProblem problem) {
  static std::mutex one_gpu;
  const std::lock_guard lock(one_gpu);
  PoisonedWorkspace workspace;
  cuda::run_any(problem, workspace);
}

}  // namespace

const Device& own_device() {
  static const Device kHarness{false, run_in_harness, kHost.fill, kHost.check_may_wait};
  return kHarness;
}

STABLE_TORCH_LIBRARY(boxops_harness, library) {
  define_schemas(library);
  library.def("misbehave(str fault) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(boxops_harness, CPU, library) { register_kernels(library); }

STABLE_TORCH_LIBRARY_IMPL(boxops_harness, CompositeExplicitAutograd, library) {
  library.impl("misbehave", TORCH_BOX(&misbehave));
}

}  // namespace boxops::ops
