// One call's hold on a CUDA device. The library defines it in cuda_call.cpp; the host harness has
// its own definition.
#pragma once

#include <functional>

#include "cuda/launchers.h"
#include "ops/arguments.h"

namespace boxops::ops {

// Calls `enqueue` on the device of `like` and its current stream.
void run_on_device(const Tensor& like, const std::function<void(cuda::Context&)>& enqueue);

// The same, then waits for the count that it posts.
int64_t run_for_count(const Tensor& like,
                      const std::function<void(cuda::Mailbox, cuda::Context&)>& enqueue);

}  // namespace boxops::ops
