// match_boxes. One side goes into a tree of bounds, and each box of the other chooses from it.
#include "core/matching.h"
#include "core/order.h"
#include "cpu/bounds_tree.h"
#include "cpu/optimal_pairs.h"
#include "cpu/sort.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

template <class T>
class Matcher {
 public:
  // Under `best_detection` the truths are the ones that choose.
  Matcher(const MatchProblem& problem, int threads)
      : problem_(problem),
        mirrored_(problem.method == MatchMethod::best_detection),
        count_(mirrored_ ? problem.truth_count : problem.detection_count),
        offered_count_(mirrored_ ? problem.detection_count : problem.truth_count),
        least_(T(problem.iou_threshold)),
        choosers_(mirrored_ ? problem.truths : problem.detections, count_),
        offered_(mirrored_ ? problem.detections : problem.truths, offered_count_),
        tree_(offered_, offered_count_, !problem.ious.wide, count_, threads),
        choices_(count_) {}

  void run(int threads) {
    if (problem_.method == MatchMethod::greedy) {
      choose_by_score();
    } else {
      threads = threads_for(count_ * tuning::kSearchNanoseconds, threads);
      parallel_ranges(count_, tuning::kSearchesPerTask, threads, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) choose(i);
      });
    }
    if (problem_.method == MatchMethod::optimal) choose_optimally();
    write_pairs();
  }

 private:
  // Makes box `i` choose its best partner; of equal ones, the first. Returns its slot, or -1.
  int64_t choose(int64_t i) {
    int64_t best = -1;
    T top = least_;
    tree_.each(choosers_[i], top, [&](int64_t slot, T iou) {
      if (best < 0 || iou > top || (iou == top && tree_.box_in(slot) < tree_.box_in(best))) {
        best = slot, top = iou;
      }
    });
    choices_[i] = best < 0 ? Choice{0, -1} : Choice{top, tree_.box_in(best)};
    return best;
  }

  uint64_t key_of_score(int64_t i) const {
    const Column scores = problem_.scores;
    if (!scores.values.data) return 0;
    return score_key(with_numbers<double>(
        scores.values, [=](const auto* values) { return double(values[i * scores.stride]); }));
  }

  void choose_by_score() {
    Scratch<Item<uint64_t>> order(count_);
    for (int64_t i = 0; i < count_; ++i) {
      order[i] = {key_of_score(i), uint32_t(i)};
      choices_[i] = {0, -1};
    }
    sort(order.data(), count_);
    for (int64_t rank = 0, left = offered_count_; rank < count_ && left > 0; ++rank) {
      const int64_t slot = choose(order[rank].index);
      if (slot >= 0) tree_.remove(slot), --left;
    }
  }

  // Sorts by falling best IoU, then by each coordinate, then by falling score. So identical boxes
  // end up side by side.
  void sort_for_solver(Item<uint64_t>* items, int64_t count, int level = 0) const {
    constexpr int kLastLevel = 5;
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t box = items[i].index;
      items[i].key = level == kLastLevel ? key_of_score(box)
                     : level == 0
                         ? score_key(choices_[box].iou)
                         : score_key(double(load_at<T>(&choosers_[box], (level - 1) * sizeof(T))));
    }
    sort(items, count);
    for (int64_t begin = 0, end; level < kLastLevel && begin < count; begin = end) {
      for (end = begin + 1; end < count && items[end].key == items[begin].key;) ++end;
      if (end - begin > 1) sort_for_solver(items + begin, end - begin, level + 1);
    }
  }

  // Starts from each box's best partner, and replaces those choices.
  void choose_optimally() {
    Scratch<Item<uint64_t>> order(count_);
    int64_t count = 0;
    for (int64_t i = 0; i < count_; ++i) {
      order[count].index = uint32_t(i);
      count += choices_[i].box >= 0;
    }
    // Good pairs first: a box that overlaps many others a little then finds them taken, once.
    sort_for_solver(order, count);
    OptimalPairs<T> solver(tree_, choosers_, choices_, offered_count_, least_);
    for (int64_t i = 0; i < count; ++i) solver.add(order[i].index);

    for (int64_t begin = 0, end; begin < count; begin = end) {
      const Box<T> box = choosers_[order[begin].index];
      const auto is_same = [&](const Box<T>& other) {
        return box.x1 == other.x1 && box.y1 == other.y1 && box.x2 == other.x2 && box.y2 == other.y2;
      };
      for (end = begin + 1; end < count && is_same(choosers_[order[end].index]);) ++end;
      if (end - begin > 1) deal_best_first(order + begin, end - begin);
    }
  }

  // Identical boxes can swap partners freely. The first gets the best.
  void deal_best_first(const Item<uint64_t>* boxes, int64_t count) {
    Scratch<Choice> held(count);
    Scratch<Item<uint64_t>> order(count);
    for (int64_t i = 0; i < count; ++i) {
      held[i] = choices_[boxes[i].index];
      order[i] = {score_key(held[i].iou), uint32_t(i)};
    }
    sort(order.data(), count);
    for (int64_t i = 0; i < count; ++i) choices_[boxes[i].index] = held[order[i].index];
  }

  void write_pairs() const {
    Scratch<Item<uint32_t>> found(count_);  // the detection, and the box that chose
    int64_t size = 0;
    for (uint32_t i = 0; i < count_; ++i) {
      found[size] = {mirrored_ ? uint32_t(choices_[i].box) : i, i};
      size += choices_[i].box >= 0;
    }
    if (mirrored_) sort(found.data(), size);
    for (int64_t k = 0; k < size; ++k) {
      const auto [detection, i] = found[k];
      problem_.pairs[2 * k] = detection;
      problem_.pairs[2 * k + 1] = mirrored_ ? int64_t(i) : choices_[i].box;
      problem_.ious.set(k, choices_[i].iou);
    }
    *problem_.pair_count = size;
  }

  const MatchProblem& problem_;
  const bool mirrored_;
  const int64_t count_, offered_count_;
  const T least_;
  const PackedBoxes<T> choosers_, offered_;
  BoundsTree<T> tree_;
  Scratch<Choice> choices_;
};

}  // namespace

void run(const MatchProblem& problem, int threads) {
  if (problem.wide) return Matcher<double>(problem, threads).run(threads);
  Matcher<float>(problem, threads).run(threads);
}

}  // namespace boxops::cpu::BOXOPS_TARGET
