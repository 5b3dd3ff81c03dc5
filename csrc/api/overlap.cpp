// The ops on pairs of boxes.
#include <algorithm>

#include "api/names.h"
#include "api/results.h"

namespace boxops::api {
namespace {

// What torchvision's CIoU loss adds to all divisors but the last, whatever its `eps`.
constexpr double kCiouLossEpsilon = 1e-7;

struct CheckedPairs {
  Pairs pairs;
  std::vector<int64_t> shape;  // of the result
  bool wide_result;
};

CheckedPairs check_pairs(View first, View second, Text fmt, Text metric, Use use, bool aligned,
                         double eps, bool loss) {
  const FormatRow& format = parse_format(fmt, Formats::any);
  CheckedPairs checked;
  Pairs& pairs = checked.pairs;
  pairs.boxes1 = box_view(first, format, "..., N");
  pairs.boxes2 = box_view(second, format, aligned ? "..., N" : "..., M");
  const Precision precision{*first.dtype, *second.dtype};
  pairs.formula = parse_formula(metric, use, format, precision.wide);
  checked.wide_result = precision.wide_result;

  finite_and_not_negative("eps", eps);
  const double early = loss && metric == "ciou" ? kCiouLossEpsilon : eps;
  pairs.epsilons = {loss ? early : 0, early, eps};
  pairs.aligned = aligned;
  pairs.loss = loss;

  pairs.rows = first.size(-2);
  pairs.columns = second.size(-2);
  if (aligned) {
    if (pairs.rows == 1) pairs.rows = pairs.columns, pairs.boxes1.box_stride = 0;
    if (pairs.columns == 1) pairs.columns = pairs.rows, pairs.boxes2.box_stride = 0;
    if (pairs.rows != pairs.columns) {
      refuse_shape(second, "[..., N, K] to be aligned with boxes1, " + describe(first.sizes));
    }
    pairs.columns = 1;
    checked.shape = {pairs.rows};
  } else {
    checked.shape = {pairs.rows, pairs.columns};
  }
  pairs.batch = broadcast_batch(first, second, checked.shape);
  return checked;
}

bool has_elements(Sizes shape) { return std::ranges::count(shape, 0) == 0; }

void compute(Call& call, const CheckedPairs& checked) {
  void* const out = allocate(call, 0, checked.shape, float_type(checked.wide_result));
  const IouProblem problem{checked.pairs, {out, checked.wide_result}};
  if (has_elements(checked.shape)) call.run(&problem);
}

void swap_sides(GradientProblem& problem) {
  Pairs& pairs = problem.pairs;
  problem.swapped = true;
  std::swap(pairs.boxes1, pairs.boxes2);
  for (Batch::Offsets& strides : pairs.batch.strides) std::swap(strides.first, strides.second);
  if (pairs.aligned) return;
  std::swap(pairs.rows, pairs.columns);
  std::swap(problem.row_stride, problem.column_stride);
}

}  // namespace

void box_iou(Call& call, View boxes1, View boxes2, Text fmt, Text metric, bool aligned,
             double eps) {
  compute(call, check_pairs(boxes1, boxes2, fmt, metric, kOverlap, aligned, eps, false));
}

void box_iou_loss(Call& call, View boxes1, View boxes2, Text metric, double eps) {
  compute(call, check_pairs(boxes1, boxes2, "xyxy", metric, kLoss, true, eps, true));
}

bool box_iou_backward(Call& call, View gradient, View boxes1, View boxes2, Text fmt, Text metric,
                      bool aligned, double eps, bool loss, bool by_second) {
  const CheckedPairs checked =
      check_pairs(boxes1, boxes2, fmt, metric, kGradient, aligned, eps, loss);
  if (!std::ranges::equal(gradient.sizes, checked.shape))
    refuse_shape(gradient, describe(checked.shape));

  GradientProblem problem{};
  problem.pairs = checked.pairs;
  problem.incoming = floating_array(gradient);
  problem.row_stride = gradient.stride(aligned ? -1 : -2);
  problem.column_stride = gradient.stride(-1);
  if (by_second) swap_sides(problem);
  const Pairs& pairs = problem.pairs;
  std::vector<int64_t> shape(checked.shape.begin(), checked.shape.end() - (aligned ? 1 : 2));
  shape.insert(shape.end(), {pairs.rows, numbers_in(pairs.boxes1.format)});
  const Dtype type = float_type(pairs.formula.wide);
  if (!has_elements(checked.shape)) {
    void* const zeros = allocate(call, 0, shape, type);
    if (has_elements(shape)) {
      call.fill(zeros, 0, pairs.batch.count * pairs.rows * shape.back() * bytes_of(type));
    }
    return false;
  }

  // Enough runs to occupy a GPU even when this side has few boxes, and the same on every device.
  constexpr int64_t kSums = 1 << 16, kShortestRun = 64;
  const int64_t wanted = divide_up(kSums, pairs.batch.count * pairs.rows);
  problem.run_length = std::max(divide_up(pairs.columns, wanted), kShortestRun);
  problem.runs = divide_up(pairs.columns, problem.run_length);
  if (problem.runs > 1) shape.insert(shape.begin(), problem.runs);
  problem.out = allocate(call, 0, shape, type);
  call.run(&problem);
  return problem.runs > 1;
}

}  // namespace boxops::api
