// From the matches of one class to its precision and recall.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "evaluation/claims.h"

namespace boxops::evaluation {

// Takes the detections of one class by falling score.
class Accumulator {
 public:
  // `results` points at the class's own entries.
  Accumulator(const Rules& rules, const Results& results)
      : rules_(rules),
        results_(results),
        levels_(int(rules.thresholds.size())),
        tallies_(rules.ranges() * levels_, {{}, std::vector<int64_t>(rules.caps.size()), 0}) {}

  void see(Ranges ranges) {
    for (int range = 0; range < rules_.ranges(); ++range) seen_[range] += ranges >> range & 1;
  }

  // For the detection just seen, if it found anything.
  void credit(double score, int32_t rank, Ranges ranges, const Claim* claims) {
    const auto cap = std::ranges::upper_bound(rules_.caps, rank) - rules_.caps.begin();
    for (int range = 0; range < rules_.ranges(); ++range) {
      Tally* const tallies = &tallies_[range * levels_];
      const auto [hit, ignored] = claims[range];
      for (Thresholds set = ranges >> range & 1 ? hit | ignored : 0; set; set &= set - 1) {
        ++tallies[std::countr_zero(set)].matched;
      }
      for (Thresholds set = hit; set; set &= set - 1) {
        Tally& tally = tallies[std::countr_zero(set)];
        const double right = double(tally.precisions.size() + 1);
        tally.precisions.push_back(right / (right + double(seen_[range] - tally.matched)));
        ++tally.by_cap[cap];
      }
    }
    if (claims[0].hit >> rules_.counted & 1) {
      *results_.curves++ = score;
      *results_.curves++ = tallies_[rules_.counted].precisions.back();
    }
  }

  template <class Truth>
  void finish(std::span<const Truth> truths) {
    for (int range = 0; range < rules_.ranges(); ++range) {
      const int64_t wanted = std::ranges::count_if(
          truths, [=](const Truth& truth) { return truth.wanted >> range & 1; });
      for (Tally& tally : std::span(tallies_).subspan(range * levels_, levels_)) {
        *results_.average_precision++ = wanted ? average(tally.precisions, double(wanted)) : NAN;
        int64_t found = 0;
        for (const int64_t count : tally.by_cap) {
          found += count;
          *results_.recall++ = wanted ? double(found) / double(wanted) : NAN;
        }
        if (&tally != &tallies_[rules_.counted]) continue;
        std::ranges::copy(std::array{found, seen_[0] - tally.matched, wanted - found},
                          results_.counts);
      }
    }
  }

 private:
  // One area range at one threshold.
  struct Tally {
    std::vector<double> precisions;  // at each true positive
    std::vector<int64_t> by_cap;     // true positives, by the smallest cap that admits them
    int64_t matched;                 // detections within the range that are no false positives
  };

  // Precision only falls between true positives, so they alone give the envelope that replaces it.
  double average(std::vector<double>& precisions, double wanted) const {
    double envelope = 0, sum = 0;
    for (size_t i = precisions.size(); i-- > 0;) {
      sum += precisions[i] = envelope = std::max(envelope, precisions[i]);
    }
    if (rules_.recall_points.empty()) return sum / wanted;
    sum = 0;
    size_t i = 0;
    for (const double point : rules_.recall_points) {
      while (i < precisions.size() && double(i + 1) / wanted < point) ++i;
      if (i < precisions.size()) sum += precisions[i];
    }
    return sum / double(rules_.recall_points.size());
  }

  const Rules& rules_;
  Results results_;
  const int levels_;
  std::vector<Tally> tallies_;         // [ranges, thresholds]
  int64_t seen_[kMaxAreaRanges] = {};  // detections so far
};

}  // namespace boxops::evaluation
