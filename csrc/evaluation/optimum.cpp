// The pairing with the largest total IoU, by shortest augmenting paths over the pairs that overlap.
//
// Each truth has a price, 0 while it is free, and each detection holds a truth that is best for it
// at these prices. A new detection sets off the chain of moves that loses the least: it takes a
// truth, whose holder takes another, until one takes a free truth or goes without. If no chain is
// as good as the chosen one, for any detection, then no other pairing is as good either.
#include <algorithm>
#include <cmath>

#include "evaluation/match.h"

namespace boxops::evaluation {
namespace {

constexpr double kTie = 1e-11;  // far more than sums of IoUs are rounded by

// The last move of a chain.
struct Move {
  double loss = HUGE_VAL;  // of the whole chain
  int32_t detection = -1;
  bool tied = false;  // another chain that ends here loses as much
  Choice choice;

  // Returns whether the other chain is the better. Rounding alone must not make it so, or chains
  // could run in circles.
  bool offer(double other_loss, int32_t other_detection, Choice other_choice) {
    if (other_loss > loss + kTie) return false;
    tied = other_loss >= loss - kTie;
    if (!tied) loss = other_loss, detection = other_detection, choice = other_choice;
    return !tied;
  }
};

class Market {
 public:
  Market(const Options& options, int64_t truths, Choice* choices)
      : options_(options),
        choices_(choices),
        prices_(truths),
        holders_(truths, -1),
        moves_(truths) {}

  // Returns whether the chain was tied.
  bool admit(int32_t detection) {
    end_ = {};
    extend(detection, 0);
    while (!queue_.empty() && queue_.front().loss <= end_.loss + kTie) {
      std::ranges::pop_heap(queue_, std::greater(), &Waiting::loss);
      const auto [loss, truth] = queue_.back();
      queue_.pop_back();
      if (loss > moves_[truth].loss) continue;
      const int32_t holder = holders_[truth];
      extend(holder, loss + (choices_[holder].iou - prices_[truth]));
    }
    queue_.clear();

    bool tied = false;
    for (const Move* move = &end_; move;) {
      tied |= move->tied;
      const int32_t left = choices_[move->detection].box;
      choices_[move->detection] = move->choice;
      if (move->choice.box >= 0) holders_[move->choice.box] = move->detection;
      move = left < 0 ? nullptr : &moves_[left];
    }
    for (const int32_t truth : reached_) {
      prices_[truth] += std::max(end_.loss - moves_[truth].loss, 0.0);
      moves_[truth] = {};
    }
    reached_.clear();
    return tied;
  }

 private:
  struct Waiting {
    double loss;
    int32_t truth;
  };

  // Tries each move of a detection that a chain has left with nothing, at this loss.
  void extend(int32_t detection, double loss) {
    end_.offer(loss, detection, {});
    for (int64_t i = options_.starts[detection]; i < options_.starts[detection + 1]; ++i) {
      const Choice choice{options_.ious[i], options_.truths[i]};
      if (loss - choice.iou > end_.loss + kTie) break;  // whatever the prices
      const double total = loss + (prices_[choice.box] - choice.iou);
      if (total > end_.loss + kTie) continue;
      Move& move = moves_[choice.box];
      if (holders_[choice.box] < 0) {
        end_.offer(total, detection, choice);
      } else if (holders_[choice.box] != detection) {
        if (move.detection < 0) reached_.push_back(choice.box);
        if (!move.offer(total, detection, choice)) continue;
        queue_.push_back({total, choice.box});
        std::ranges::push_heap(queue_, std::greater(), &Waiting::loss);
      }
    }
  }

  const Options& options_;
  Choice* const choices_;
  std::vector<double> prices_;
  std::vector<int32_t> holders_;

  // The search for one chain.
  std::vector<Move> moves_;  // by the truth that they take
  Move end_;
  std::vector<int32_t> reached_;
  std::vector<Waiting> queue_;
};

}  // namespace

Optimum choose_optimally(const Options& options, int64_t truths) {
  Optimum optimum{std::vector<Choice>(options.starts.size() - 1), {}};
  Market market(options, truths, optimum.choices.data());
  std::vector<bool> in_tied_group(truths);  // known so far; ties also make the longest searches
  for (int32_t detection = 0; detection < std::ssize(optimum.choices); ++detection) {
    const std::span own(options.truths.begin() + options.starts[detection],
                        options.truths.begin() + options.starts[detection + 1]);
    if (optimum.tied.empty() ||
        std::ranges::none_of(own, [&](int32_t truth) { return bool(in_tied_group[truth]); })) {
      if (!market.admit(detection)) continue;
      optimum.tied.push_back(detection);
    }
    for (const int32_t truth : own) in_tied_group[truth] = true;
  }
  return optimum;
}

}  // namespace boxops::evaluation
