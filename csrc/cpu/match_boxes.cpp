// match_boxes. One side goes into a tree of bounds, and each box of the other chooses from it.
#include "core/order.h"
#include "cpu/matrix_solver.h"
#include "cpu/optimal_pairs.h"
#include "cpu/overlap_finder.h"
#include "cpu/sort.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

// The optimal pairs of a pile of boxes are found sooner in its matrix. That takes both sides to
// have `kPileBoxes`, and one in `kPileShare` of the pairs of some sample choosers to overlap.
constexpr int64_t kPileBoxes = 32, kPileShare = 8, kPileSamples = 16, kLargestMatrix = 1 << 26;

template <class Finder>
class Matcher {
  using T = typename Finder::Number;
  using Shape = typename Finder::Shape;

 public:
  Matcher(const MatchProblem& problem, int threads)
      : problem_(problem),
        sides_(problem),
        count_(sides_.chooser_count),
        least_(T(problem.iou_threshold)),
        finder_(sides_, threads),
        partners_(count_),
        ious_(count_) {}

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
  static constexpr int kCoordinates = sizeof(Shape) / sizeof(T);

  // Makes box `i` choose its best partner; of equal ones, the first.
  void choose(int64_t i) {
    const auto& tree = finder_.tree;
    int64_t best = kUnpaired;
    T top = least_;
    finder_.each(i, top, [&](int64_t slot, T iou) {
      if (best < 0 || iou > top || (iou == top && tree.box_in(slot) < tree.box_in(best))) {
        best = slot, top = iou;
      }
    });
    partners_[i] = int32_t(best), ious_[i] = top;
  }

  uint64_t key_of_score(int64_t i) const {
    const Column scores = problem_.scores;
    if (!scores.values.data) return 0;
    return score_key(with_numbers<double>(
        scores.values, [=](const auto* values) { return double(values[i * scores.stride]); }));
  }

  T coordinate(int64_t box, int which) const {
    return load_at<T>(&finder_.choosers[box], which * sizeof(T));
  }

  void choose_by_score() {
    Scratch<Item<uint64_t>> order(count_);
    for (int64_t i = 0; i < count_; ++i) {
      order[i] = {key_of_score(i), uint32_t(i)};
      partners_[i] = kUnpaired;
    }
    sort(order.data(), count_);
    for (int64_t rank = 0, left = sides_.offered_count; rank < count_ && left > 0; ++rank) {
      const uint32_t box = order[rank].index;
      choose(box);
      if (partners_[box] != kUnpaired) finder_.tree.remove(partners_[box]), --left;
    }
  }

  // By falling best IoU, in a few steps for each halving, and then by the place of that partner:
  // one search after another then stays in the same memory.
  uint64_t key_of_choice(int64_t box) const {
    return uint64_t(score_key(float(ious_[box])) >> 21) << 32 | uint32_t(partners_[box]);
  }

  // Sorts by choice, then by each coordinate, then by falling score. So identical boxes end up side
  // by side.
  void sort_for_solver(Item<uint64_t>* items, int64_t count, int level = 0) const {
    for (int64_t i = 0; i < count; ++i) {
      const uint32_t box = items[i].index;
      items[i].key = level == 0             ? key_of_choice(box)
                     : level > kCoordinates ? key_of_score(box)
                                            : score_key(double(coordinate(box, level - 1)));
    }
    sort(items, count);
    for (int64_t begin = 0, end; level <= kCoordinates && begin < count; begin = end) {
      for (end = begin + 1; end < count && items[end].key == items[begin].key;) ++end;
      if (end - begin > 1) sort_for_solver(items + begin, end - begin, level + 1);
    }
  }

  bool are_identical(int64_t a, int64_t b) const {
    for (int c = 0; c < kCoordinates; ++c) {
      if (coordinate(a, c) != coordinate(b, c)) return false;
    }
    return true;
  }

  // Starts from each box's best partner, and replaces those choices.
  void choose_optimally() {
    Scratch<Item<uint64_t>> order(count_);  // the boxes that overlap anything
    int64_t count = 0;
    for (int64_t i = 0; i < count_; ++i) {
      order[count].index = uint32_t(i);
      count += partners_[i] != kUnpaired;
    }
    // Good pairs first: a box that overlaps many others a little then finds them taken, once.
    sort_for_solver(order, count);
    if (is_pile(order, count)) {
      solve_in_matrix(order, count);
    } else {
      OptimalPairs<Finder> solver(finder_, sides_.offered_count, least_, partners_, ious_);
      for (int64_t i = 0; i < count; ++i) solver.add(order[i].index);
    }
    for (int64_t begin = 0, end; begin < count; begin = end) {
      for (end = begin + 1; end < count && are_identical(order[begin].index, order[end].index);) {
        ++end;
      }
      if (end - begin > 1) deal_best_first(order + begin, end - begin);
    }
  }

