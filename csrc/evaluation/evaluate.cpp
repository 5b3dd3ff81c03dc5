// Classes are independent tasks. Each matches its detections image by image, and then walks them
// once by falling score to accumulate. All IoU thresholds are matched at once, as the bits of a
// word, and a detection that matches nothing (most do) costs the same however many thresholds there
// are.
#include "evaluation/evaluate.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "core/iou.h"
#include "core/order.h"
#include "cpu/parallel.h"
#include "cpu/sort.h"
#include "evaluation/overlaps.h"

namespace boxops::evaluation {
namespace {

namespace kernels = cpu::BOXOPS_TARGET;
using cpu::Scratch;
using kernels::Item;
using Thresholds = uint64_t;  // a set of them
using Ranges = uint8_t;       // a set of area ranges

constexpr int64_t kParallelDetections = 4096;
constexpr int64_t kFewTruths = 24;  // of an image and class, which need no index
constexpr int64_t kLookAhead = 16;  // items, to prefetch

struct Shape {
  Box<double> box;
  double area;
};

struct Truth {
  Shape shape;
  int32_t index, image;
  bool ignored;
  Ranges wanted;  // where it counts toward recall
};

struct Detection {
  uint64_t key;  // of its score
  int32_t index, image;
};

struct Candidate {
  double iou;
  int32_t truth;
  Thresholds reached;
};

// What a detection found, for one area range.
struct Claim {
  Thresholds hit, ignored;  // a truth that counts, and one that does not
};

// All that accumulation needs of a detection.
struct Verdict {
  int32_t row;    // of its class's claims, or -1 if it found nothing
  Ranges ranges;  // where it is a false positive if it found nothing
};

// VOC's sizes count pixels, so both ends are inside. A box with no positive area intersects
// nothing, and its IoU of 0 or NaN reaches no threshold.
Shape shape_of(const double* xywh, bool voc) {
  const double width = xywh[2] + voc, height = xywh[3] + voc;
  const Box<double> box{xywh[0], xywh[1], xywh[0] + width, xywh[1] + height};
  return {box, width * height};
}

Ranges ranges_of(double area, const Rules& rules) {
  Ranges ranges = 0;
  for (int i = 0; i < rules.ranges(); ++i) {
    ranges |= (int(area >= rules.area_ranges[2 * i]) & (area <= rules.area_ranges[2 * i + 1])) << i;
  }
  return ranges;
}

// What a truth must touch to reach the threshold: it has to cover that share of the box's width,
// and of its height. The whole box stands in where its size is so small that rounding could matter.
Box<double> core_of(const Box<double>& box, double threshold) {
  const double dx = 0.99 * threshold * (box.x2 - box.x1), dy = 0.99 * threshold * (box.y2 - box.y1);
  if (!(std::min(dx, dy) > 1e-9 * (1 + std::abs(box.x1) + std::abs(box.y1)))) return box;
  return {box.x1 + dx, box.y1 + dy, box.x2 - dx, box.y2 - dy};
}

// Fills `sorted` with `make(index)` by label, then image, then index. Returns each label's start.
template <class Record, class Make>
std::vector<int64_t> arrange(const Boxes& boxes, int64_t classes, Record* sorted, Make make) {
  std::vector<int64_t> starts(classes + 1);
  for (int64_t i = 0; i < boxes.count; ++i) ++starts[boxes.labels[i] + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  // An image's boxes usually lie together, so it is their runs that are sorted.
  std::vector<Item<uint32_t>> runs;
  for (int64_t i = 0; i < boxes.count; ++i) {
    if (i > 0 && boxes.images[i] == boxes.images[i - 1]) continue;
    runs.push_back({uint32_t(boxes.images[i]), uint32_t(i)});
  }
  kernels::sort(runs.data(), int64_t(runs.size()));

  std::vector<int64_t> next = starts;
  for (const auto [image, first] : runs) {
    for (int64_t i = first; i < boxes.count && uint32_t(boxes.images[i]) == image; ++i) {
      sorted[next[boxes.labels[i]]++] = make(int32_t(i));
    }
  }
  return starts;
}

// Matches the detections of one class, an image at a time.
class Matcher {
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
    if (std::ssize(truths) > kFewTruths) {
      boxes_.resize(truths.size());
      std::ranges::transform(truths, boxes_.begin(), [](const Truth& t) { return t.shape.box; });
      const int64_t searches = std::min(std::ssize(detections), rules_.caps.back());
      nearby.emplace(boxes_.data(), std::ssize(truths), false, searches, 1);
    }
    for (int32_t rank = 0; rank < std::ssize(detections); ++rank) {
      const int32_t index = detections[rank];
      const Shape own = shape_of(problem_.detections.xywh + 4 * int64_t(index), rules_.voc);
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
  using Index = kernels::Overlaps<double>;

  // The truths that a detection may take, best first. Of equal ones COCO prefers the last. VOC
  // prefers the first, and looks at no other.
  bool find_candidates(const Shape& own, const std::optional<Index>& nearby) {
    candidates_.clear();
    const auto consider = [&](int32_t i) BOXOPS_LAMBDA {
      const Truth& truth = truths_[i];
      const double shared = intersection(own.box, truth.shape.box);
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
      nearby->each_touching(core_of(own.box, rules_.thresholds[0]),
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

// Both sides are in image order.
void evaluate_class(const Problem& problem, const Rules& rules, std::span<const Truth> truths,
                    std::span<const Detection> detections, const Results& results) {
  const int64_t count = std::ssize(detections);
  const auto soon = [=](int64_t i) { return std::min(i + kLookAhead, count - 1); };

  Scratch<Item<uint64_t>> order(count);
  for (int64_t i = 0; i < count; ++i) order[i] = {detections[i].key, uint32_t(i)};
  kernels::sort(order.data(), count);

  // Dealt out to their images in that order, the detections need no second sort. From here on,
  // `order` points at their places in `ranked`.
  Scratch<int32_t> ranked(count);
  {
    struct Member {
      int32_t index, group;
    };
    Scratch<Member> members(count);
    Scratch<uint32_t> next(count);
    for (int32_t i = 0, group = -1; i < count; ++i) {
      if (i == 0 || detections[i].image != detections[i - 1].image) next[++group] = i;
      members[i] = {detections[i].index, group};
    }
    for (int64_t i = 0; i < count; ++i) {
      __builtin_prefetch(members + order[soon(i)].index);
      const auto [index, group] = members[order[i].index];
      ranked[order[i].index = next[group]++] = index;
    }
  }

  Matcher matcher(problem, rules, results.matches);
  Scratch<Verdict> verdicts(count);
  auto truth = truths.begin();
  for (int64_t first = 0, last = 0; first < count; first = last) {
    const int32_t image = detections[first].image;
    for (; last < count && detections[last].image == image; ++last) {
      __builtin_prefetch(problem.detections.xywh + 4 * int64_t(ranked[soon(last)]));
    }
    while (truth != truths.end() && truth->image < image) ++truth;
    const auto first_truth = truth;
    while (truth != truths.end() && truth->image == image) ++truth;
    matcher.match({first_truth, truth}, {ranked + first, ranked + last}, verdicts + first);
  }

  Accumulator accumulator(rules, results);
  for (int64_t i = 0; i < count; ++i) {
    __builtin_prefetch(verdicts + order[soon(i)].index);
    const auto [row, ranges] = verdicts[order[i].index];
    accumulator.see(ranges);
    if (row < 0) continue;
    accumulator.credit(key_score<double>(order[i].key), matcher.ranks[row], ranges,
                       &matcher.claims[size_t(row) * rules.ranges()]);
  }
  accumulator.finish(truths);
}

}  // namespace

void evaluate(const Problem& problem, const Rules& rules, const Results& results, int threads) {
  Scratch<Truth> truths(problem.truths.count);
  const auto truth_starts = arrange(problem.truths, problem.classes, truths.data(), [&](int32_t i) {
    const bool ignored = problem.truth_ignored[i];
    return Truth{shape_of(problem.truths.xywh + 4 * int64_t(i), rules.voc), i,
                 problem.truths.images[i], ignored,
                 ignored ? Ranges(0) : ranges_of(problem.truth_areas[i], rules)};
  });
  Scratch<Detection> detections(problem.detections.count);
  const auto starts =
      arrange(problem.detections, problem.classes, detections.data(), [&](int32_t i) {
        return Detection{score_key(problem.scores[i]), i, problem.detections.images[i]};
      });
  std::fill_n(results.matches, problem.detections.count, kFalsePositive);

  if (problem.detections.count < kParallelDetections) threads = 1;
  kernels::parallel_for(problem.classes, threads, [&](int64_t label) {
    const int64_t entry = label * rules.ranges() * std::ssize(rules.thresholds);
    evaluate_class(
        problem, rules, {truths + truth_starts[label], truths + truth_starts[label + 1]},
        {detections + starts[label], detections + starts[label + 1]},
        {results.average_precision + entry, results.recall + entry * rules.caps.size(),
         results.counts + 3 * label, results.matches, results.curves + 2 * truth_starts[label]});
  });
}

}  // namespace boxops::evaluation
