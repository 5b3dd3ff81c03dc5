// Argument checks, once for all devices. Each throws std::invalid_argument, which reaches Python as
// a ValueError that names the argument, what it was and what is accepted.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <optional>
#include <string>

#include "core/problems.h"

namespace boxops::ops {

using torch::stable::Tensor;
using Sizes = torch::headeronly::IntHeaderOnlyArrayRef;

// A tensor argument with its name.
struct Argument {
  const char* name;
  const Tensor& tensor;
  Sizes sizes = tensor.sizes();

  Argument(const char* name, const Tensor& tensor);

  int64_t rank() const { return int64_t(sizes.size()); }
  // Dimension `d` counts from the end when negative.
  int64_t size(int64_t d) const { return sizes[d < 0 ? d + rank() : d]; }
  int64_t stride(int64_t d) const { return tensor.stride(d); }

  [[noreturn]] void refuse_shape(const std::string& accepted) const;
};

std::string describe(Sizes sizes);
std::string describe(double number);

// Throws "<name> must <accepted>, got <got>".
[[noreturn]] void refuse(const char* name, const std::string& accepted, const std::string& got);

// These accept the values of the enum up to `last`.
Format parse_format(const std::string& fmt, Format last);
Formula parse_formula(const std::string& metric, MetricName last, Format format, bool wide);

void check_same_device(const Argument& first, const Argument& second);
void check_fraction(const char* name, double value);
void check_not_negative(const char* name, int64_t value);
void check_candidate_count(const char* name, int64_t count);

// `limit` if `value` is None or larger.
int64_t optional_limit(const char* name, std::optional<int64_t> value, int64_t limit);

// The boxes along the last two dimensions. `leading` names all dimensions but the last: one letter,
// or any number of them if it starts with "...".
BoxView box_view(const Argument& boxes, Format format, std::string_view leading);
Array floating_array(const Argument& argument);
Array integer_array(const Argument& argument);

// Checks that `argument` has one number for each of `count` boxes.
Column column(const Argument& argument, Array values, int64_t count);

// Broadcasts all but the last two dimensions, and appends the resulting sizes to `shape`.
Batch broadcast_batch(const Argument& first, const Argument& second, std::vector<int64_t>& shape);

// An uninitialised contiguous tensor on the device of `like`.
Tensor allocate(const Tensor& like, Sizes sizes, Dtype dtype);

// The start of a contiguous vector, sharing its memory.
Tensor first_elements(const Tensor& vector, int64_t count);

inline Dtype float_type(bool wide) { return wide ? Dtype::f64 : Dtype::f32; }

}  // namespace boxops::ops
