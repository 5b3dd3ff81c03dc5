// The ops that solve assignment problems.
#include "core/assignment.h"

#include "api/names.h"
#include "api/results.h"
#include "core/queries.h"

namespace boxops::api {
namespace {

// `last` names the dimensions that the view must end in, of which there are `count`.
void check_rank(const View& view, const std::string& last, int count) {
  if (view.rank() < count || view.rank() - 2 > kMaxBatchDimensions) {
    refuse_shape(view, "[..., " + last + "] with at most " +
                           std::to_string(kMaxBatchDimensions + 2) + " dimensions");
  }
}

double finite(const char* name, double value) {
  if (!std::isfinite(value)) refuse(name, "be finite", describe(value));
  return value;
}

// An expanded array can stand for so many costs that their size in bytes would overflow.
void check_cost_count(int64_t matrices, int64_t rows, int64_t columns) {
  if (double(matrices) * double(rows) * double(columns) >= 0x1p56) cpu::throw_out_of_memory();
}

// Runs the kernel if there is anything to pair, and else leaves each of the results at -1.
void run_or_pair_nothing(Call& call, AnyProblem problem, bool has_pairs, int64_t* out,
                         int64_t results) {
  if (results == 0) return;
  if (has_pairs) return call.run(problem);
  static_assert(kUnpaired == -1, "whose bytes are all ones");
  call.fill(out, 0xff, results * bytes_of(Dtype::i64));
}

}  // namespace

void linear_assignment(Call& call, View cost, bool maximize, std::optional<double> max_cost) {
  check_rank(cost, "N, M", 2);
  AssignmentProblem problem;
  problem.costs = floating_array(cost);
  problem.rows = cost.size(-2), problem.row_stride = cost.stride(-2);
  problem.columns = cost.size(-1), problem.column_stride = cost.stride(-1);
  if (problem.rows > kMaxCandidates || problem.columns > kMaxCandidates) {
    refuse_shape(cost, "[..., N, M] with N and M at most " + std::to_string(kMaxCandidates));
  }
  if (max_cost && *max_cost != *max_cost) refuse("max_cost", "be a number or None", "nan");
  problem.sign = maximize ? -1 : 1;
  const FloatResults like_costs{nullptr, Precision{*cost.dtype}.wide_result};
  problem.max_cost = max_cost ? problem.sign * like_costs.rounded(*max_cost) : HUGE_VAL;

  std::vector<int64_t> shape{problem.rows};
  problem.batch = broadcast_batch(cost, cost, shape);
  check_cost_count(problem.batch.count, problem.rows, problem.columns);
  problem.out = static_cast<int64_t*>(allocate(call, 0, shape, Dtype::i64));
  run_or_pair_nothing(call, &problem, problem.columns > 0, problem.out,
                      problem.batch.count * problem.rows);
}

void match_queries(Call& call, View logits, View boxes, View truths, View labels,
                   double class_weight, double l1_weight, double giou_weight, Text class_cost,
                   double alpha, double gamma, Text fmt) {
  const FormatRow& format = parse_format(fmt, Formats::upright);
  check_rank(logits, "B, Q, C", 3);
  std::vector<int64_t> shape(logits.sizes.begin(), logits.sizes.end());
  shape.back() = 4;
  check_shape(boxes, "[..., B, Q, 4]", shape);
  if (truths.rank() != 3) refuse_shape(truths, "[B, G, 4]");
  QueryProblem problem;
  problem.images = logits.size(-3), problem.queries = logits.size(-2);
  problem.classes = logits.size(-1), problem.truth_count = truths.size(1);
  check_shape(truths, "[B, G, 4]", {problem.images, problem.truth_count, 4});
  check_shape(labels, "[B, G]", {problem.images, problem.truth_count});
  check_candidate_count(boxes.name, problem.queries);
  check_candidate_count(truths.name, problem.truth_count);

  problem.logits = floating_array(logits);
  problem.query_stride = logits.stride(-2), problem.class_stride = logits.stride(-1);
  problem.boxes = box_view(boxes, format, "..., B, Q");
  problem.truths = box_view(truths, format, "B, G");
  problem.labels = {integer_array(labels), labels.stride(1)};
  problem.truths_image_stride = truths.stride(0), problem.labels_image_stride = labels.stride(0);
  problem.wide = Precision{*logits.dtype, *boxes.dtype, *truths.dtype}.wide;
  problem.class_weight = finite("class_weight", class_weight);
  problem.l1_weight = finite("l1_weight", l1_weight);
  problem.giou_weight = finite("giou_weight", giou_weight);
  problem.focal =
      parse_choice<bool>("class_cost", class_cost, {{"focal", true}, {"softmax", false}});
  check_fraction("alpha", problem.alpha = alpha);
  problem.gamma = Exponent::of(finite_and_not_negative("gamma", gamma));

  shape = {problem.truth_count};
  problem.items = broadcast_batch(logits, boxes, shape);
  check_cost_count(problem.items.count, problem.truth_count, problem.queries);
  problem.out = static_cast<int64_t*>(allocate(call, 0, shape, Dtype::i64));
  run_or_pair_nothing(call, &problem, problem.queries > 0 && problem.classes > 0, problem.out,
                      problem.items.count * problem.truth_count);
}

}  // namespace boxops::api
