// merge_boxes: NMS as it is, and then three steps.
//
// 1. Each dropped box looks up its suppressors in an index of the kept boxes, and joins the best.
// 2. A stable sort by group puts each group's members side by side, best first.
// 3. One thread walks along each group, so that its sums are added in the CPU's order.
#include "core/merging.h"
#include "cuda/kept_index.cuh"
#include "cuda/launchers.h"

namespace boxops::cuda {
namespace {

template <class T>
__device__ __forceinline__ Box<T> box_at(const NmsProblem& nms, int64_t box) {
  return load_box<T>(nms.boxes, box * nms.boxes.box_stride);
}

// A box's claim is the number of groups less its own group. A better group is then a greater
// number, and 0 stands for none yet.
template <class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    start_groups(const __grid_constant__ KeptIndex<T> index, const int64_t* kept,
                 int64_t group_count, unsigned* claims) {
  each_item(group_count, [&](int64_t group) {
    index.add(kept[group]);
    claims[kept[group]] = unsigned(group_count - group);
  });
}

// A warp for each box. It reads its own claim and those of kept boxes, which no other warp writes.
template <class Metric, class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    join_groups(const __grid_constant__ NmsProblem nms, const __grid_constant__ KeptIndex<T> index,
                unsigned* claims) {
  each_item(nms.count * kWarp, [&](int64_t thread) {
    const int64_t box = thread / kWarp;
    // The vote keeps each lane from writing the claim before all have read it.
    if (__ballot_sync(kAllLanes, claims[box] != 0)) return;
    visit_suppressors<Metric>(nms, index, box, [&](int64_t kept) {
      atomicMax(claims + box, claims[kept]);
      return false;
    });
  });
}

// Writes each box's group, and by rank a score under which better groups come first.
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    write_groups(const __grid_constant__ MergeProblem problem, Ranking by_score,
                 const unsigned* claims, int64_t group_count, double* ranked_claims) {
  each_item(problem.nms.count, [&](int64_t rank) {
    const int64_t box = by_score.indices[rank * by_score.stride];
    problem.groups[box] = group_count - claims[box];
    ranked_claims[rank] = claims[box];
  });
}

template <class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    merge_groups(const __grid_constant__ MergeProblem problem, Ranking by_score, Ranking by_group) {
  const NmsProblem& nms = problem.nms;
  const auto member = [&](int64_t i) -> int64_t {
    return by_score.indices[int64_t(by_group.indices[i * by_group.stride]) * by_score.stride];
  };
  each_item(nms.count, [&](int64_t first) {
    const int64_t group = problem.groups[member(first)];
    if (nms.kept[group] != member(first)) return;  // a group starts with its kept box
    const Box<T> best = box_at<T>(nms, member(first));
    Box<T> bounds = best;
    MeanBox<T> mean;
    for (int64_t i = first; i < nms.count; ++i) {
      const int64_t box = member(i);
      if (problem.groups[box] != group) break;
      const Box<T> corners = box_at<T>(nms, box);
      if (problem.by_mean) {
        mean.add(corners, load_float<double>(nms.scores.values, box * nms.scores.stride));
      } else {
        bounds = widened(bounds, corners);
      }
    }
    static_cast<Box<T>*>(problem.merged)[group] = problem.by_mean ? mean.result(best) : bounds;
  });
}

template <class Metric, class T>
void launch_merging(const MergeProblem& problem, Context& context, Chosen<Metric, T>) {
  if constexpr (!Metric::kRotated) {
    const NmsProblem& nms = problem.nms;
    const int64_t count = nms.count, kept = *nms.kept_count;
    unsigned* const claims = context.take<unsigned>(count);
    clear(claims, count * sizeof(unsigned), context.stream);
    const KeptIndex<T> index = build_kept_index<Metric, T>(nms, context);
    launch_for_each(start_groups<T>, kept, context, index, nms.kept, kept, claims);
    if (kept < count) {
      launch_for_each(join_groups<Metric, T>, count * kWarp, context, nms, index, claims);
    }

    const Ranking by_score = rank_by_score(nms.scores, count, context);
    double* const ranked_claims = context.take<double>(count);
    launch_for_each(write_groups, count, context, problem, by_score, claims, kept, ranked_claims);
    const Ranking by_group = rank_by_score({{ranked_claims, Dtype::f64}, 1}, count, context);
    launch_for_each(merge_groups<T>, count, context, problem, by_score, by_group);
  }
}

}  // namespace

void run(const MergeProblem& problem, Context& context) {
  run(problem.nms, context);
  with_formula<kSuppression>(problem.nms.formula,
                             [&](auto chosen) { launch_merging(problem, context, chosen); });
}

}  // namespace boxops::cuda
