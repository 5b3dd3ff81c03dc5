// match_queries, in up to four launches: list each image's truths without the padding, sum each
// query's softmax, work out each pair's cost, and solve each matrix with one block.
#include "core/queries.h"
#include "cuda/matrix_solver.cuh"

namespace boxops::cuda {
namespace {

struct TruthLists {
  int32_t* counts;  // [images]
  int32_t* truths;  // [images, truth_count], of which the first `counts` are set
};

// A warp for each image.
__global__ void __launch_bounds__(kWarp)
    list_truths(const __grid_constant__ QueryProblem problem, const TruthLists lists) {
  const int64_t image = blockIdx.x;
  int32_t count = 0;
  for (int64_t first = 0; first < problem.truth_count; first += kWarp) {
    const int64_t truth = first + lane_id();
    const bool real = truth < problem.truth_count && problem.label(image, truth) >= 0;
    const unsigned reals = __ballot_sync(kAllLanes, real);
    const int32_t place = count + __popc(reals & ((1u << lane_id()) - 1));
    if (real) lists.truths[image * problem.truth_count + place] = int32_t(truth);
    count += __popc(reals);
  }
  if (lane_id() == 0) lists.counts[image] = count;
}

template <class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    sum_softmaxes(const __grid_constant__ QueryProblem problem, Softmax<T>* softmaxes) {
  each_item(problem.items.count * problem.queries, [&](int64_t i) {
    const int64_t item = i / problem.queries, query = i - item * problem.queries;
    const int64_t row = problem.items.offsets(item).first + query * problem.query_stride;
    softmaxes[i] = softmax_of<T>(problem.classes, [&](int64_t c) {
      return c < problem.classes ? load_float<T>(problem.logits, row + c * problem.class_stride)
                                 : T(-HUGE_VAL);
    });
  });
}

// `costs` is [items, truth_count, queries], with a row for each listed truth.
template <class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    compute_costs(const __grid_constant__ QueryProblem problem, const TruthLists lists,
                  const Softmax<T>* softmaxes, T* costs) {
  each_item(problem.items.count * problem.truth_count * problem.queries, [&](int64_t i) {
    const int64_t row = i / problem.queries, query = i - row * problem.queries;
    const int64_t item = row / problem.truth_count, place = row - item * problem.truth_count;
    const int64_t image = item % problem.images;
    if (place >= lists.counts[image]) return;
    const int64_t truth = lists.truths[image * problem.truth_count + place];
    const Batch::Offsets offsets = problem.items.offsets(item);
    const T logit =
        load_float<T>(problem.logits, offsets.first + query * problem.query_stride +
                                          problem.label(image, truth) * problem.class_stride);
    const T of_class = problem.focal
                           ? problem.focal_cost(logit)
                           : -softmaxes[item * problem.queries + query].probability(logit);
    const Box<T> box = QueryProblem::numbers_of<T>(problem.boxes, offsets.second, query);
    const Box<T> wanted =
        QueryProblem::numbers_of<T>(problem.truths, image * problem.truths_image_stride, truth);
    costs[i] = problem.cost(of_class, problem.measure(box), problem.measure(wanted));
  });
}

template <class T>
__global__ void __launch_bounds__(kSolverThreads, 1)
    assign(const __grid_constant__ QueryProblem problem, const TruthLists lists, const T* costs,
           const SolverWorkspace workspace) {
  const int64_t item = blockIdx.x, image = item % problem.images, count = lists.counts[image];
  int64_t* const out = problem.out + item * problem.truth_count;
  for (int64_t truth = threadIdx.x; truth < problem.truth_count; truth += kSolverThreads) {
    if (problem.label(image, truth) < 0) out[truth] = -1;
  }
  if (count == 0) return;
  const int64_t offset = item * problem.truth_count * problem.queries;
  const MatrixView matrix{{costs, kDtypeOf<T>}, offset, count, problem.queries, problem.queries, 1};
  const int32_t* const query_of = solve<T>(matrix, 1, HUGE_VAL, workspace);
  for (int64_t place = threadIdx.x; place < count; place += kSolverThreads) {
    out[lists.truths[image * problem.truth_count + place]] = query_of[place];
  }
}

template <class T>
void launch_matcher(const QueryProblem& problem, Context& context) {
  const int64_t items = problem.items.count, all_queries = items * problem.queries;
  const TruthLists lists{context.take<int32_t>(problem.images),
                         context.take<int32_t>(problem.images * problem.truth_count)};
  T* const costs = context.take<T>(all_queries * problem.truth_count);
  launch(list_truths, problem.images, 1, kWarp, context, problem, lists);
  Softmax<T>* softmaxes = nullptr;
  if (!problem.focal) {
    softmaxes = context.take<Softmax<T>>(all_queries);
    launch_for_each(sum_softmaxes<T>, all_queries, context, problem, softmaxes);
  }
  launch_for_each(compute_costs<T>, all_queries * problem.truth_count, context, problem, lists,
                  softmaxes, costs);
  const SolverWorkspace workspace(items, greater(problem.queries, problem.truth_count), context);
  launch<SolverShared>(assign<T>, items, 1, kSolverThreads, context, problem, lists, costs,
                       workspace);
}

}  // namespace

void run(const QueryProblem& problem, Context& context) {
  problem.wide ? launch_matcher<double>(problem, context) : launch_matcher<float>(problem, context);
}

}  // namespace boxops::cuda
