// match_task_aligned, in up to four launches. None reads what another of its blocks writes.
//   claim   a block for each truth picks its best candidates, and counts a claim on each
//   settle  a thread for each anchor gives it to one truth
//   thin    with `final_topk`: a block for each truth picks the anchors that it keeps
//   weigh   a thread for each anchor works out its weight
// Between them the results hold the state: `matches` the claims and then the truth, and `weights`
// 1 where the truth keeps the anchor.
#include "core/task_aligned.h"
#include "cuda/device.cuh"

namespace boxops::cuda {
namespace {

using Problem = TaskAlignedProblem;
using tuning::kStreamThreads;

// The bits of numbers that are not negative order as the numbers do.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;

// A claim adds this and its truth's number to an anchor's entry. So an entry below twice this holds
// one claim, and names its truth.
constexpr unsigned long long kOneClaim = 1ull << 32;

template <class T>
struct Workspace {
  Fit<T>* fits;           // [images, anchor_count]; set for the anchors that have a truth
  Fit<Bits<T>>* largest;  // [images, truth_count], over the anchors that each truth keeps
};

// An empty place in a ranking. Every real anchor beats it.
template <class T>
__device__ __forceinline__ RankedAnchor<T> no_anchor() {
  return {-1, 0};
}

template <class T>
__device__ __forceinline__ RankedAnchor<T> from_lane(const RankedAnchor<T>& own, int lane) {
  return {same_bits<T>(__shfl_sync(kAllLanes, same_bits<Bits<T>>(own.metric), lane)),
          __shfl_sync(kAllLanes, own.anchor, lane)};
}

// The best `size` (1 to 32) anchors that a warp has been offered. Lane i holds the one in place i.
// All lanes of the warp must make each call.
template <class T>
struct WarpRanking {
  const int size;
  RankedAnchor<T> own = no_anchor<T>(), last = no_anchor<T>();

