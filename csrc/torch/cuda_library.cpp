// libboxops_cuda: the ops on CUDA, with torch's current stream and allocator.
#include <map>
#include <mutex>
#include <vector>

#include "cuda/check.h"
#include "cuda/launchers.h"
#include "torch/call.h"
#include "torch/library.h"

namespace boxops::ops {
namespace {

using cuda::check;
using cuda::CountChannel;

// Channels are slow to make, so each device keeps as many as it ever had calls at once.
class ChannelPool {
 public:
  CountChannel take(int device, cudaStream_t stream) {
    if (const std::lock_guard lock(mutex_); !idle_[device].empty()) {
      const CountChannel channel = idle_[device].back();
      idle_[device].pop_back();
      return channel;
    }
    void *count, *arrivals;
    check(cudaHostAlloc(&count, sizeof(int64_t), cudaHostAllocMapped | cudaHostAllocPortable));
    check(cudaMalloc(&arrivals, sizeof(unsigned)));
    check(cudaMemsetAsync(arrivals, 0, sizeof(unsigned), stream));
    return {static_cast<int64_t*>(count), static_cast<unsigned*>(arrivals)};
  }

  void give_back(int device, CountChannel channel) {
    const std::lock_guard lock(mutex_);
    idle_[device].push_back(channel);
  }

 private:
  std::mutex mutex_;
  std::map<int, std::vector<CountChannel>> idle_;
};

ChannelPool channels;

cudaStream_t current_stream(const Tensor& like) {
  void* stream;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(like.get_device_index(), &stream));
  return cudaStream_t(stream);
}

void refuse_capture(cudaStream_t stream) {
  cudaStreamCaptureStatus capture;
  check(cudaStreamIsCapturing(stream, &capture));
  if (capture != cudaStreamCaptureStatusNone) {
    throw std::runtime_error(
        "a CUDA graph cannot capture an op whose result has a data-dependent size; use "
        "boxops.multiclass_nms, whose result has a fixed one");
  }
}

// Its memory comes from torch's allocator, which keeps it for the current stream.
class TorchContext final : public cuda::Context {
 public:
  explicit TorchContext(const Tensor& like) : Context(current_stream(like)), like_(like) {}

  int64_t wait_for_count(const std::function<void(CountChannel)>& enqueue) override {
    const auto own = cudaStream_t(stream);
    refuse_capture(own);
    const CountChannel channel = channels.take(like_.get_device_index(), own);
    *channel.count = -1;
    enqueue(channel);  // if this throws, kernels may still hold the channel: it is dropped
    check(cudaStreamSynchronize(own));
    const int64_t count = *channel.count;
    channels.give_back(like_.get_device_index(), channel);
    return count;
  }

 private:
  void* allocate(int64_t bytes) override {
    return blocks_.emplace_back(ops::allocate(like_, {&bytes, 1}, Dtype::u8)).mutable_data_ptr();
  }

  const Tensor& like_;
  std::vector<Tensor> blocks_;
};

void run_on_gpu(const Tensor& like, AnyProblem problem) {
  const torch::stable::accelerator::DeviceGuard guard(like.get_device_index());
  TorchContext context(like);
  cuda::run_any(problem, context);
}

void fill_on_gpu(const Tensor& like, void* memory, uint8_t byte, int64_t bytes) {
  const torch::stable::accelerator::DeviceGuard guard(like.get_device_index());
  check(cudaMemsetAsync(memory, byte, bytes, current_stream(like)));
}

void check_may_wait(const Tensor& like) {
  const torch::stable::accelerator::DeviceGuard guard(like.get_device_index());
  refuse_capture(current_stream(like));
}

}  // namespace

const Device& own_device() {
  static constexpr Device kGpu{false, run_on_gpu, fill_on_gpu, check_may_wait};
  return kGpu;
}

STABLE_TORCH_LIBRARY_IMPL(boxops, CUDA, library) { register_kernels(library); }

}  // namespace boxops::ops
