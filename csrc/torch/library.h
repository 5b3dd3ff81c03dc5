// Registering ops with torch.
#pragma once

#include <torch/csrc/stable/library.h>

#include <stdexcept>
#include <string>

namespace boxops::ops {

using Library = torch::stable::detail::StableLibrary;

void define_schemas(Library& library);
// Of the ops that the CPU and CUDA both have, and of those that only the CPU has.
void register_kernels(Library& library);
void register_cpu_only_kernels(Library& library);

// In torch's own words, which handlers that retry with a smaller batch look for.
[[noreturn]] inline void throw_out_of_memory(bool on_cuda, const std::string& wanted) {
  const char* cause =
      on_cuda ? "CUDA out of memory. " : "DefaultCPUAllocator: can't allocate memory. ";
  throw std::runtime_error(cause + ("boxops needed " + wanted));
}

using BoxedKernel = void (*)(StableIValue* stack, uint64_t arguments, uint64_t results);

// Runs the kernel, and lets what it throws out in a form that torch can catch.
void run_boxed(BoxedKernel kernel, StableIValue* stack, uint64_t arguments, uint64_t results);

// `kKernel`, as torch's dispatcher calls it.
template <auto kKernel>
void boxed(StableIValue* stack, uint64_t arguments, uint64_t results) {
  run_boxed(TORCH_BOX(kKernel), stack, arguments, results);
}

}  // namespace boxops::ops
