// merge_boxes: NMS as it is, and then three steps in which no thread waits for another.
//
// 1. Each box is tested against the kept boxes, a run of them in each thread, to find its group.
// 2. A stable sort by group puts each group's members side by side, best first.
// 3. One thread walks along each group, so that its sums are added in the CPU's order.
#include "core/merging.h"
#include "cuda/launchers.h"
#include "cuda/sort.cuh"

namespace boxops::cuda {
namespace {

// The kept boxes that one thread tests its box against.
constexpr int kRun = tuning::pick(128, 40);

template <class T>
struct Groups {
  int64_t count;
  Aligned<Box<T>>* boxes;  // [count], the kept boxes
  int64_t* labels;         // [count], theirs; null if there are no labels
  // For each input box, `count` less its group. A better group is then a greater number, and 0
  // stands for none yet.
  unsigned* claims;
};

template <class T>
__device__ __forceinline__ Box<T> box_at(const NmsProblem& nms, int64_t box) {
  return load_box<T>(nms.boxes, box * nms.boxes.box_stride);
}

template <class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    start_groups(const __grid_constant__ NmsProblem nms, const Groups<T> groups) {
  each_item(groups.count, [&](int64_t group) {
    const int64_t box = nms.kept[group];
    groups.boxes[group].value = box_at<T>(nms, box);
    if (groups.labels) groups.labels[group] = load_label(nms.labels, box);
    groups.claims[box] = unsigned(groups.count - group);
  });
}

// The lanes of a warp have different boxes and the same run, so they read the same kept box.
template <class Metric, class T>
__global__ void __launch_bounds__(tuning::kStreamThreads, 1)
    join_groups(const __grid_constant__ NmsProblem nms, const Groups<T> groups) {
  each_item(nms.count * divide_up(groups.count, kRun), [&](int64_t item) {
    const int64_t run = quotient(item, nms.count), box = item - run * nms.count;
    const auto own = Metric::sketch(box_at<T>(nms, box));
    const int64_t label = groups.labels ? load_label(nms.labels, box) : 0;
    const int64_t end = lesser((run + 1) * kRun, groups.count);
    for (int64_t group = run * kRun; group < end; ++group) {
      const Aligned<Box<T>> kept = groups.boxes[group];
      if (!touches(kept.value, own.box)) continue;
      if (groups.labels && groups.labels[group] != label) continue;
      if (!suppresses<Metric>(Metric::sketch(kept.value), own, T(nms.iou_threshold))) continue;
      atomicMax(groups.claims + box, unsigned(groups.count - group));
      break;
    }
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
    const Groups<T> groups{kept, context.take<Aligned<Box<T>>>(kept),
                           nms.labels.values.data ? context.take<int64_t>(kept) : nullptr,
                           context.take<unsigned>(count)};
    clear(groups.claims, count * sizeof(unsigned), context.stream);
    launch_for_each(start_groups<T>, kept, context, nms, groups);
    if (kept < count) {
      launch_for_each(join_groups<Metric, T>, count * divide_up(kept, kRun), context, nms, groups);
    }

    const Ranking by_score = rank_by_score(nms.scores, count, context);
    double* const ranked_claims = context.take<double>(count);
    launch_for_each(write_groups, count, context, problem, by_score, groups.claims, kept,
                    ranked_claims);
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
