// Gives each detection of a class its truth. All IoU thresholds are matched at once, as the bits of
// a word, and a detection that matches nothing (most do) costs the same however many there are.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "cpu/bounds_tree.h"
#include "evaluation/claims.h"

namespace boxops::evaluation {

template <class Overlap>
struct Truth {
  typename Overlap::Shape shape;
  int32_t index, image;
  bool ignored;
  Ranges wanted;  // where it counts toward recall
};

// Matches the detections of one class, an image at a time.
template <class Overlap>
class Matcher {
  using Shape = typename Overlap::Shape;
  using Truth = evaluation::Truth<Overlap>;

 public:
  Matcher(const Problem& problem, const Rules& rules, int32_t* matches)
      : problem_(problem), rules_(rules), matches_(matches) {}

  std::vector<Claim> claims;   // [detections that found something, ranges]
  std::vector<int32_t> ranks;  // of those detections, each within its image

  // `detections` are their indices, by falling score.
  void match(std::span<const Truth> truths, std::span<const int32_t> detections,
             Verdict* verdicts) {
    truths_ = truths;
    taken_.assign(truths.size() * rules_.ranges(), 0);
    std::optional<Index> nearby;
    if (std::ssize(truths) > cpu::tuning::kFewTruths) {
      boxes_.resize(truths.size());
      std::ranges::transform(truths, boxes_.begin(), [](const Truth& t) { return t.shape.box; });
      const int64_t searches = std::min<int64_t>(std::ssize(detections), rules_.caps.back());
      nearby.emplace(boxes_.data(), std::ssize(truths), false, searches, 1);
    }
    for (int32_t rank = 0; rank < std::ssize(detections); ++rank) {
      const int32_t index = detections[rank];
      const Shape own = Overlap::shape(problem_.detections, index, rules_);
      const bool counts = rank < rules_.caps.back();
      verdicts[rank] = {-1, counts ? ranges_of(own.area, rules_) : Ranges(0)};
      if (!(verdicts[rank].ranges & 1)) matches_[index] = kIgnored;
      if (!counts || !find_candidates(own, nearby)) continue;
      verdicts[rank].row = int32_t(ranks.size());
      ranks.push_back(rank);
      for (int range = 0; range < rules_.ranges(); ++range) claims.push_back(claim(index, range));
    }
  }

 private:
  using Index = cpu::BOXOPS_TARGET::BoundsTree<double>;

  struct Candidate {
    double iou;
    int32_t truth;
    Thresholds reached;
  };

  // The truths that a detection may take, best first. Of equal ones COCO prefers the last. VOC
  // prefers the first, and looks at no other.
  bool find_candidates(const Shape& own, const std::optional<Index>& nearby) {
    candidates_.clear();
    const double least = 0.99 * rules_.thresholds[0] * own.area;  // with room for rounding
    const auto consider = [&](int32_t i) BOXOPS_LAMBDA {
      const Truth& truth = truths_[i];
      const double shared = Overlap::shared(own, truth.shape, least);
      const bool crowd = truth.ignored && !rules_.voc;
      const double iou = crowd ? shared / own.area : over_union(shared, own.area, truth.shape.area);
      if (!(iou >= rules_.thresholds[0])) return;
      Thresholds reached = 0;
      for (int t = 0; t < std::ssize(rules_.thresholds); ++t) {
        reached |= Thresholds(iou >= rules_.thresholds[t]) << t;
      }
      candidates_.push_back({iou, i, reached});
    };
    if (nearby) {
      nearby->each_touching(Overlap::core_of(own.box, rules_.thresholds[0]),
                            [&](int64_t slot) { consider(nearby->box_in(slot)); });
    } else {
      for (int32_t i = 0; i < std::ssize(truths_); ++i) consider(i);
    }
    std::ranges::sort(candidates_, [voc = rules_.voc](const Candidate& a, const Candidate& b) {
      return a.iou != b.iou ? a.iou > b.iou : voc ? a.truth < b.truth : a.truth > b.truth;
    });
    while (rules_.voc && candidates_.size() > 1) candidates_.pop_back();
    return !candidates_.empty();
  }

  // At each threshold, takes the best free truth: one that counts if there is any, else another.
  Claim claim(int32_t index, int range) {
    Claim found{0, 0};
    for (const bool wanted : {true, false}) {
      for (const Candidate& candidate : candidates_) {
        const Truth& truth = truths_[candidate.truth];
        if (bool(truth.wanted >> range & 1) != wanted) continue;
        Thresholds& taken = taken_[size_t(candidate.truth) * rules_.ranges() + range];
        const Thresholds won = candidate.reached & ~(taken | found.hit | found.ignored);
        (wanted ? found.hit : found.ignored) |= won;
        if (!truth.ignored) taken |= won;
        if (range == 0 && won >> rules_.counted & 1) {
          matches_[index] = wanted ? truth.index : kIgnored;
        }
      }
    }
    return found;
  }

  const Problem& problem_;
  const Rules& rules_;
  int32_t* const matches_;
  std::span<const Truth> truths_;
  std::vector<Thresholds> taken_;  // [truths, ranges]
  std::vector<Box<double>> boxes_;
  std::vector<Candidate> candidates_;
};

}  // namespace boxops::evaluation
