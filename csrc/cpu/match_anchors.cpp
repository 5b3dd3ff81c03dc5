// match_anchors, a tile of anchors at a time. Anchors come in the order of a grid, so most truths
// miss a tile's bounds and are skipped. A second pass finds each truth's best anchors, if they are
// wanted.
#include "core/anchors.h"
#include "core/order.h"
#include "cpu/parallel.h"
#include "cpu/reader.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

using Metric = Iou<Upright>;
using tuning::kTileBoxes;

template <class T>
class AnchorTile {
 public:
  using Truth = Metric::Measured<T>;

  void fill(const AnchorProblem& problem, int64_t first) {
    rounds_ = !problem.ious.wide;
    count_ = lesser(kTileBoxes, problem.anchor_count - first);
    vectors_ = divide_up(count_, kLanes<T>);
    tile_.fill(problem.anchors, 0, first, count_);
    bounds_ = tile_.bounds(count_);
  }

  // Writes each anchor's best IoU, and its match. Raises `tops` to each truth's best IoU.
  void find_best(const AnchorProblem& problem, int64_t first, const Truth* truths, T* tops) const {
    V best[kTileBoxes / kLanes<T>];
    Vec<IntegerLike<T>> best_truth[kTileBoxes / kLanes<T>];
    for (int64_t v = 0; v < vectors_; ++v) best[v] = V{}, best_truth[v] = Vec<IntegerLike<T>>{};
    for (int64_t t = 0; t < problem.truth_count; ++t) {
      if (misses(truths[t], bounds_)) continue;
      V top{};
      each_iou(truths[t], [&](int64_t v, V iou) {
        const auto better = improves(iou, best[v]);
        best[v] = better ? iou : best[v];
        best_truth[v] = better ? splat(IntegerLike<T>(t)) : best_truth[v];
        top = improves(iou, top) ? iou : top;
      });
      raise(tops[t], bits(top != top) ? T(__builtin_nan("")) : greatest(top));
    }
    const T low = T(problem.low_threshold), high = T(problem.high_threshold);
    for (int64_t i = 0; i < count_; ++i) {
      const T iou = load<T>(reinterpret_cast<char*>(best) + i * sizeof(T));
      const auto truth = load<IntegerLike<T>>(reinterpret_cast<char*>(best_truth) + i * sizeof(T));
      problem.ious.set(first + i, iou);
      problem.matches[first + i] = anchor_match(truth, iou, low, high);
    }
  }

  // Gives each unmatched anchor that is one of some truth's best its own best truth.
  void match_best_anchors(const AnchorProblem& problem, int64_t first, const Truth* truths,
                          const T* tops, const T* own_tops) const {
    for (int64_t t = 0; t < problem.truth_count; ++t) {
      if (!is_best_anchor(own_tops[t], tops[t]) || misses(truths[t], bounds_)) continue;
      each_iou(truths[t], [&](int64_t v, V iou) {
        for (uint64_t lanes = bits(is_best_anchor(iou, splat(tops[t]))); lanes;
             lanes &= lanes - 1) {
          const int64_t anchor = first + lesser(v * kLanes<T> + lowest_bit(lanes), count_ - 1);
          if (problem.matches[anchor] < 0)
            problem.matches[anchor] = best_truth_of(problem, anchor, truths);
        }
      });
    }
  }

  static void raise(T& top, T iou) { top = improves(iou, top) ? iou : top; }

 private:
  using V = Vec<T>;

  template <class Use>
  BOXOPS_INLINE void each_iou(const Truth& truth, Use use) const {
    const Metric::Measured<V> lanes{splat_record<Box>(truth.box), splat(truth.area)};
    for (int64_t v = 0; v < vectors_; ++v) {
      const V iou = Metric::value(lanes, tile_.vectors[v], Epsilons<V>{});
      const auto narrow = __builtin_convertvector(iou, Vec<float, kLanes<T>>);
      use(v, rounds_ ? __builtin_convertvector(narrow, V) : iou);
    }
  }

  static int64_t best_truth_of(const AnchorProblem& problem, int64_t anchor, const Truth* truths) {
    const Truth box =
        Metric::measure(load_box<T>(problem.anchors, anchor * problem.anchors.box_stride));
    const T best =
        load_float<T>({problem.ious.data, problem.ious.wide ? Dtype::f64 : Dtype::f32}, anchor);
    int64_t t = 0;
    while (problem.ious.rounded(Metric::value(truths[t], box, Epsilons<T>{})) != best) ++t;
    return t;
  }

  Tile<Metric, T> tile_;
  Box<T> bounds_;
  int64_t count_, vectors_;
  bool rounds_;
};

template <class T>
void match(const AnchorProblem& problem, int threads) {
  const int64_t truth_count = problem.truth_count;
  Scratch<Metric::Measured<T>> truths(truth_count);
  for (int64_t t = 0; t < truth_count; ++t) {
    truths[t] = Metric::measure(load_box<T>(problem.truths, t * problem.truths.box_stride));
  }
  const double each_anchor =
      tuning::kAnchorNanoseconds + truth_count * tuning::kAnchorPairNanoseconds;
  threads = threads_for(problem.anchor_count * each_anchor, threads);

  // A task is a run of tiles, with each truth's best IoU in that run. The last row is over all
  // runs.
  const int64_t most_tasks =
      greater<int64_t>(4 * threads, lesser<int64_t>(256, problem.anchor_count / truth_count));
  const int64_t run = divide_up(problem.anchor_count, most_tasks * kTileBoxes) * kTileBoxes;
  const int64_t tasks = divide_up(problem.anchor_count, run);
  Scratch<T> tops((tasks + 1) * truth_count);
  memset(tops, 0, (tasks + 1) * truth_count * sizeof(T));
  T* const all_tops = tops + tasks * truth_count;
  const auto each_tile = [&](int64_t task, auto use) {
    Scratch<AnchorTile<T>> tile(1);
    const int64_t end = lesser((task + 1) * run, problem.anchor_count);
    for (int64_t first = task * run; first < end; first += kTileBoxes) {
      tile[0].fill(problem, first);
      use(tile[0], first);
    }
  };

  parallel_for(tasks, threads, [&](int64_t task) {
    each_tile(task, [&](const AnchorTile<T>& tile, int64_t first) {
      tile.find_best(problem, first, truths, tops + task * truth_count);
    });
  });
  if (!problem.keep_best_anchors) return;
  for (int64_t task = 0; task < tasks; ++task) {
    for (int64_t t = 0; t < truth_count; ++t)
      AnchorTile<T>::raise(all_tops[t], tops[task * truth_count + t]);
  }
  parallel_for(tasks, threads, [&](int64_t task) {
    const T* own_tops = tops + task * truth_count;
    bool wanted = false;
    for (int64_t t = 0; t < truth_count; ++t) {
      wanted |= is_best_anchor(own_tops[t], all_tops[t]) && all_tops[t] < T(problem.high_threshold);
    }
    if (!wanted) return;
    each_tile(task, [&](const AnchorTile<T>& tile, int64_t first) {
      tile.match_best_anchors(problem, first, truths, all_tops, own_tops);
    });
  });
}

}  // namespace

void run(const AnchorProblem& problem, int threads) {
  problem.formula.wide ? match<double>(problem, threads) : match<float>(problem, threads);
}

}  // namespace boxops::cpu::BOXOPS_TARGET
