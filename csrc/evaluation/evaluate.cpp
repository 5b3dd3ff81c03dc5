// Classes are independent tasks. Each walks its detections once, by falling score over all images:
// that is also each image's own order, so one pass both matches and accumulates. All IoU thresholds
// are matched at once, as the bits of a word, and a detection that matches nothing (most do) costs
// the same however many thresholds there are.
#include "evaluation/evaluate.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/iou.h"
#include "core/order.h"
#include "cpu/parallel.h"
#include "cpu/sort.h"

namespace boxops::evaluation {
namespace {

namespace kernels = cpu::BOXOPS_TARGET;
using cpu::Scratch;
using kernels::Item;
using Thresholds = uint64_t;  // a set of them
using Ranges = uint8_t;       // a set of area ranges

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
  double score;
  int32_t index, image;
  int32_t cell;
  Ranges ranges;
};

// One class in one image.
struct Cell {
  int32_t first_truth, last_truth;
  int32_t seen;  // detections so far
};

struct Candidate {
  double iou;
  int32_t truth;
  Thresholds reached;
};

// The state of one class at one area range and one threshold.
struct Tally {
  struct Hit {
    double precision;
    int32_t index;  // of the detection
    int32_t rank;   // within its cell
  };
  std::vector<Hit> hits;
  int64_t matched = 0;  // detections within the range that are no false positives
};

// VOC's sizes count pixels, so both ends are inside.
Shape shape_of(const double* xywh, bool voc) {
  const double width = xywh[2] + voc, height = xywh[3] + voc;
  const Box<double> box{xywh[0], xywh[1], xywh[0] + width, xywh[1] + height};
  return {box, divisor_area(box, width * height)};
}

Ranges ranges_of(double area, const Rules& rules) {
  Ranges ranges = 0;
  for (size_t i = 0; i < rules.area_ranges.size() / 2; ++i) {
    ranges |= ((area >= rules.area_ranges[2 * i]) & (area <= rules.area_ranges[2 * i + 1])) << i;
  }
  return ranges;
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

class ClassEvaluation {
 public:
  ClassEvaluation(const Problem& problem, const Rules& rules, std::span<const Truth> truths)
      : problem_(problem),
        rules_(rules),
        truths_(truths),
        ranges_(int(rules.area_ranges.size() / 2)),
        thresholds_(int(rules.thresholds.size())),
        taken_(truths.size() * ranges_),
        tallies_(ranges_ * thresholds_) {}

  void match(std::span<Detection> detections, int32_t* matches) {
    const int64_t count = int64_t(detections.size());
    std::vector<Cell> cells = assign_cells(detections);
    Scratch<Item<uint64_t>> order(count);
    for (int64_t i = 0; i < count; ++i) order[i] = {score_key(detections[i].score), uint32_t(i)};
    kernels::sort(order.data(), count);

    for (int64_t i = 0; i < count; ++i) {
      const Detection& detection = detections[order[i].index];
      Cell& cell = cells[detection.cell];
      const int32_t rank = cell.seen++;
      const bool capped = rank >= rules_.caps.back();
      if (capped || !(detection.ranges & 1)) matches[detection.index] = kIgnored;
      if (capped) continue;
      for (int range = 0; range < ranges_; ++range) seen_[range] += detection.ranges >> range & 1;
      if (!find_candidates(detection, cell)) continue;
      for (int range = 0; range < ranges_; ++range) claim(detection, rank, range, matches);
    }
  }

  void summarize(int64_t label, double* curve, const Results& results) {
    for (int range = 0; range < ranges_; ++range) {
      const int64_t wanted = std::ranges::count_if(
          truths_, [=](const Truth& truth) { return truth.wanted >> range & 1; });
      for (int threshold = 0; threshold < thresholds_; ++threshold) {
        Tally& tally = tallies_[range * thresholds_ + threshold];
        if (range == 0 && threshold == rules_.counted) {
          report(tally, wanted, results.counts + 3 * label, curve);
        }
        const int64_t entry = (label * ranges_ + range) * thresholds_ + threshold;
        results.average_precision[entry] = wanted ? average_precision(tally.hits, wanted) : NAN;
        double* recall = results.recall + entry * rules_.caps.size();
        for (const int64_t cap : rules_.caps) {
          const int64_t found =
              std::ranges::count_if(tally.hits, [=](const auto& hit) { return hit.rank < cap; });
          *recall++ = wanted ? double(found) / double(wanted) : NAN;
        }
      }
    }
  }

 private:
  // Both sides are in image order, so one merge pairs them.
  std::vector<Cell> assign_cells(std::span<Detection> detections) const {
    std::vector<Cell> cells;
    const int32_t count = int32_t(truths_.size());
    int32_t image = -1, last = 0;
    for (Detection& detection : detections) {
      if (detection.image != image) {
        image = detection.image;
        while (last < count && truths_[last].image < image) ++last;
        const int32_t first = last;
        while (last < count && truths_[last].image == image) ++last;
        cells.push_back({first, last, 0});
      }
      detection.cell = int32_t(cells.size() - 1);
    }
    return cells;
  }

  // The truths that the detection may take, best first. Of equal ones COCO prefers the last. VOC
  // prefers the first, and looks at no other.
  bool find_candidates(const Detection& detection, const Cell& cell) {
    if (cell.first_truth == cell.last_truth) return false;
    candidates_.clear();
    const Shape own = shape_of(problem_.detections.xywh + 4 * int64_t(detection.index), rules_.voc);
    for (int32_t i = cell.first_truth; i < cell.last_truth; ++i) {
      const Truth& truth = truths_[i];
      const double shared = intersection(own.box, truth.shape.box);
      if (shared == 0) continue;
      const bool crowd = truth.ignored && !rules_.voc;
      const double iou = crowd ? shared / own.area : over_union(shared, own.area, truth.shape.area);
      Thresholds reached = 0;
      for (int t = 0; t < thresholds_; ++t) reached |= Thresholds(iou >= rules_.thresholds[t]) << t;
      if (reached) candidates_.push_back({iou, i, reached});
    }
    std::ranges::sort(candidates_, [voc = rules_.voc](const Candidate& a, const Candidate& b) {
      return a.iou != b.iou ? a.iou > b.iou : voc ? a.truth < b.truth : a.truth > b.truth;
    });
    while (rules_.voc && candidates_.size() > 1) candidates_.pop_back();
    return !candidates_.empty();
  }

  // At each threshold, takes the best free truth: one that counts if there is any, else another.
  void claim(const Detection& detection, int32_t rank, int range, int32_t* matches) {
    const bool within = detection.ranges >> range & 1;
    Thresholds open = ~Thresholds(0);
    for (const bool wanted : {true, false}) {
      for (const Candidate& candidate : candidates_) {
        const Truth& truth = truths_[candidate.truth];
        if (bool(truth.wanted >> range & 1) != wanted) continue;
        Thresholds& taken = taken_[size_t(candidate.truth) * ranges_ + range];
        Thresholds won = open & candidate.reached & ~taken;
        open &= ~won;
        if (!truth.ignored) taken |= won;
        if (range == 0 && won >> rules_.counted & 1) {
          matches[detection.index] = wanted ? truth.index : kIgnored;
        }
        for (; won && (wanted || within); won &= won - 1) {
          Tally& tally = tallies_[range * thresholds_ + std::countr_zero(won)];
          tally.matched += within;
          if (!wanted) continue;
          const double right = double(tally.hits.size() + 1);
          const double wrong = double(seen_[range] - tally.matched);
          tally.hits.push_back({right / (right + wrong), detection.index, rank});
        }
      }
    }
  }

  void report(const Tally& tally, int64_t wanted, int64_t* counts, double* curve) const {
    counts[0] = int64_t(tally.hits.size());
    counts[1] = seen_[0] - tally.matched;
    counts[2] = wanted - counts[0];
    for (const Tally::Hit& hit : tally.hits) {
      *curve++ = problem_.scores[hit.index];
      *curve++ = hit.precision;
    }
  }

  // Precision only falls between hits, so the hits alone give its envelope, which replaces it.
  double average_precision(std::vector<Tally::Hit>& hits, int64_t wanted) const {
    double envelope = 0, sum = 0;
    for (size_t i = hits.size(); i-- > 0;) {
      hits[i].precision = envelope = std::max(envelope, hits[i].precision);
      sum += envelope;
    }
    if (rules_.recall_points.empty()) return sum / double(wanted);
    sum = 0;
    size_t i = 0;
    for (const double point : rules_.recall_points) {
      while (i < hits.size() && double(i + 1) / double(wanted) < point) ++i;
      if (i < hits.size()) sum += hits[i].precision;
    }
    return sum / double(rules_.recall_points.size());
  }

  const Problem& problem_;
  const Rules& rules_;
  const std::span<const Truth> truths_;
  const int ranges_, thresholds_;
  std::vector<Thresholds> taken_;      // [truths, ranges]
  std::vector<Tally> tallies_;         // [ranges, thresholds]
  int64_t seen_[kMaxAreaRanges] = {};  // detections so far
  std::vector<Candidate> candidates_;
};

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
        const double* xywh = problem.detections.xywh + 4 * int64_t(i);
        return Detection{problem.scores[i], i, problem.detections.images[i], 0,
                         ranges_of(xywh[2] * xywh[3], rules)};
      });
  std::fill_n(results.matches, problem.detections.count, kFalsePositive);

  constexpr int64_t kParallelDetections = 4096;
  if (problem.detections.count < kParallelDetections) threads = 1;
  kernels::parallel_for(problem.classes, threads, [&](int64_t label) {
    const int64_t first = truth_starts[label];
    ClassEvaluation evaluation(problem, rules, {truths + first, truths + truth_starts[label + 1]});
    evaluation.match({detections + starts[label], detections + starts[label + 1]}, results.matches);
    evaluation.summarize(label, results.curves + 2 * first, results);
  });
}

}  // namespace boxops::evaluation
