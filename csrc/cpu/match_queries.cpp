// match_queries. One thread takes an image of a layer: it works out a row of costs for each truth,
// with a query in each lane, and solves that matrix.
#include "core/queries.h"
#include "cpu/matrix_solver.h"
#include "cpu/parallel.h"
#include "cpu/records.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

constexpr double kCostNanoseconds = 0.6, kSoftmaxNanoseconds = 0.1;  // for a pair, and a logit

struct Truth {
  int64_t index, label;
};

template <class T>
class ItemMatcher {
 public:
  ItemMatcher(const QueryProblem& problem, int64_t item, const Truth* truths, int64_t count)
      : problem_(problem),
        image_(item % problem.images),
        offsets_(problem.items.offsets(item)),
        truths_(truths),
        costs_(count, problem.queries),
        queries_(divide_up(problem.queries, kLanes<T>)) {}

  // Writes each truth's query.
  void run(int32_t* query_of) {
    with_floats(problem_.logits,
                [&](const auto* logits) { read_queries(logits + offsets_.first); });
    problem_.focal ? compute_costs<true>() : compute_costs<false>();

    Scratch<int32_t> truth_of(costs_.columns);
    if (costs_.rows <= costs_.columns) return solve(costs_, T(1), HUGE_VAL, query_of, truth_of);
    const CostMatrix<T> turned(costs_.columns, costs_.rows);
    for (int64_t truth = 0; truth < costs_.rows; ++truth) {
      for (int64_t query = 0; query < costs_.columns; ++query) {
        turned[query][truth] = costs_[truth][query];
      }
    }
    solve(turned, T(1), HUGE_VAL, truth_of, query_of);
  }

 private:
  using V = Vec<T>;

  struct Queries {
    QueryBox<V> boxes;
    Softmax<V> softmax;
  };

  // Fills `queries_`, and puts in place of each cost the logit that it needs. Lanes past the last
  // query repeat it.
  template <class Number>
  void read_queries(const Number* logits) {
    const QueryProblem& problem = problem_;
    for (int64_t first = 0; first < problem.queries; first += kLanes<T>) {
      const Number* rows[kLanes<T>];
      Box<T> numbers[kLanes<T>];
      Queries& queries = queries_[first / kLanes<T>];
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const int64_t query = lesser(first + lane, problem.queries - 1);
        rows[lane] = logits + query * problem.query_stride;
        numbers[lane] = problem.numbers_of<T>(problem.boxes, offsets_.second, query);
      }
      if (!problem.focal) queries.softmax = softmaxes(rows);
      for (int64_t truth = 0; truth < costs_.rows; ++truth) {
        const int64_t at = truths_[truth].label * problem.class_stride;
        Number wanted[kLanes<T>];
        for (int lane = 0; lane < kLanes<T>; ++lane) wanted[lane] = rows[lane][at];
        convert_numbers(wanted, kLanes<T>, costs_[truth] + first);
      }
      queries.boxes =
          problem.measure(gather<Box, T>([&](int lane) -> const Box<T>& { return numbers[lane]; }));
    }
  }

  // Of a row of logits for each lane.
  template <class Number>
  Softmax<V> softmaxes(const Number* const* rows) const {
    const int64_t classes = problem_.classes, stride = problem_.class_stride;
    const int64_t padded = divide_up(classes, kPartialSums) * kPartialSums;
    // All are copied first, since a vector cannot be loaded at once from narrower stores.
    Scratch<T> copies(kLanes<T> * padded);
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      T* const copy = copies + lane * padded;
      for (int i = 1; i <= kPartialSums; ++i) copy[padded - i] = -kInfinity;
      if (stride == 1) convert_numbers(rows[lane], classes, copy);
      for (int64_t c = 0; stride != 1 && c < classes; ++c) copy[c] = T(rows[lane][c * stride]);
    }
    T tops[kLanes<T>], sums[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const Softmax<T> own = softmax_of<V>(
          classes, [&](int64_t c) BOXOPS_LAMBDA { return load<V>(copies + lane * padded + c); });
      tops[lane] = own.top, sums[lane] = own.sum;
    }
    return {load<V>(tops), load<V>(sums)};
  }

  // Replaces the logits with the costs.
  template <bool kFocal>
  void compute_costs() const {
    const QueryProblem problem = problem_;  // a copy that no store can change
    for (int64_t row = 0; row < costs_.rows; ++row) {
      const QueryBox<V> truth = problem.measure(splat_record<Box>(problem.numbers_of<T>(
          problem.truths, image_ * problem.truths_image_stride, truths_[row].index)));
      T* const costs = costs_[row];
      const Queries* queries = queries_;
      for (int64_t first = 0; first < problem.queries; first += kLanes<T>, ++queries) {
        const V logit = load<V>(costs + first);
        const V of_class =
            kFocal ? problem.focal_cost(logit) : -queries->softmax.probability(logit);
        store(costs + first, problem.cost(of_class, queries->boxes, truth));
      }
    }
  }

  const QueryProblem& problem_;
  const int64_t image_;
  const Batch::Offsets offsets_;
  const Truth* const truths_;
  const CostMatrix<T> costs_;
  Scratch<Queries> queries_;
};

// Leaves out the padding, and returns how many are left.
int64_t list_truths(const QueryProblem& problem, int64_t image, Truth* truths) {
  int64_t count = 0;
  for (int64_t truth = 0; truth < problem.truth_count; ++truth) {
    truths[count] = {truth, problem.label(image, truth)};
    count += truths[count].label >= 0;
  }
  return count;
}

void match_item(const QueryProblem& problem, int64_t item) {
  int64_t* const out = problem.out + item * problem.truth_count;
  for (int64_t truth = 0; truth < problem.truth_count; ++truth) out[truth] = -1;
  Scratch<Truth> truths(problem.truth_count);
  const int64_t count = list_truths(problem, item % problem.images, truths);
  if (count == 0) return;
  Scratch<int32_t> query_of(count);
  problem.wide ? ItemMatcher<double>(problem, item, truths, count).run(query_of)
               : ItemMatcher<float>(problem, item, truths, count).run(query_of);
  for (int64_t i = 0; i < count; ++i) out[truths[i].index] = query_of[i];
}

// About how long one thread takes.
double nanoseconds_for(const QueryProblem& problem) {
  Scratch<Truth> truths(problem.truth_count);
  const double softmax = problem.focal ? 0 : problem.classes * kSoftmaxNanoseconds;
  double layer = 0;
  for (int64_t image = 0; image < problem.images; ++image) {
    const int64_t count = list_truths(problem, image, truths);
    if (count == 0) continue;
    layer += problem.queries * (softmax + count * kCostNanoseconds) +
             nanoseconds_to_solve(count, problem.queries);
  }
  return layer * double(problem.items.count / problem.images);
}

}  // namespace

void run(const QueryProblem& problem, int threads) {
  parallel_for(problem.items.count, threads_for(nanoseconds_for(problem), threads),
               [&](int64_t item) { match_item(problem, item); });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
