#include "torch/call.h"

#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "cpu/dispatch.h"
#include "torch/library.h"

namespace boxops::ops {
namespace {

using torch::headeronly::ScalarType;

constexpr std::pair<ScalarType, Dtype> kTypes[]{
    {ScalarType::Float, Dtype::f32},     {ScalarType::Long, Dtype::i64},
    {ScalarType::Double, Dtype::f64},    {ScalarType::Half, Dtype::f16},
    {ScalarType::BFloat16, Dtype::bf16}, {ScalarType::Char, Dtype::i8},
    {ScalarType::Byte, Dtype::u8},       {ScalarType::Short, Dtype::i16},
    {ScalarType::UInt16, Dtype::u16},    {ScalarType::Int, Dtype::i32},
    {ScalarType::UInt32, Dtype::u32},    {ScalarType::UInt64, Dtype::u64}};

std::string describe_device(const Tensor& tensor) {
  if (tensor.is_cuda()) return "cuda:" + std::to_string(tensor.get_device_index());
  return tensor.is_cpu() ? "cpu" : "another device";
}

std::string spell_dtype(const void* tensor) {
  return torch::headeronly::toString(static_cast<const Tensor*>(tensor)->scalar_type());
}

api::View view_of(const char* name, const Tensor& tensor) {
  if (!tensor.defined())
    api::refuse(name, "be a tensor", "None");  // the dispatcher lets it through
  const auto sizes = tensor.sizes(), strides = tensor.strides();
  const auto type =
      std::ranges::find(kTypes, tensor.scalar_type(), &std::pair<ScalarType, Dtype>::first);
  return {name,
          tensor.const_data_ptr(),
          type == std::end(kTypes) ? std::nullopt : std::optional(type->second),
          {sizes.data(), sizes.size()},
          {strides.data(), strides.size()},
          &tensor,
          spell_dtype};
}

}  // namespace

const Device kHost{
    .is_host = true,
    .run = [](const Tensor&,
              AnyProblem problem) { cpu::run(problem, int(torch::stable::get_num_threads())); },
    .fill = [](const Tensor&, void* memory, uint8_t byte,
               int64_t bytes) { memset(memory, byte, bytes); },
    .check_may_wait = [](const Tensor&) {},
};

Tensor allocate(const Tensor& like, api::Sizes sizes, Dtype dtype) {
  const ScalarType type =
      std::ranges::find(kTypes, dtype, &std::pair<ScalarType, Dtype>::second)->first;
  std::vector<int64_t> strides(sizes.size());
  for (int64_t d = std::ssize(sizes) - 1, stride = 1; d >= 0; --d) {
    strides[d] = stride;
    stride *= std::max<int64_t>(sizes[d], 1);
  }
  int32_t device_type;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(like.get(), &device_type));
  AtenTensorHandle handle;
  const auto status = aoti_torch_empty_strided(
      std::ssize(sizes), sizes.data(), strides.data(),
      torch::stable::detail::to<int32_t>(torch::stable::detail::from(type)), device_type,
      like.get_device_index(), &handle);
  // torch's stable interface prints the cause of a failure and returns a bare code.
  if (status != AOTI_TORCH_SUCCESS) {
    throw_out_of_memory(like.is_cuda(), "a tensor of shape " + api::describe(sizes) + " on " +
                                            describe_device(like));
  }
  return Tensor(handle);
}

TensorCall::TensorCall(const char* name, const Tensor& first, const Device& device)
    : Call(device.is_host), device_(device), like_(first), first_(view_of(name, first)) {}

api::View TensorCall::view(const char* name, const Tensor& tensor) const {
  const api::View view = view_of(name, tensor);
  const bool same = like_.is_cpu()
                        ? tensor.is_cpu()
                        : tensor.is_cuda() && tensor.get_device_index() == like_.get_device_index();
  if (!same) {
    api::refuse(name,
                std::string("be on the device of ") + first_.name + ", " + describe_device(like_),
                describe_device(tensor));
  }
  return view;
}

std::vector<api::View> TensorCall::views(const char* name, const std::vector<Tensor>& tensors) {
  std::vector<api::View> all;
  for (const Tensor& tensor : tensors) all.push_back(view(item_name(name, all.size()), tensor));
  return all;
}

void* TensorCall::allocate(int result, api::Sizes sizes, Dtype dtype) {
  return results_[result].emplace(ops::allocate(like_, sizes, dtype)).mutable_data_ptr();
}

// The shorter tensor shares the memory, but is no view in autograd's eyes.
void TensorCall::shorten(int result, int64_t rows) {
  const Tensor& whole = *results_[result];
  std::vector<int64_t> sizes = whole.sizes().vec();
  sizes[0] = rows;
  AtenTensorHandle handle;
  TORCH_ERROR_CODE_CHECK(aoti_torch__reinterpret_tensor(
      whole.get(), std::ssize(sizes), sizes.data(), whole.strides().data(), 0, &handle));
  results_[result] = Tensor(handle);
}

}  // namespace boxops::ops
