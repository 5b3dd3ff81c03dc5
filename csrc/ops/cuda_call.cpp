#include "ops/cuda_call.h"

#include <map>
#include <mutex>

#include "cuda/check.h"
#include "ops/backend.h"

namespace boxops::ops {
namespace {

using cuda::check;

// Workspace from torch's allocator, which keeps it for the current stream.
class Workspace final : public cuda::Context {
 public:
  Workspace(const Tensor& like, void* stream) : Context(stream), like_(like) {}

 protected:
  void* allocate(int64_t bytes) override {
    return blocks_.emplace_back(ops::allocate(like_, {bytes}, Dtype::u8)).mutable_data_ptr();
  }

 private:
  const Tensor& like_;
  std::vector<Tensor> blocks_;
};

// Mailboxes are slow to make, so each device keeps as many as it ever had calls at once.
class Mailboxes {
 public:
  cuda::Mailbox take(int device, cudaStream_t stream) {
    if (const std::lock_guard lock(mutex_); !idle_[device].empty()) {
      const cuda::Mailbox mailbox = idle_[device].back();
      idle_[device].pop_back();
      return mailbox;
    }
    void *count, *arrivals;
    check(cudaHostAlloc(&count, sizeof(int64_t), cudaHostAllocMapped | cudaHostAllocPortable));
    check(cudaMalloc(&arrivals, sizeof(unsigned)));
    check(cudaMemsetAsync(arrivals, 0, sizeof(unsigned), stream));
    return {static_cast<int64_t*>(count), static_cast<unsigned*>(arrivals)};
  }

  void give_back(int device, cuda::Mailbox mailbox) {
    const std::lock_guard lock(mutex_);
    idle_[device].push_back(mailbox);
  }

 private:
  std::mutex mutex_;
  std::map<int, std::vector<cuda::Mailbox>> idle_;
};

Mailboxes mailboxes;

}  // namespace

void run_on_device(const Tensor& like, const std::function<void(cuda::Context&)>& enqueue) {
  const torch::stable::accelerator::DeviceGuard guard(like.get_device_index());
  void* stream;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(like.get_device_index(), &stream));
  Workspace workspace(like, stream);
  enqueue(workspace);
}

int64_t run_for_count(const Tensor& like,
                      const std::function<void(cuda::Mailbox, cuda::Context&)>& enqueue) {
  int64_t count;
  run_on_device(like, [&](cuda::Context& context) {
    const auto stream = cudaStream_t(context.stream);
    cudaStreamCaptureStatus capture;
    check(cudaStreamIsCapturing(stream, &capture));
    if (capture != cudaStreamCaptureStatusNone) {
      throw std::runtime_error(
          "a CUDA graph cannot capture an op whose result has a data-dependent size; use "
          "boxops.multiclass_nms, whose result has a fixed one");
    }
    const cuda::Mailbox mailbox = mailboxes.take(like.get_device_index(), stream);
    *mailbox.count = -1;
    enqueue(mailbox, context);  // if this throws, kernels may still hold the mailbox: it is dropped
    check(cudaStreamSynchronize(stream));
    count = *mailbox.count;
    mailboxes.give_back(like.get_device_index(), mailbox);
  });
  return count;
}

STABLE_TORCH_LIBRARY_IMPL(boxops, CUDA, library) { register_kernels(library); }

}  // namespace boxops::ops
