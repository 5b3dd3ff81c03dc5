// The gradient of a metric. A thread adds up one run of one box's columns, in order: no atomics, so
// the same sum every time.
#include "core/order.h"
#include "cuda/device.cuh"

namespace boxops::cuda {
namespace {

template <class Metric, class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    add_up(const __grid_constant__ GradientProblem problem) {
  const Pairs& pairs = problem.pairs;
  const auto epsilons = pairs.epsilons_as<T>();
  each_item(problem.runs * pairs.batch.count * pairs.rows, [&](int64_t i) {
    const int64_t outer = quotient(i, pairs.rows), row = i - outer * pairs.rows;
    const int64_t run = quotient(outer, pairs.batch.count), item = outer - run * pairs.batch.count;
    const Batch::Offsets offsets = pairs.batch.offsets(item);
    const auto own = measured<Metric, T>(pairs.boxes1, offsets.first, row);
    const int64_t end = lesser((run + 1) * problem.run_length, pairs.columns);
    std::conditional_t<Metric::kRotated, Quadrilateral<T>, Box<T>> sum{};
    for (int64_t column = run * problem.run_length; column < end; ++column) {
      const auto other =
          measured<Metric, T>(pairs.boxes2, offsets.second, pairs.aligned ? row : column);
      sum = sum + Metric::gradient(own, other, epsilons, !problem.swapped) *
                      load_float<T>(problem.incoming, problem.incoming_offset(item, row, column));
    }
    if constexpr (Metric::kRotated) {
      store_rotated_gradient(pairs.boxes1, offsets.first + row * pairs.boxes1.box_stride, sum,
                             static_cast<T*>(problem.out) + i * numbers_in(pairs.boxes1.format));
    } else {
      static_cast<Aligned<Box<T>>*>(problem.out)[i] = {problem.finished(sum)};
    }
  });
}

template <class Metric, class T>
void launch_backward(const GradientProblem& problem, Context& context, Chosen<Metric, T>) {
  const int64_t sums = problem.runs * problem.pairs.batch.count * problem.pairs.rows;
  launch_for_each(add_up<Metric, T>, sums, context, problem);
}

}  // namespace

void run(const GradientProblem& problem, Context& context) {
  with_formula<kGradient>(problem.pairs.formula,
                          [&](auto chosen) { launch_backward(problem, context, chosen); });
}

}  // namespace boxops::cuda
