// Classes are independent tasks. Each matches its detections image by image, and then walks them
// once by falling score to accumulate.
#include "evaluation/evaluate.h"

#include <numeric>

#include "core/order.h"
#include "cpu/parallel.h"
#include "cpu/sort.h"
#include "evaluation/accumulator.h"
#include "evaluation/matcher.h"
#include "evaluation/overlap.h"

namespace boxops::evaluation {
namespace {

namespace kernels = cpu::BOXOPS_TARGET;
using cpu::Scratch;
using kernels::Item;

struct Detection {
  uint64_t key;  // of its score
  int32_t index, image;
};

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

// Both sides are in image order.
template <class Overlap>
void evaluate_class(const Problem& problem, const Rules& rules,
                    std::span<const Truth<Overlap>> truths, std::span<const Detection> detections,
                    const Results& results) {
  const int64_t count = std::ssize(detections);
  const auto soon = [=](int64_t i) { return std::min(i + cpu::tuning::kLookAhead, count - 1); };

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

  Matcher<Overlap> matcher(problem, rules, results.matches);
  Scratch<Verdict> verdicts(count);
  auto truth = truths.begin();
  for (int64_t first = 0, last = 0; first < count; first = last) {
    const int32_t image = detections[first].image;
    for (; last < count && detections[last].image == image; ++last) {
      Overlap::prefetch(problem.detections, ranked[soon(last)]);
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

template <class Overlap>
void evaluate_with(const Problem& problem, const Rules& rules, const Results& results,
                   int threads) {
  Scratch<Truth<Overlap>> truths(problem.truths.count);
  const auto truth_starts = arrange(problem.truths, problem.classes, truths.data(), [&](int32_t i) {
    const bool ignored = problem.truth_ignored[i];
    const auto shape = Overlap::shape(problem.truths, i, rules);
    const double area = problem.truth_areas[i] > 0 ? problem.truth_areas[i] : shape.area;
    return Truth<Overlap>{shape, i, problem.truths.images[i], ignored,
                          ignored ? Ranges(0) : ranges_of(area, rules)};
  });
  Scratch<Detection> detections(problem.detections.count);
  const auto starts =
      arrange(problem.detections, problem.classes, detections.data(), [&](int32_t i) {
        return Detection{score_key(problem.scores[i]), i, problem.detections.images[i]};
      });
  std::fill_n(results.matches, problem.detections.count, kFalsePositive);

  threads =
      cpu::threads_for(problem.detections.count * cpu::tuning::kDetectionNanoseconds, threads);
  kernels::parallel_for(problem.classes, threads, [&](int64_t label) {
    const int64_t entry = label * rules.ranges() * std::ssize(rules.thresholds);
    evaluate_class<Overlap>(
        problem, rules, {truths + truth_starts[label], truths + truth_starts[label + 1]},
        {detections + starts[label], detections + starts[label + 1]},
        {results.average_precision + entry, results.recall + entry * rules.caps.size(),
         results.counts + 3 * label, results.matches, results.curves + 2 * truth_starts[label]});
  });
}

}  // namespace

void evaluate(const Problem& problem, const Rules& rules, const Results& results, int threads) {
  if (problem.truths.corners)
    return evaluate_with<RotatedOverlap>(problem, rules, results, threads);
  evaluate_with<UprightOverlap>(problem, rules, results, threads);
}

}  // namespace boxops::evaluation