  __device__ __forceinline__ void offer(const RankedAnchor<T>& offered) {
    unsigned waiting = __ballot_sync(kAllLanes, offered.beats(last));
    while (waiting) {
      const RankedAnchor<T> next = from_lane(offered, __ffs(waiting) - 1);
      const RankedAnchor<T> above = from_lane(own, greater(lane_id() - 1, 0));
      if (next.beats(own)) own = lane_id() > 0 && next.beats(above) ? above : next;
      last = from_lane(own, size - 1);
      waiting &= waiting - 1;
      waiting &= __ballot_sync(kAllLanes, offered.beats(last));
    }
  }
};

template <class T>
struct Rankings {
  RankedAnchor<T> of_warps[kStreamThreads];
  RankedAnchor<T> last;  // of the block's ranking
};

// Calls `use(anchor)` once for each of the `wanted` anchors with the highest `metric_of(anchor)`,
// which is -1 for those that take no part. Each pass over the anchors finds the next 32. All
// threads of the block must call it.
template <class T, class MetricOf, class Use>
__device__ __forceinline__ void each_best(int64_t anchor_count, int64_t wanted, MetricOf metric_of,
                                          Use use) {
  auto& shared = shared_memory<Rankings<T>>();
  RankedAnchor<T> done{T(HUGE_VAL), -1};  // the last that was used; at first it beats all
  for (; wanted > 0 && done.metric >= 0; wanted -= kWarp) {
    WarpRanking<T> ranking{int(lesser<int64_t>(wanted, kWarp))};
    for (int64_t first = 0; first < anchor_count; first += kStreamThreads) {
      const int64_t anchor = first + threadIdx.x;
      RankedAnchor<T> offered = no_anchor<T>();
      if (anchor < anchor_count) offered = {metric_of(anchor), int32_t(anchor)};
      ranking.offer(done.beats(offered) ? offered : no_anchor<T>());
    }
    shared.of_warps[threadIdx.x] = ranking.own;
    __syncthreads();
    if (warp_id() == 0) {
      for (int first = kWarp; first < kStreamThreads; first += kWarp) {
        ranking.offer(shared.of_warps[first + lane_id()]);
      }
      if (lane_id() < ranking.size && ranking.own.metric >= 0) use(ranking.own.anchor);
      if (lane_id() == 0) shared.last = ranking.last;
    }
    __syncthreads();
    done = shared.last;
  }
}

// Calls `use(image, truth, column)` for this block's truths that are not padding.
template <class Use>
__device__ __forceinline__ void each_truth(const Problem& problem, Use use) {
  for (int64_t image = blockIdx.y; image < problem.images; image += gridDim.y) {
    const Problem::ScoreColumn column = problem.score_column(image, blockIdx.x);
    if (column.exists) use(image, int64_t(blockIdx.x), column);
  }
}

template <class Alignment, class T>
__device__ __forceinline__ auto measured_box(const Problem& problem, int64_t image,
                                             int64_t anchor) {
  return measured<typename Alignment::Metric, T>(problem.boxes, image * problem.box_image_stride,
                                                 anchor);
}

template <class T>
__device__ __forceinline__ void keep(const Problem& problem, const Workspace<T>& work,
                                     int64_t image, int64_t truth, int64_t anchor) {
  const int64_t item = image * problem.anchor_count + anchor;
  Fit<Bits<T>>& largest = work.largest[image * problem.truth_count + truth];
  atomicMax(&largest.metric, same_bits<Bits<T>>(work.fits[item].metric));
  atomicMax(&largest.overlap, same_bits<Bits<T>>(work.fits[item].overlap));
  problem.weights[item] = 1;
}

template <class Alignment, class T>
__global__ void __launch_bounds__(kStreamThreads, 1)
    claim(const __grid_constant__ Problem problem) {
  each_truth(problem, [&](int64_t image, int64_t truth, const Problem::ScoreColumn& column) {
    const auto region = problem.region<Alignment, T>(image, truth);
    const auto own = problem.measured_truth<Alignment, T>(image, truth);
    auto* const claims =
        reinterpret_cast<unsigned long long*>(problem.matches + image * problem.anchor_count);
    const auto metric_of = [&](int64_t anchor) {
      if (!Alignment::holds(region, problem.point<T>(anchor))) return T(-1);
      const T score = problem.score<T>(column, anchor);
      const auto box = measured_box<Alignment, T>(problem, image, anchor);
      const T metric = problem.metric(score, Problem::overlap<Alignment>(own, box));
      return metric > 0 ? metric : T(-1);
    };
    each_best<T>(problem.anchor_count, problem.topk, metric_of,
                 [&](int64_t anchor) { atomicAdd(claims + anchor, kOneClaim + truth); });
  });
}

template <class Alignment, class T>
__global__ void __launch_bounds__(kStreamThreads, 1)
    settle(const __grid_constant__ Problem problem, const Workspace<T> work) {
  each_item(problem.images * problem.anchor_count, [&](int64_t item) {
    const unsigned long long claims = problem.matches[item];
    problem.matches[item] = -1;
    problem.weights[item] = 0;
    if (claims == 0) return;
    const int64_t image = item / problem.anchor_count, anchor = item % problem.anchor_count;
    const Point<T> point = problem.point<T>(anchor);
    const auto box = measured_box<Alignment, T>(problem, image, anchor);
    // A contested anchor looks through all truths, and any other at the one that claimed it.
    const bool contested = claims >= 2 * kOneClaim;
    const int64_t first = contested ? 0 : int64_t(claims - kOneClaim);
    const int64_t end = contested ? problem.truth_count : first + 1;
    int64_t closest = first;
    T most = -1;
    for (int64_t truth = first; truth < end; ++truth) {
      if (!Alignment::holds(problem.region<Alignment, T>(image, truth), point) ||
          !problem.score_column(image, truth).exists) {
        continue;
      }
      const T overlap =
          Problem::overlap<Alignment>(problem.measured_truth<Alignment, T>(image, truth), box);
      if (overlap > most) most = overlap, closest = truth;
    }
    const T score = problem.score<T>(problem.score_column(image, closest), anchor);
    problem.matches[item] = closest;
    work.fits[item] = {problem.metric(score, most), most};
    if (problem.final_topk == problem.anchor_count) keep(problem, work, image, closest, anchor);
  });
}

template <class T>
__global__ void __launch_bounds__(kStreamThreads, 1)
    thin(const __grid_constant__ Problem problem, const Workspace<T> work) {
  each_truth(problem, [&](int64_t image, int64_t truth, const Problem::ScoreColumn&) {
    const auto metric_of = [&](int64_t anchor) {
      const int64_t item = image * problem.anchor_count + anchor;
      return problem.matches[item] == truth ? work.fits[item].metric : T(-1);
    };
    each_best<T>(problem.anchor_count, problem.final_topk, metric_of,
                 [&](int64_t anchor) { keep(problem, work, image, truth, anchor); });
  });
}

template <class T>
__global__ void __launch_bounds__(kStreamThreads, 1)
    weigh(const __grid_constant__ Problem problem, const Workspace<T> work) {
  each_item(problem.images * problem.anchor_count, [&](int64_t item) {
    if (problem.weights[item] == 0) {
      problem.matches[item] = -1;
      return;
    }
    const int64_t image = item / problem.anchor_count;
    const Fit<Bits<T>> largest = work.largest[image * problem.truth_count + problem.matches[item]];
    problem.weights[item] = anchor_weight(
        work.fits[item], {same_bits<T>(largest.metric), same_bits<T>(largest.overlap)});
  });
}

template <class Alignment, class T>
void launch_match(const Problem& problem, Context& context) {
  const int64_t anchors = problem.images * problem.anchor_count;
  const int64_t truths = problem.images * problem.truth_count;
  const int64_t image_blocks = lesser<int64_t>(problem.images, tuning::kMostBlocks);
  const Workspace<T> work{context.take<Fit<T>>(anchors), context.take<Fit<Bits<T>>>(truths)};
  clear(problem.matches, anchors * sizeof(*problem.matches), context.stream);
  clear(work.largest, truths * sizeof(*work.largest), context.stream);
  launch<Rankings<T>>(claim<Alignment, T>, problem.truth_count, image_blocks, kStreamThreads,
                      context, problem);
  launch_for_each(settle<Alignment, T>, anchors, context, problem, work);
  if (problem.final_topk < problem.anchor_count) {
    launch<Rankings<T>>(thin<T>, problem.truth_count, image_blocks, kStreamThreads, context,
                        problem, work);
  }
  launch_for_each(weigh<T>, anchors, context, problem, work);
}

}  // namespace

void run(const TaskAlignedProblem& problem, Context& context) {
  with_alignment(problem, [&](auto alignment, auto number) {
    launch_match<decltype(alignment), decltype(number)>(problem, context);
  });
}

}  // namespace boxops::cuda
