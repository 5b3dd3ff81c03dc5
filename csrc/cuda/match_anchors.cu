// match_anchors. A thread takes an anchor through all the truths, which pass through shared memory.
// If each truth's best anchors are wanted, a first launch finds each truth's best IoU.
#include "core/anchors.h"
#include "core/order.h"
#include "cuda/device.cuh"

namespace boxops::cuda {
namespace {

using Metric = Iou<Upright>;
using tuning::kStreamThreads;

// The bits of IoUs order as the IoUs do, with NaN above all.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;

template <class T>
struct Truths {
  Aligned<Metric::Measured<T>> boxes[kStreamThreads];
  Bits<T> tops[kStreamThreads];
};

template <class T, bool kFindsTops>
__global__ void __launch_bounds__(kStreamThreads, 1)
    match(const __grid_constant__ AnchorProblem problem, Bits<T>* tops) {
  auto& truths = shared_memory<Truths<T>>();
  const int64_t anchor = int64_t(blockIdx.x) * kStreamThreads + threadIdx.x;
  const auto box =
      measured<Metric, T>(problem.anchors, 0, lesser(anchor, problem.anchor_count - 1));
  T best = 0;
  int64_t best_truth = 0;
  bool claimed = false;
  for (int64_t first = 0; first < problem.truth_count; first += kStreamThreads) {
    const int count = int(lesser<int64_t>(kStreamThreads, problem.truth_count - first));
    const int own = threadIdx.x;
    if (own < count) {
      truths.boxes[own].value = measured<Metric, T>(problem.truths, 0, first + own);
      truths.tops[own] = !kFindsTops && tops ? tops[first + own] : 0;
    }
    __syncthreads();
    for (int t = 0; t < count; ++t) {
      const T iou = problem.ious.rounded(Metric::value(truths.boxes[t].value, box, Epsilons<T>{}));
      if (iou == 0) continue;
      if constexpr (kFindsTops) {
        atomicMax(&truths.tops[t], same_bits<Bits<T>>(iou));
      } else {
        claimed |= is_best_anchor(iou, same_bits<T>(truths.tops[t]));
        if (improves(iou, best)) best = iou, best_truth = first + t;
      }
    }
    __syncthreads();
    if (kFindsTops && own < count && truths.tops[own])
      atomicMax(tops + first + own, truths.tops[own]);
  }
  if (kFindsTops || anchor >= problem.anchor_count) return;
  problem.ious.set(anchor, best);
  problem.matches[anchor] =
      claimed ? best_truth
              : anchor_match(best_truth, best, T(problem.low_threshold), T(problem.high_threshold));
}

template <class T>
void launch_match(const AnchorProblem& problem, Context& context) {
  const int64_t blocks = divide_up(problem.anchor_count, kStreamThreads);
  Bits<T>* tops = nullptr;
  if (problem.keep_best_anchors) {
    tops = context.take<Bits<T>>(problem.truth_count);
    clear(tops, problem.truth_count * sizeof(T), context.stream);
    launch<Truths<T>>(match<T, true>, blocks, 1, kStreamThreads, context, problem, tops);
  }
  launch<Truths<T>>(match<T, false>, blocks, 1, kStreamThreads, context, problem, tops);
}

}  // namespace

void run(const AnchorProblem& problem, Context& context) {
  problem.formula.wide ? launch_match<double>(problem, context)
                       : launch_match<float>(problem, context);
}

}  // namespace boxops::cuda