  bool is_pile(const Item<uint64_t>* boxes, int64_t count) const {
    const int64_t offered = sides_.offered_count;
    if (lesser(count, offered) < kPileBoxes || count * offered > kLargestMatrix) return false;
    int64_t overlaps = 0;
    for (int64_t sample = 0; sample < kPileSamples; ++sample) {
      const uint32_t box = boxes[sample * count / kPileSamples].index;
      finder_.each(box, least_, [&](int64_t, T) { ++overlaps; });
    }
    return overlaps * kPileShare >= kPileSamples * offered;
  }

  void solve_in_matrix(const Item<uint64_t>* boxes, int64_t count) {
    const int64_t offered = sides_.offered_count;
    const bool turned = count > offered;
    const CostMatrix<T> costs(lesser(count, offered), greater(count, offered));
    const auto cost = [&](int64_t i, int64_t other) -> T& {
      return turned ? costs[other][i] : costs[i][other];
    };
    memset(costs[0], 0, costs.rows * costs.stride * sizeof(T));
    for (int64_t i = 0; i < count; ++i) {
      finder_.each(boxes[i].index, least_, [&](int64_t slot, T iou) { cost(i, slot) = -iou; });
    }
    Scratch<int32_t> partners(count), holders(offered);
    solve(costs, T(1), 0, turned ? holders : partners, turned ? partners : holders);
    for (int64_t i = 0; i < count; ++i) {
      partners_[boxes[i].index] = partners[i];
      if (partners[i] != kUnpaired) ious_[boxes[i].index] = -cost(i, partners[i]);
    }
  }

  // Identical boxes can swap partners freely. The first gets the best.
  void deal_best_first(const Item<uint64_t>* boxes, int64_t count) {
    Scratch<Item<uint64_t>> held(count);  // the IoU's key, and the partner
    for (int64_t i = 0; i < count; ++i) {
      const int32_t partner = partners_[boxes[i].index];
      const double iou = partner == kUnpaired ? 0 : ious_[boxes[i].index];
      held[i] = {score_key(iou), uint32_t(partner)};
    }
    sort(held.data(), count);
    for (int64_t i = 0; i < count; ++i) {
      partners_[boxes[i].index] = int32_t(held[i].index);
      ious_[boxes[i].index] = T(key_score<double>(held[i].key));
    }
  }

  void write_pairs() const {
    const bool mirrored = sides_.mirrored;
    const auto& tree = finder_.tree;
    Scratch<Item<uint32_t>> found(count_);  // the partner, and the box that chose it
    int64_t size = 0;
    for (uint32_t i = 0; i < count_; ++i) {
      const bool paired = partners_[i] != kUnpaired;
      found[size] = {uint32_t(tree.box_in(paired ? partners_[i] : 0)), i};
      size += paired;
    }
    if (mirrored) sort(found.data(), size);
    for (int64_t k = 0; k < size; ++k) {
      const auto [partner, i] = found[k];
      problem_.pairs[2 * k] = mirrored ? partner : i;
      problem_.pairs[2 * k + 1] = mirrored ? i : partner;
      problem_.ious.set(k, ious_[i]);
    }
    *problem_.pair_count = size;
  }

  const MatchProblem& problem_;
  const MatchSides sides_;
  const int64_t count_;  // of the choosers
  const T least_;
  Finder finder_;
  // The slot in the tree of each chooser's partner, or -1; and their IoU, if it has one.
  Scratch<int32_t> partners_;
  Scratch<T> ious_;
};

}  // namespace

void run(const MatchProblem& problem, int threads) {
  if (problem.rotated) return Matcher<RotatedFinder>(problem, threads).run(threads);
  if (problem.wide) return Matcher<UprightFinder<double>>(problem, threads).run(threads);
  Matcher<UprightFinder<float>>(problem, threads).run(threads);
}

}  // namespace boxops::cpu::BOXOPS_TARGET
