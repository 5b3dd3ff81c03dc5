#include "api/arguments.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>

#include "api/names.h"

namespace boxops::api {
namespace {

// By the numbers of a box: the sizes and strides of a matrix with no rows.
constexpr auto kNoBoxes = [] {
  std::array<std::array<int64_t, 2>, 9> shapes{};
  for (size_t numbers = 0; numbers < shapes.size(); ++numbers) shapes[numbers][1] = numbers;
  return shapes;
}();

bool is_flat_and_empty(const View& view) { return view.rank() == 1 && view.size(0) == 0; }

Array array_of(const View& view, bool fits, const char* accepted) {
  if (fits) return {view.data, *view.dtype};
  refuse(view.name, std::string("have ") + accepted, "dtype " + view.spell_dtype(view.owner));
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

void refuse_shape(const View& view, const std::string& accepted) {
  refuse(view.name, "have shape " + accepted, describe(view.sizes));
}

void check_shape(const View& view, const std::string& names, const std::vector<int64_t>& sizes) {
  if (!std::ranges::equal(view.sizes, sizes)) refuse_shape(view, names + " = " + describe(sizes));
}

double finite_and_not_negative(const char* name, double value) {
  if (!(value >= 0 && value < HUGE_VAL)) refuse(name, "be finite and 0 or more", describe(value));
  return value;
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

int64_t optional_limit(const char* name, Limit value, int64_t limit) {
  if (!value) return limit;
  check_not_negative(name, *value);
  return std::min(*value, limit);
}

BoxView box_view(View& boxes, const FormatRow& format, Text leading) {
  if (is_flat_and_empty(boxes)) boxes.sizes = boxes.strides = kNoBoxes[format.numbers];
  if (boxes.rank() < 2 || (boxes.rank() > 2 && leading.size() == 1) ||
      boxes.size(-1) != format.numbers) {
    refuse_shape(boxes, "[" + std::string(leading) + ", " + std::to_string(format.numbers) + "]");
  }
  const Array values = number_array(boxes);
  const Sizes strides = boxes.strides;
  const bool packed =
      values.dtype == Dtype::f32 && uintptr_t(values.data) % 16 == 0 && strides.back() == 1 &&
      std::all_of(strides.begin(), strides.end() - 1, [](int64_t s) { return s % 4 == 0; });
  return {values, boxes.stride(-2), boxes.stride(-1), format.format, packed};
}

Array number_array(const View& view) {
  return array_of(view, view.dtype.has_value(),
                  "an integer dtype, or float16, bfloat16, float32 or float64");
}

Array floating_array(const View& view) {
  return array_of(view, view.dtype && is_floating(*view.dtype),
                  "dtype float16, bfloat16, float32 or float64");
}

Array integer_array(const View& view) {
  // An empty list becomes an array of floats.
  if (view.dtype && is_flat_and_empty(view)) return {view.data, Dtype::i64};
  return array_of(view, view.dtype && !is_floating(*view.dtype), "an integer dtype, such as int64");
}

Column column(const View& view, Array values, int64_t count) {
  if (view.rank() != 1 || view.size(0) != count) {
    refuse_shape(view, "[" + std::to_string(count) + "], one for each box");
  }
  return {values, view.stride(0)};
}

Batch broadcast_batch(const View& first, const View& second, std::vector<int64_t>& shape) {
  const View& deeper = first.rank() > second.rank() ? first : second;
  if (deeper.rank() - 2 > kMaxBatchDimensions) {
    refuse_shape(deeper, "[..., N, 4] with at most " + std::to_string(kMaxBatchDimensions) +
                             " leading dimensions");
  }
  Batch batch{.count = 1, .dimensions = 0, .sizes = {}, .strides = {}};
  for (int64_t d = -3; d >= -deeper.rank(); --d) {
    const int64_t size1 = -d <= first.rank() ? first.size(d) : 1;
    const int64_t size2 = -d <= second.rank() ? second.size(d) : 1;
    if (size1 != size2 && size1 != 1 && size2 != 1) {
      refuse_shape(second, std::string("[..., M, 4] with leading dimensions that broadcast with ") +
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

}  // namespace boxops::api
