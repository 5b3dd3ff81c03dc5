// The CPU's shortcuts for functions that are written in plain PyTorch. Each gives exactly what that
// form would, or None for a valid call that it leaves to it.
#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <cmath>

#include "cpu/dispatch.h"
#include "cpu/scratch.h"
#include "ops/backend.h"
#include "ops/ops.h"

namespace boxops::ops {
namespace {

namespace stack = torch::stable::detail;
using torch::headeronly::ScalarType;
using Attempt = std::optional<Tensor>;
using Floats = const std::vector<double>&;
using Ints = const std::vector<int64_t>&;
using Shape = std::vector<int64_t>;

int threads() { return int(torch::stable::get_num_threads()); }

Tensor allocate_fresh(const Tensor& like, Sizes sizes, Dtype dtype) {
  Tensor out = allocate(like, sizes, dtype);
  cpu::prefer_huge_pages(out.mutable_data_ptr(), out.numel() * out.element_size());
  return out;
}

// Calls an op of torch that has one result.
template <class... Arguments>
Tensor by_torch(const char* name, const char* overload, const Arguments&... arguments) {
  StableIValue values[]{stack::from(arguments)...};
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher(name, overload, values, TORCH_ABI_VERSION));
  return stack::to<Tensor>(values[0]);
}

// Forward mode has no dispatch key, and TorchScript cannot ask this.
bool has_tangent(const Tensor& tensor) {
  StableIValue values[]{stack::from(tensor), stack::from(int64_t(0))};
  TORCH_ERROR_CODE_CHECK(
      torch_call_dispatcher("aten::_unpack_dual", "", values, TORCH_ABI_VERSION));
  const Tensor primal = stack::to<Tensor>(values[0]);  // or it would never be freed
  return stack::to<Tensor>(values[1]).defined();
}

// Nothing for an argument that is left to plain PyTorch.
std::optional<Array> numbers_of(const Argument& argument) {
  if (argument.rank() > kMaxBatchDimensions + 1) return {};
  using enum ScalarType;
  const auto is = [type = argument.tensor.scalar_type()](auto... some) {
    return ((type == some) || ...);
  };
  if (is(Char, Byte, Short, UInt16, Int, UInt32, Long, UInt64)) return integer_array(argument);
  if (!is(Float, Double, Half, BFloat16) || has_tangent(argument.tensor)) return {};
  return floating_array(argument);
}

void check_width(const Argument& boxes, int width) {
  if (boxes.rank() == 0 || boxes.size(-1) != width) {
    boxes.refuse_shape("[..., " + std::to_string(width) + "]");
  }
}

// All of the shape but its last dimension, which must be `width`.
Shape leading_shape(const Argument& boxes, int width) {
  check_width(boxes, width);
  return {boxes.sizes.begin(), boxes.sizes.end() - 1};
}

// Broadcast to `shape`, the results', whose last dimension has `side_by_side` boxes.
BoxList list_of(const Argument& boxes, Array values, Sizes shape, int64_t side_by_side = 1) {
  BoxList list{
      values, side_by_side, boxes.size(-1) > 4 ? 4 * boxes.stride(-1) : 0, boxes.stride(-1), {}};
  int64_t *size = &list.row_length, *stride = &list.box_stride;
  for (int64_t d = -2; d >= -int64_t(shape.size()); --d) {
    const int64_t outer = shape[shape.size() + d];
    const int64_t step = -d > boxes.rank() || boxes.size(d) == 1 ? 0 : boxes.stride(d);
    if (*size == 1) {
      *size = outer, *stride = step;
    } else if (outer == 1 || step == *size * *stride) {
      *size *= outer;
    } else {
      *(size = &list.rows.sizes[list.rows.dimensions]) = outer;
      *(stride = &list.rows.strides[list.rows.dimensions++].first) = step;
    }
  }
  return list;
}

// False if an integer is too large for the step, or for the result's type.
bool run(CoordinateProblem problem, Step step, const Tensor& out, Dtype type) {
  problem.step = step;
  problem.results_per_box = int(out.numel() / problem.count);
  problem.out_type = type;
  problem.out = out.mutable_data_ptr();
  return cpu::kernels().coordinates(problem, threads());
}

// `boxes` are not empty.
CoordinateProblem problem_on(const Argument& boxes, Array values, Format from, Format to) {
  CoordinateProblem problem{};
  problem.compute = float_type(is_wide(values.dtype));
  problem.integer_bits = kLargeIntegerBits;
  problem.from = from, problem.to = to;
  problem.count = boxes.tensor.numel() / numbers_per_box(from);
  problem.boxes = list_of(boxes, values, boxes.sizes);
  return problem;
}

// Integers first try the narrower arithmetic, which is exact for small ones.
bool run_cheaply(const CoordinateProblem& problem, Step step, const Tensor& out, Dtype type) {
  if (!is_floating(problem.boxes.values.dtype) && problem.from != Format::xyxyxyxy) {
    CoordinateProblem narrow = problem;
    narrow.compute = is_floating(type) ? Dtype::f32 : Dtype::i32;
    narrow.integer_bits = kSmallIntegerBits;
    if (run(narrow, step, out, type)) return true;
  }
  return run(problem, step, out, type);
}

bool turn(CoordinateProblem problem, const Tensor& out, Dtype type) {
  const Tensor radians = allocate_fresh(out, {problem.count}, problem.compute);
  if (!run(problem, Step::turn_arguments, radians, problem.compute)) return false;
  const Tensor cosines = by_torch("aten::cos", "", radians);
  problem.by_torch[0] = cosines.const_data_ptr();
  problem.by_torch[1] = by_torch("aten::sin_", "", radians).const_data_ptr();
  return run(problem, Step::turn, out, type);
}

bool from_corners(CoordinateProblem problem, const Tensor& out, Dtype type) {
  const Tensor sides = allocate_fresh(out, {2 * problem.count, 2}, problem.compute);
  if (!run(problem, Step::rectangle_arguments, sides, problem.compute)) return false;
  const Tensor lengths =
      by_torch("aten::norm", "ScalarOpt_dim", sides, std::nullopt, Shape{1}, false);
  problem.by_torch[0] = lengths.const_data_ptr();
  if (problem.to == Format::xywhr) return run(problem, Step::rectangle, out, type);
  const Tensor xywhr = allocate_fresh(out, {problem.count, 5}, problem.compute);
  run(problem, Step::rectangle, xywhr, problem.compute);
  const Argument boxes{"boxes", xywhr};
  return turn(problem_on(boxes, floating_array(boxes), Format::xywhr, problem.to), out, type);
}

// Whether a box's numbers lie closer together than the boxes do.
bool is_box_by_box(const Argument& boxes) {
  for (int64_t d = 0; d < boxes.rank() - 1; ++d) {
    if (boxes.size(d) > 1 && boxes.stride(d) <= boxes.stride(-1)) return false;
  }
  return true;
}

Attempt try_box_area(const Tensor& tensor, Text fmt) {
  const Argument boxes{"boxes", tensor};
  const Format format = parse_format(fmt, Format::xyxyxyxy);
  const Shape shape = leading_shape(boxes, numbers_per_box(format));
  const auto values = numbers_of(boxes);
  if (!values) return {};
  Dtype type = float_type(values->dtype == Dtype::f64);
  if (!is_floating(values->dtype) && format != Format::xyxyxyxy) {
    type = values->dtype == Dtype::i64 ? Dtype::i64 : Dtype::i32;
  }
  const Tensor out = allocate_fresh(tensor, shape, type);
  if (out.numel() == 0) return out;
  const CoordinateProblem problem = problem_on(boxes, *values, format, format);
  return run_cheaply(problem, Step::area, out, type) ? Attempt(out) : std::nullopt;
}

// Half precision gives float32.
Attempt try_box_convert(const Tensor& tensor, Text in_fmt, Text out_fmt) {
  const Argument boxes{"boxes", tensor};
  const Format from = parse_format(in_fmt, Format::xyxyxyxy);
  const Format to = parse_format(out_fmt, Format::xyxyxyxy);
  if (is_rotated(from) != is_rotated(to)) {
    refuse("in_fmt and out_fmt", "be both axis-aligned or both rotated",
           "'" + in_fmt + "' and '" + out_fmt + "'");
  }
  Shape shape = leading_shape(boxes, numbers_per_box(from));
  shape.push_back(numbers_per_box(to));
  const auto values = numbers_of(boxes);
  if (!values || from == to) return {};
  // In other layouts torch takes another atan2, with other last bits.
  if (from == Format::xyxyxyxy && !is_box_by_box(boxes)) return {};
  const bool whole = !is_floating(values->dtype) && from != Format::cxcywh && to != Format::cxcywh;
  const Dtype type = whole ? values->dtype : float_type(values->dtype == Dtype::f64);
  const Tensor out = allocate_fresh(tensor, shape, type);
  if (out.numel() == 0) return out;
  const CoordinateProblem problem = problem_on(boxes, *values, from, to);
  const bool fits = from == Format::xyxyxyxy ? from_corners(problem, out, type)
                    : is_rotated(from)       ? turn(problem, out, type)
                                             : run_cheaply(problem, Step::convert, out, type);
  return fits ? Attempt(out) : std::nullopt;
}

void check_positive(const char* name, Floats values) {
  for (const double value : values) {
    if (!(value > 0 && value < HUGE_VAL)) refuse(name, "be positive and finite", describe(value));
  }
}

// The leading dimensions of both, and the last of `boxes`.
Shape broadcast_shape(const Argument& boxes, const Argument& anchors) {
  Shape shape = leading_shape(anchors, 4);
  if (boxes.rank() > anchors.rank()) shape.insert(shape.begin(), boxes.rank() - anchors.rank(), 1);
  shape.push_back(boxes.size(-1));
  for (int64_t d = -2; d >= -boxes.rank(); --d) {
    int64_t& size = shape.end()[d];
    if (size == 1) size = boxes.size(d);
    if (boxes.size(d) != size && boxes.size(d) != 1) {
      anchors.refuse_shape(
          std::string("[..., 4] with leading dimensions that broadcast with those of ") +
          boxes.name + ", " + describe(boxes.sizes));
    }
  }
  return shape;
}

// `boxes` are the deltas for `Step::decode`.
Attempt regress(Step step, const Argument& boxes, const Argument& anchors, Floats weights,
                double clamp) {
  const Shape shape = broadcast_shape(boxes, anchors);
  check_same_device(boxes, anchors);
  if (weights.size() != 4) refuse("weights", "be 4 numbers", std::to_string(weights.size()));
  check_positive("weights", weights);
  const auto values = numbers_of(boxes), anchor_values = numbers_of(anchors);
  if (!values || !anchor_values) return {};
  const Dtype type = float_type(values->dtype == Dtype::f64 || anchor_values->dtype == Dtype::f64);
  const Tensor out = allocate_fresh(boxes.tensor, shape, type);
  if (out.numel() == 0) return out;

  CoordinateProblem problem{};
  problem.compute = type;
  problem.integer_bits = 64;
  problem.count = out.numel() / 4;
  problem.boxes = list_of(boxes, *values, shape, shape.back() / 4);
  problem.anchors = list_of(anchors, *anchor_values, shape, shape.back() / 4);
  problem.regression = {{weights[0], weights[1], weights[2], weights[3]}, clamp};
  const bool encode = step == Step::encode;
  const Tensor pairs = allocate_fresh(out, {problem.count, 2}, type);
  run(problem, encode ? Step::encode_arguments : Step::decode_arguments, pairs, type);
  problem.by_torch[0] = by_torch(encode ? "aten::log_" : "aten::exp_", "", pairs).const_data_ptr();
  run(problem, step, out, type);
  return out;
}

Attempt try_encode_boxes(const Tensor& tensor, const Tensor& anchors, Floats weights) {
  const Argument boxes{"boxes", tensor};
  check_width(boxes, 4);
  return regress(Step::encode, boxes, {"anchors", anchors}, weights, 0);
}

Attempt try_decode_boxes(const Tensor& tensor, const Tensor& anchors, Floats weights,
                         double clamp) {
  const Argument deltas{"deltas", tensor};
  if (deltas.rank() == 0 || deltas.size(-1) % 4 != 0) {
    deltas.refuse_shape("[..., 4] or [..., 4 * C]");
  }
  if (!(clamp >= 0)) refuse("clamp", "be 0 or more", describe(clamp));
  return regress(Step::decode, deltas, {"anchors", anchors}, weights, clamp);
}

void check_pair(const char* name, Ints pair, int64_t least) {
  if (pair.size() != 2 || pair[0] < least || pair[1] < least) {
    refuse(name, "be a pair (y, x) of integers from " + std::to_string(least) + " up",
           describe(pair));
  }
}

// `like` gives the device and the type. Half precision gives float32, and any integer int64.
Attempt try_anchor_grid(const Tensor& like, Ints grid_size, Ints stride, Floats sizes,
                        Floats aspect_ratios) {
  check_pair("grid_size", grid_size, 0);
  check_pair("stride", stride, 1);
  check_positive("sizes", sizes);
  check_positive("aspect_ratios", aspect_ratios);
  const auto values = numbers_of({"like", like});
  constexpr double kFar = 0x1p61;
  const double rows = double(grid_size[0]), columns = double(grid_size[1]);
  if (!values || rows * double(stride[0]) + columns * double(stride[1]) > kFar) return {};

  const Tensor ratios = allocate(like, {int64_t(aspect_ratios.size())}, Dtype::f32);
  std::copy(aspect_ratios.begin(), aspect_ratios.end(), ratios.mutable_data_ptr<float>());
  const float* roots = by_torch("aten::sqrt_", "", ratios).const_data_ptr<float>();
  std::vector<Size<int64_t>> halves;
  for (size_t i = 0; i < aspect_ratios.size(); ++i) {
    for (const float size : sizes) {
      const float across = 1 / roots[i] * size / 2, down = roots[i] * size / 2;
      if (!(across + down < kFar)) return {};
      halves.push_back({std::llrint(across), std::llrint(down)});
    }
  }

  GridProblem grid{grid_size[0],  grid_size[1],           stride[0],  stride[1],
                   halves.data(), int64_t(halves.size()), Dtype::i64, nullptr};
  if (is_floating(values->dtype)) grid.out_type = float_type(values->dtype == Dtype::f64);
  // Inexact only for more than any memory holds.
  const auto count = int64_t(std::min(rows * columns * double(grid.per_cell), kFar));
  const Tensor out = allocate_fresh(like, {count, 4}, grid.out_type);
  grid.out = out.mutable_data_ptr();
  if (out.numel() > 0) cpu::kernels().anchor_grid(grid, threads());
  return out;
}

}  // namespace

