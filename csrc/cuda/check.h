#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace boxops::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would report it again
  std::string message = std::string("boxops: CUDA error: ") + cudaGetErrorString(status);
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion ||
      status == cudaErrorInsufficientDriver) {
    message +=
        ". Reinstall boxops on this machine, or with TORCH_CUDA_ARCH_LIST naming this GPU, using "
        "an nvcc that the driver supports";
  }
  throw std::runtime_error(message);
}

}  // namespace boxops::cuda
