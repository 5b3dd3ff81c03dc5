// libboxops: the schemas, and the ops on the CPU.
#include <torch/csrc/stable/ops.h>

#include "cpu/dispatch.h"
#include "torch/call.h"
#include "torch/library.h"

namespace boxops::ops {

const bool device::kIsHost = true;

void device::run(const Tensor&, AnyProblem problem) {
  cpu::run(problem, int(torch::stable::get_num_threads()));
}

void device::fill(const Tensor&, void* memory, uint8_t byte, int64_t bytes) {
  memset(memory, byte, bytes);
}

STABLE_TORCH_LIBRARY(boxops, library) { define_schemas(library); }

STABLE_TORCH_LIBRARY_IMPL(boxops, CPU, library) {
  register_kernels(library);
  register_cpu_only_kernels(library);
}

}  // namespace boxops::ops
