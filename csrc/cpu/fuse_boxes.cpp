// fuse_boxes: weighted boxes fusion.
//
// Each label's boxes get a slot in a tree of bounds, near ones together, but the tree starts empty.
// A box that starts a cluster fills its own slot, and the cluster's fused box lives there from then
// on. So a box is tested only against the clusters around it.
#include "core/merging.h"
#include "core/order.h"
#include "cpu/bounds_tree.h"
#include "cpu/each_label.h"
#include "cpu/sort.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

constexpr double kFusedBoxNanoseconds = 40;

// All models' boxes, one model after the other.
template <class T>
struct Pool {
  Scratch<Box<T>> boxes;
  Scratch<double> scores;  // times their model's weight
  Scratch<int64_t> labels;

  explicit Pool(const FuseProblem& problem)
      : boxes(problem.count), scores(problem.count), labels(problem.count) {
    for (int64_t m = 0, next = 0; m < problem.model_count; ++m) {
      const FuseProblem::Model model = problem.models[m];
      for (int64_t i = 0; i < model.count; ++i, ++next) {
        boxes[next] = load_box<T>(model.boxes, i * model.boxes.box_stride);
        scores[next] =
            load_float<double>(model.scores.values, i * model.scores.stride) * model.weight;
        labels[next] = load_label(model.labels, i);
      }
    }
  }
};

// Clusters the boxes of one label. `clusters[rank]` is the cluster that this box started, and has
// no members if it joined one.
template <class T>
void cluster_label(const Pool<T>& pool, const uint32_t* order, const uint32_t* ranks, int64_t count,
                   T threshold, MeanBox<T>* clusters, int threads) {
  Scratch<Box<T>> boxes(count);
  for (int64_t i = 0; i < count; ++i) boxes[i] = pool.boxes[order[ranks[i]]];
  BoundsTree<T> tree(boxes, count, false, count, threads);
  tree.clear();
  Scratch<uint32_t> slot_of(count);
  for (int64_t slot = 0; slot < count; ++slot) slot_of[tree.box_in(slot)] = uint32_t(slot);

  for (int64_t i = 0; i < count; ++i) {
    int64_t founder = i;
    T best = threshold;
    tree.each(boxes[i], best, [&](int64_t slot, T iou) {
      const int64_t other = tree.box_in(slot);
      if (iou > best || (iou == best && founder != i && other < founder))
        best = iou, founder = other;
    });
    clusters[ranks[i]] = {};
    MeanBox<T>& cluster = clusters[ranks[founder]];
    cluster.add(boxes[i], pool.scores[order[ranks[i]]]);
    tree.put(slot_of[founder], cluster.result(boxes[founder]));
  }
}

template <class T>
void fuse(const FuseProblem& problem, int threads) {
  const int64_t count = problem.count;
  const Pool<T> pool(problem);
  Scratch<Item<uint64_t>> items(count);
  for (int64_t i = 0; i < count; ++i) items[i] = {score_key(pool.scores[i]), uint32_t(i)};
  sort(items.data(), count);
  Scratch<uint32_t> order(count);
  for (int64_t rank = 0; rank < count; ++rank) order[rank] = items[rank].index;

  Scratch<MeanBox<T>> clusters(count);
  const T threshold = T(problem.iou_threshold);
  each_label({{pool.labels, Dtype::i64}, 1}, order, count, kFusedBoxNanoseconds, threads,
             [&](const uint32_t* ranks, int64_t size, int own_threads) {
               cluster_label<T>(pool, order, ranks, size, threshold, clusters, own_threads);
             });

  const auto score_of = [&](const MeanBox<T>& cluster) {
    const double votes = double(lesser(cluster.members, problem.model_count));
    const double mean = cluster.weight / double(cluster.members);
    return problem.scores.rounded(mean * votes / problem.total_weight);
  };
  int64_t fused = 0;
  for (int64_t rank = 0; rank < count; ++rank) {
    if (clusters[rank].members == 0) continue;
    items[fused++] = {score_key(score_of(clusters[rank])), uint32_t(rank)};
  }
  sort(items.data(), fused);
  for (int64_t row = 0; row < fused; ++row) {
    const uint32_t rank = items[row].index;
    static_cast<Box<T>*>(problem.boxes)[row] = clusters[rank].result(pool.boxes[order[rank]]);
    problem.scores.set(row, score_of(clusters[rank]));
    problem.labels[row] = pool.labels[order[rank]];
  }
  *problem.fused_count = fused;
}

}  // namespace

void run(const FuseProblem& problem, int threads) {
  problem.wide ? fuse<double>(problem, threads) : fuse<float>(problem, threads);
}

}  // namespace boxops::cpu::BOXOPS_TARGET
