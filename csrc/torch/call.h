// One call of an op on tensors.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <array>
#include <tuple>

#include "api/ops.h"

namespace boxops::ops {

using torch::stable::Tensor;

// Where kernels run. `like` is a tensor there.
struct Device {
  bool is_host;
  void (*run)(const Tensor& like, AnyProblem problem);
  void (*fill)(const Tensor& like, void* memory, uint8_t byte, int64_t bytes);
  // Throws if the host may not wait for the device now.
  void (*check_may_wait)(const Tensor& like);
};

extern const Device kHost;
// Each library links the ops with its own definition of this.
const Device& own_device();

// An uninitialised contiguous tensor on the device of `like`.
Tensor allocate(const Tensor& like, api::Sizes sizes, Dtype dtype);

class TensorCall final : public api::Call {
 public:
  // The op's first argument, whose device all others must share.
  TensorCall(const char* name, const Tensor& first, const Device& device = own_device());

  const api::View& first() const { return first_; }
  api::View view(const char* name, const Tensor& tensor) const;
  std::optional<api::View> view(const char* name, const std::optional<Tensor>& tensor) const {
    return tensor ? std::optional(view(name, *tensor)) : std::nullopt;
  }
  std::vector<api::View> views(const char* name, const std::vector<Tensor>& tensors);

  Tensor result() { return std::move(*results_[0]); }

  template <size_t kCount>
  auto results() {
    return [&]<size_t... i>(std::index_sequence<i...>) {
      return std::tuple(std::move(*results_[i])...);
    }(std::make_index_sequence<kCount>{});
  }

  void* allocate(int result, api::Sizes sizes, Dtype dtype) override;
  void shorten(int result, int64_t rows) override;
  void run(AnyProblem problem) override { device_.run(like_, problem); }
  void fill(void* memory, uint8_t byte, int64_t bytes) override {
    device_.fill(like_, memory, byte, bytes);
  }

 private:
  const Device& device_;
  const Tensor& like_;
  const api::View first_;
  std::array<std::optional<Tensor>, kMostResults> results_;
};

}  // namespace boxops::ops
