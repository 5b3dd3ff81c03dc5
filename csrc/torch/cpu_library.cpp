// libboxops: the schemas, and the ops on the CPU.
#include "torch/call.h"
#include "torch/library.h"

namespace boxops::ops {

const Device& own_device() { return kHost; }

STABLE_TORCH_LIBRARY(boxops, library) { define_schemas(library); }

STABLE_TORCH_LIBRARY_IMPL(boxops, CPU, library) {
  register_kernels(library);
  register_cpu_only_kernels(library);
}

}  // namespace boxops::ops
