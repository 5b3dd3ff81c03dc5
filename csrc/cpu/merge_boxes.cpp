// merge_boxes: NMS that notes each box's leader, then one pass over the boxes, best first.
#include "core/merging.h"
#include "core/order.h"
#include "cpu/each_label.h"
#include "cpu/reader.h"
#include "cpu/sort.h"
#include "cpu/suppress.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

template <class Score>
void rank_all(const Score* scores, int64_t stride, int64_t count, uint32_t* order) {
  Scratch<Item<KeyOf<Score>>> items(count);
  for (int64_t i = 0; i < count; ++i) items[i] = {score_key(scores[i * stride]), uint32_t(i)};
  sort(items.data(), count);
  for (int64_t i = 0; i < count; ++i) order[i] = items[i].index;
}

// Writes, by rank, the rank of each box's leader.
template <class Metric, class T>
void find_leaders(const NmsProblem& nms, const Box<T>* boxes, const uint32_t* order,
                  uint32_t* leaders, int threads) {
  const int64_t count = nms.count;
  const T threshold = T(nms.iou_threshold);
  if (threshold >= 1) {  // no overlap is above 1, however it rounds
    for (int64_t rank = 0; rank < count; ++rank) leaders[rank] = uint32_t(rank);
    return;
  }
  for (int64_t rank = 0; rank < count; ++rank) leaders[rank] = Leaders<T>::kNone;
  const auto suppress = [&](uint32_t* ranks, int64_t size, int own_threads) {
    if (size == 1) return void(leaders[ranks[0]] = ranks[0]);
    Scratch<Box<T>> shapes(size);
    each_box(size, own_threads,
             [=, shapes = shapes.data()](int64_t i) { shapes[i] = boxes[order[ranks[i]]]; });
    Leaders<T> notes(leaders, size);
    Suppressor<Metric, T, true>(shapes, ranks, size, threshold, size, &notes).run(own_threads);
    notes.finish();
  };
  each_label(nms.labels, order, count, tuning::kSuppressedBoxNanoseconds, threads, suppress);
}

// Turns each rank's leader into its group, and writes `keep` and `groups`. Returns the number kept.
int64_t number_groups(const MergeProblem& problem, const uint32_t* order, uint32_t* leaders) {
  int64_t *const keep = problem.nms.kept, *const groups = problem.groups;
  uint32_t kept = 0;
  // Without branches, which would be a guess for every box. A leader comes before its members.
  for (int64_t rank = 0, count = problem.nms.count; rank < count; ++rank) {
    const uint32_t leader = leaders[rank], box = order[rank];
    leaders[rank] = kept;
    groups[box] = leaders[rank] = leaders[leader];
    keep[kept] = box;
    kept += leader == rank;
  }
  return kept;
}

template <class T>
void merge_groups(const MergeProblem& problem, const Box<T>* boxes, const uint32_t* order,
                  const uint32_t* groups) {
  const NmsProblem& nms = problem.nms;
  const int64_t count = nms.count, kept = *nms.kept_count;
  Box<T>* const merged = static_cast<Box<T>*>(problem.merged);
  if (!problem.by_mean) {
    for (int64_t group = 0; group < kept; ++group) merged[group] = boxes[nms.kept[group]];
    for (int64_t rank = 0; rank < count; ++rank) {
      merged[groups[rank]] = widened(merged[groups[rank]], boxes[order[rank]]);
    }
    return;
  }
  Scratch<MeanBox<T>> means(kept);
  for (int64_t group = 0; group < kept; ++group) means[group] = {};
  with_floats(nms.scores.values, [&, stride = nms.scores.stride](const auto* scores) {
    for (int64_t rank = 0; rank < count; ++rank) {
      means[groups[rank]].add(boxes[order[rank]], scores[order[rank] * stride]);
    }
  });
  for (int64_t group = 0; group < kept; ++group) {
    merged[group] = means[group].result(boxes[nms.kept[group]]);
  }
}

}  // namespace

void run(const MergeProblem& problem, int threads) {
  const NmsProblem& nms = problem.nms;
  Scratch<uint32_t> order(nms.count), leaders(nms.count);
  with_floats(nms.scores.values,
              [&](const auto* scores) { rank_all(scores, nms.scores.stride, nms.count, order); });
  with_formula<kSuppression>(nms.formula, [&]<class Metric, class T>(Chosen<Metric, T>) {
    if constexpr (!Metric::kRotated) {
      const PackedBoxes<T> boxes(nms.boxes, nms.count);
      find_leaders<Metric, T>(nms, boxes, order, leaders, threads);
      *nms.kept_count = number_groups(problem, order, leaders);
      merge_groups<T>(problem, boxes, order, leaders);
    }
  });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