// Saved scripts hold these schemas, as they do those of schemas.cpp.
STABLE_TORCH_LIBRARY_FRAGMENT(boxops, library) {
  library.def("try_box_area(Tensor boxes, str fmt) -> Tensor?");
  library.def("try_box_convert(Tensor boxes, str in_fmt, str out_fmt) -> Tensor?");
  library.def("try_encode_boxes(Tensor boxes, Tensor anchors, float[] weights) -> Tensor?");
  library.def(
      "try_decode_boxes(Tensor deltas, Tensor anchors, float[] weights, float clamp) -> Tensor?");
  library.def(
      "try_anchor_grid(Tensor like, int[] grid_size, int[] stride, float[] sizes, "
      "float[] aspect_ratios) -> Tensor?");
}

STABLE_TORCH_LIBRARY_IMPL(boxops, CPU, library) {
  library.impl("try_box_area", TORCH_BOX(&try_box_area));
  library.impl("try_box_convert", TORCH_BOX(&try_box_convert));
  library.impl("try_encode_boxes", TORCH_BOX(&try_encode_boxes));
  library.impl("try_decode_boxes", TORCH_BOX(&try_decode_boxes));
  library.impl("try_anchor_grid", TORCH_BOX(&try_anchor_grid));
}

}  // namespace boxops::ops
