#include "ops/arguments.h"

#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>

namespace boxops::ops {
namespace {

using torch::headeronly::ScalarType;

// In the order of `Dtype`.
constexpr std::array kScalarTypes{ScalarType::Float,    ScalarType::Double, ScalarType::Half,
                                  ScalarType::BFloat16, ScalarType::Char,   ScalarType::Byte,
                                  ScalarType::Short,    ScalarType::UInt16, ScalarType::Int,
                                  ScalarType::UInt32,   ScalarType::Long,   ScalarType::UInt64};

// In the order of `Format` and of `MetricName`.
constexpr std::string_view kFormats[]{"xyxy", "xywh", "cxcywh", "cxcywhr", "xywhr", "xyxyxyxy"};
constexpr std::string_view kMetrics[]{"iou", "ios", "diou", "iof", "giou", "ciou"};

template <class Enum>
Enum parse(const char* name, const std::string& text, const std::string_view* names, Enum last) {
  for (int i = 0; i <= int(last); ++i) {
    if (text == names[i]) return Enum(i);
  }
  std::string accepted = "be ";
  for (int i = 0; i <= int(last); ++i) {
    (accepted += i == 0 ? "'" : i == int(last) ? " or '" : ", '").append(names[i]) += "'";
  }
  refuse(name, accepted, "'" + text + "'");
}

std::string describe_device(const Tensor& tensor) {
  if (tensor.is_cuda()) return "cuda:" + std::to_string(tensor.get_device_index());
  return tensor.is_cpu() ? "cpu" : "another device";
}

Array array_of(const Argument& argument, Dtype first, Dtype last, const char* accepted) {
  const ScalarType type = argument.tensor.scalar_type();
  for (int dtype = int(first); dtype <= int(last); ++dtype) {
    if (kScalarTypes[dtype] == type) return {argument.tensor.const_data_ptr(), Dtype(dtype)};
  }
  refuse(argument.name, std::string("have ") + accepted,
         std::string("dtype ") + torch::headeronly::toString(type));
}

}  // namespace

std::string describe(Sizes sizes) {
  std::string text;
  for (const int64_t size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

std::string describe(double number) {
  char text[32];
  return {text, std::to_chars(text, text + sizeof text, number).ptr};
}

void refuse(const char* name, const std::string& accepted, const std::string& got) {
  throw std::invalid_argument(std::string(name) + " must " + accepted + ", got " + got);
}

Argument::Argument(const char* name, const Tensor& tensor) : name(name), tensor(tensor) {
  if (!tensor.defined()) refuse(name, "be a tensor", "None");  // the dispatcher lets None through
}

void Argument::refuse_shape(const std::string& accepted) const {
  refuse(name, "have shape " + accepted, describe(sizes));
}

Format parse_format(const std::string& fmt, Format last) {
  return parse("fmt", fmt, kFormats, last);
}

Formula parse_formula(const std::string& metric, MetricName last, Format format, bool wide) {
  const MetricName name = parse("metric", metric, kMetrics, last);
  const bool rotated = is_rotated(format);
  if (rotated && name != MetricName::iou && name != MetricName::ios && name != MetricName::iof) {
    refuse("metric",
           last < MetricName::iof ? "be 'iou' or 'ios' for rotated boxes"
                                  : "be 'iou', 'ios' or 'iof' for rotated boxes",
           "'" + metric + "'");
  }
  return {name, rotated, wide || rotated};
}

void check_same_device(const Argument& first, const Argument& second) {
  const Tensor &a = first.tensor, &b = second.tensor;
  if (a.is_cpu() ? b.is_cpu() : b.is_cuda() && a.get_device_index() == b.get_device_index()) return;
  refuse(second.name, std::string("be on the device of ") + first.name + ", " + describe_device(a),
         describe_device(b));
}

void check_fraction(const char* name, double value) {
  if (!(value >= 0 && value <= 1)) refuse(name, "be in [0, 1]", describe(value));
}

void check_not_negative(const char* name, int64_t value) {
  if (value < 0) refuse(name, "be 0 or more", std::to_string(value));
}

void check_candidate_count(const char* name, int64_t count) {
  if (count > kMaxCandidates) {
    refuse(name, "hold at most " + std::to_string(kMaxCandidates) + " candidates an image",
           std::to_string(count));
  }
}

int64_t optional_limit(const char* name, std::optional<int64_t> value, int64_t limit) {
  if (!value) return limit;
  check_not_negative(name, *value);
  return std::min(*value, limit);
}

BoxView box_view(const Argument& boxes, Format format, std::string_view leading) {
  const int numbers = numbers_per_box(format);
  if (boxes.rank() < 2 || (boxes.rank() > 2 && leading.size() == 1) || boxes.size(-1) != numbers) {
    boxes.refuse_shape("[" + std::string(leading) + ", " + std::to_string(numbers) + "]");
  }
  const Array values = array_of(boxes, Dtype::f32, Dtype::u64,
                                "an integer dtype, or float16, bfloat16, float32 or float64");
  const Sizes strides = boxes.tensor.strides();
  const bool packed =
      values.dtype == Dtype::f32 && uintptr_t(values.data) % 16 == 0 && strides.back() == 1 &&
      std::all_of(strides.begin(), strides.end() - 1, [](int64_t s) { return s % 4 == 0; });
  return {values, strides[boxes.rank() - 2], strides.back(), format, packed};
}

Array floating_array(const Argument& argument) {
  return array_of(argument, Dtype::f32, Dtype::bf16, "dtype float16, bfloat16, float32 or float64");
}

Array integer_array(const Argument& argument) {
  return array_of(argument, Dtype::i8, Dtype::u64, "an integer dtype (convert with .long())");
}

Column column(const Argument& argument, Array values, int64_t count) {
  if (argument.rank() != 1 || argument.size(0) != count) {
    argument.refuse_shape(describe(Sizes(count)) + ", one for each box");
  }
  return {values, argument.stride(0)};
}

Batch broadcast_batch(const Argument& first, const Argument& second, std::vector<int64_t>& shape) {
  const Argument& deeper = first.rank() > second.rank() ? first : second;
  if (deeper.rank() - 2 > kMaxBatchDimensions) {
    deeper.refuse_shape("[..., N, 4] with at most " + std::to_string(kMaxBatchDimensions) +
                        " leading dimensions");
  }
  Batch batch{.count = 1, .dimensions = 0, .sizes = {}, .strides = {}};
  for (int64_t d = -3; d >= -deeper.rank(); --d) {
    const int64_t size1 = -d <= first.rank() ? first.size(d) : 1;
    const int64_t size2 = -d <= second.rank() ? second.size(d) : 1;
    if (size1 != size2 && size1 != 1 && size2 != 1) {
      second.refuse_shape(std::string("[..., M, 4] with leading dimensions that broadcast with ") +
                          first.name + "'s, " + describe(first.sizes));
    }
    const int64_t size = size1 == 1 ? size2 : size1;
    shape.insert(shape.begin(), size);
    if (size == 1) continue;
    // Wraps only for a shape that `allocate` refuses or that has no elements.
    batch.count = int64_t(uint64_t(batch.count) * uint64_t(size));
    batch.sizes[batch.dimensions] = size;
    batch.strides[batch.dimensions++] = {size1 == 1 ? 0 : first.stride(d),
                                         size2 == 1 ? 0 : second.stride(d)};
  }
  return batch;
}

Tensor allocate(const Tensor& like, Sizes sizes, Dtype dtype) {
  const ScalarType type = kScalarTypes[int(dtype)];
  // torch's stable interface prints the cause of a failure and returns a bare code.
  const auto fail = [&](const char* cause) {
    return std::runtime_error("boxops can't allocate memory for a tensor of shape " +
                              describe(sizes) + " on " + describe_device(like) + ": " + cause);
  };
  double elements = 1;
  for (const int64_t size : sizes) elements *= double(std::max<int64_t>(size, 1));
  if (elements >= 0x1p60) throw fail("its size would overflow");

  std::array<int64_t, kMaxBatchDimensions + 3> strides;
  for (int64_t d = int64_t(sizes.size()) - 1, stride = 1; d >= 0; --d) {
    strides[d] = stride;
    stride *= std::max<int64_t>(sizes[d], 1);
  }
  int32_t device_type;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(like.get(), &device_type));
  AtenTensorHandle handle;
  const auto status = aoti_torch_empty_strided(
      int64_t(sizes.size()), sizes.data(), strides.data(),
      torch::stable::detail::to<int32_t>(torch::stable::detail::from(type)), device_type,
      like.get_device_index(), &handle);
  if (status != AOTI_TORCH_SUCCESS)
    throw fail(like.is_cuda() ? "CUDA out of memory" : "out of memory");
  return Tensor(handle);
}

Tensor first_elements(const Tensor& vector, int64_t count) {
  const int64_t stride = 1;
  AtenTensorHandle handle;
  TORCH_ERROR_CODE_CHECK(
      aoti_torch__reinterpret_tensor(vector.get(), 1, &count, &stride, 0, &handle));
  return Tensor(handle);
}

}  // namespace boxops::ops
