// The ops on pairs of boxes.
#include <torch/csrc/stable/ops.h>

#include <cmath>

#include "core/anchors.h"
#include "ops/backend.h"
#include "ops/ops.h"

namespace boxops::ops {
namespace {

// A checked call, with the shape of its result.
struct Call {
  Pairs pairs;
  std::vector<int64_t> shape;
  bool wide_result;
};

Call check_pairs(const Tensor& boxes1, const Tensor& boxes2, Text fmt, Text metric, bool aligned,
                 double eps, bool loss) {
  const Argument first{"boxes1", boxes1}, second{"boxes2", boxes2};
  const Format format = parse_format(fmt, Format::xyxyxyxy);
  Call call;
  Pairs& pairs = call.pairs;
  pairs.boxes1 = box_view(first, format, "..., N");
  pairs.boxes2 = box_view(second, format, aligned ? "..., N" : "..., M");
  check_same_device(first, second);
  const Dtype type1 = pairs.boxes1.values.dtype, type2 = pairs.boxes2.values.dtype;
  pairs.formula = parse_formula(metric, MetricName::ciou, format, is_wide(type1) || is_wide(type2));
  call.wide_result = type1 == Dtype::f64 || type2 == Dtype::f64;

  if (!(eps >= 0 && std::isfinite(eps))) refuse("eps", "be finite and 0 or more", describe(eps));
  // As torchvision: the CIoU loss gives `eps` to its last term alone.
  const double early = loss && pairs.formula.metric == MetricName::ciou ? kDefaultEpsilon : eps;
  pairs.epsilons = {loss ? early : 0, early, eps};
  pairs.aligned = aligned;
  pairs.loss = loss;

  pairs.rows = first.size(-2);
  pairs.columns = second.size(-2);
  if (aligned) {
    if (pairs.rows == 1) pairs.rows = pairs.columns, pairs.boxes1.box_stride = 0;
    if (pairs.columns == 1) pairs.columns = pairs.rows, pairs.boxes2.box_stride = 0;
    if (pairs.rows != pairs.columns) {
      second.refuse_shape("[..., N, K] to be aligned with boxes1, " + describe(first.sizes));
    }
    pairs.columns = 1;
    call.shape = {pairs.rows};
  } else {
    call.shape = {pairs.rows, pairs.columns};
  }
  pairs.batch = broadcast_batch(first, second, call.shape);
  return call;
}

Tensor compute(const Call& call, const Tensor& like) {
  Tensor out = allocate(like, call.shape, float_type(call.wide_result));
  if (out.numel() > 0) {
    backend::box_iou({call.pairs, {out.mutable_data_ptr(), call.wide_result}}, like);
  }
  return out;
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

Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2, Text fmt, Text metric, bool aligned,
               double eps) {
  return compute(check_pairs(boxes1, boxes2, fmt, metric, aligned, eps, false), boxes1);
}

Tensor box_iou_loss(const Tensor& boxes1, const Tensor& boxes2, Text metric, double eps) {
  if (metric != "giou" && metric != "diou" && metric != "ciou") {
    refuse("metric", "be 'giou', 'diou' or 'ciou'", "'" + metric + "'");
  }
  return compute(check_pairs(boxes1, boxes2, "xyxy", metric, true, eps, true), boxes1);
}

// Has the broadcast leading dimensions and the compute type; autograd sums and casts it back.
Tensor box_iou_backward(const Tensor& gradient, const Tensor& boxes1, const Tensor& boxes2,
                        Text fmt, Text metric, bool aligned, double eps, bool loss,
                        bool by_second) {
  const Call call = check_pairs(boxes1, boxes2, fmt, metric, aligned, eps, loss);
  if (call.pairs.formula.rotated) refuse("fmt", "be axis-aligned for a gradient", "'" + fmt + "'");
  // Without leading dimensions any strides will do, such as the zeros that `sum` hands back.
  const bool in_place = call.shape.size() == (aligned ? 1 : 2);
  const Tensor dense = in_place ? gradient : torch::stable::contiguous(gradient);
  const Argument incoming{"gradient", dense};
  if (!incoming.sizes.equals(call.shape)) incoming.refuse_shape(describe(call.shape));
  check_same_device({"boxes1", boxes1}, incoming);

  GradientProblem problem{};
  problem.pairs = call.pairs;
  problem.incoming = floating_array(incoming);
  problem.row_stride = incoming.stride(aligned ? -1 : -2);
  problem.column_stride = incoming.stride(-1);
  if (by_second) swap_sides(problem);
  const Pairs& pairs = problem.pairs;
  std::vector<int64_t> shape(call.shape.begin(), call.shape.end() - (aligned ? 1 : 2));
  shape.insert(shape.end(), {pairs.rows, 4});
  const Dtype type = float_type(pairs.formula.wide);
  if (dense.numel() == 0) {
    Tensor zeros = allocate(boxes1, shape, type);
    return torch::stable::zero_(zeros);
  }

  // Enough runs to occupy a GPU even when this side has few boxes, and the same on every device.
  constexpr int64_t kSums = 1 << 16, kShortestRun = 64;
  const int64_t wanted = divide_up(kSums, pairs.batch.count * pairs.rows);
  problem.run_length = std::max(divide_up(pairs.columns, wanted), kShortestRun);
  problem.runs = divide_up(pairs.columns, problem.run_length);
  if (problem.runs > 1) shape.insert(shape.begin(), problem.runs);
  Tensor sums = allocate(boxes1, shape, type);
  problem.out = sums.mutable_data_ptr();
  backend::box_iou_backward(problem, boxes1);
  const int64_t first_dimension = 0;
  return problem.runs > 1 ? torch::stable::sum(sums, Sizes(first_dimension)) : sums;
}

std::tuple<Tensor, Tensor> match_anchors(const Tensor& truth_tensor, const Tensor& anchor_tensor,
                                         double high_threshold, double low_threshold,
                                         bool allow_low_quality_matches) {
  const Argument truths{"truths", truth_tensor}, anchors{"anchors", anchor_tensor};
  AnchorProblem problem;
  problem.truths = box_view(truths, Format::xyxy, "N");
  problem.anchors = box_view(anchors, Format::xyxy, "A");
  check_same_device(truths, anchors);
  check_fraction("high_threshold", high_threshold);
  check_fraction("low_threshold", low_threshold);
  if (low_threshold > high_threshold) {
    refuse("low_threshold", "be at most high_threshold, " + describe(high_threshold),
           describe(low_threshold));
  }
  problem.truth_count = truths.size(0);
  problem.anchor_count = anchors.size(0);
  check_candidate_count(truths.name, problem.truth_count);
  const Dtype type1 = problem.truths.values.dtype, type2 = problem.anchors.values.dtype;
  problem.formula = {MetricName::iou, false, is_wide(type1) || is_wide(type2)};
  const bool wide_result = type1 == Dtype::f64 || type2 == Dtype::f64;

  Tensor matches = allocate(anchor_tensor, {problem.anchor_count}, Dtype::i64);
  Tensor ious = allocate(anchor_tensor, {problem.anchor_count}, float_type(wide_result));
  problem.matches = matches.mutable_data_ptr<int64_t>();
  problem.ious = {ious.mutable_data_ptr(), wide_result};
  problem.high_threshold = problem.ious.rounded(high_threshold);
  problem.low_threshold = problem.ious.rounded(low_threshold);
  problem.keep_best_anchors = allow_low_quality_matches;
  if (problem.truth_count == 0) {
    torch::stable::fill_(matches, kBelow);
    torch::stable::zero_(ious);
  } else if (problem.anchor_count > 0) {
    backend::match_anchors(problem, anchor_tensor);
  }
  return {matches, ious};
}

}  // namespace boxops::ops
