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

  int64_t rank() const { return int64_t(sizes.size()); }
  // Dimension `d` counts from the end when negative.
  int64_t size(int64_t d) const { return sizes[d < 0 ? d + rank() : d]; }
  int64_t stride(int64_t d) const { return tensor.stride(d); }

  [[noreturn]] void refuse_shape(const std::string& accepted) const;
};

std::string describe(Sizes sizes);

Format parse_format(const char* name, const std::string& text);
void check_same_device(const Argument& first, const Argument& second);
void check_iou_threshold(double threshold);
void check_not_negative(const char* name, int64_t value);
void check_candidate_count(const char* name, int64_t count);

// `limit` if `value` is None or larger.
int64_t optional_limit(const char* name, std::optional<int64_t> value, int64_t limit);

// The boxes along the last two dimensions, whose sizes the caller has checked.
BoxView box_view(const Argument& boxes, Format format);
Array floating_array(const Argument& argument);
Array integer_array(const Argument& argument);

// Checks that `argument` has one number for each of `count` boxes.
Column column(const Argument& argument, Array values, int64_t count);

// Broadcasts all but the last two dimensions, and appends the resulting sizes to `shape`.
Batch broadcast_batch(const Argument& first, const Argument& second, std::vector<int64_t>& shape);

// An uninitialised contiguous tensor on the device of `like`.
Tensor allocate(const Tensor& like, Sizes sizes, Dtype dtype);

}  // namespace boxops::ops
