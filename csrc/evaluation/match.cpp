#include "evaluation/match.h"

#include "core/order.h"
#include "cpu/sort.h"
#include "evaluation/overlaps.h"

namespace boxops::evaluation {
namespace {

namespace kernels = cpu::BOXOPS_TARGET;
using kernels::Overlaps;

constexpr int64_t kSearchesPerTask = 256;

template <class T>
Overlaps<T> index_truths(const Sides<T>& sides, int threads) {
  return {sides.truths.data(), std::ssize(sides.truths), sides.narrow, std::ssize(sides.detections),
          threads};
}

// Returns the slot of the choice, or -1.
template <class T>
int64_t choose(const Overlaps<T>& truths, const Box<T>& box, T least, Choice& choice) {
  int64_t best = -1;
  truths.each(box, least, [&](int64_t slot, T iou) {
    if (best < 0 || iou > least || (iou == least && truths.box_in(slot) < truths.box_in(best))) {
      best = slot, least = iou;
    }
  });
  if (best >= 0) choice = {least, truths.box_in(best)};
  return best;
}

}  // namespace

template <class T>
std::vector<Choice> choose_best(const Sides<T>& sides, int threads) {
  const Overlaps<T> truths = index_truths(sides, threads);
  std::vector<Choice> choices(sides.detections.size());
  kernels::parallel_ranges(std::ssize(choices), kSearchesPerTask, threads,
                           [&](int64_t begin, int64_t end) {
                             for (int64_t i = begin; i < end; ++i) {
                               choose(truths, sides.detections[i], sides.iou_threshold, choices[i]);
                             }
                           });
  return choices;
}

template <class T>
std::vector<Choice> choose_greedily(const Sides<T>& sides, int threads) {
  const int64_t count = std::ssize(sides.detections);
  cpu::Scratch<kernels::Item<uint64_t>> order(count);
  for (int64_t i = 0; i < count; ++i)
    order[i] = {score_key(load_float<double>(sides.scores, i)), uint32_t(i)};
  kernels::sort(order.data(), count);

  Overlaps<T> truths = index_truths(sides, threads);
  std::vector<Choice> choices(count);
  for (int64_t rank = 0, left = std::ssize(sides.truths); rank < count && left > 0; ++rank) {
    const uint32_t i = order[rank].index;
    const int64_t slot = choose(truths, sides.detections[i], sides.iou_threshold, choices[i]);
    if (slot >= 0) truths.remove(slot), --left;
  }
  return choices;
}

template <class T>
Options list_options(const Sides<T>& sides) {
  const Overlaps<T> truths = index_truths(sides, 1);
  Options options{{0}, {}, {}};
  options.starts.reserve(sides.detections.size() + 1);
  for (const Box<T>& box : sides.detections) {
    truths.each(box, sides.iou_threshold, [&](int64_t slot, T iou) {
      options.truths.push_back(truths.box_in(slot));
      options.ious.push_back(iou);
    });
    options.starts.push_back(std::ssize(options.truths));
  }
  return options;
}

template std::vector<Choice> choose_best(const Sides<float>&, int);
template std::vector<Choice> choose_best(const Sides<double>&, int);
template std::vector<Choice> choose_greedily(const Sides<float>&, int);
template std::vector<Choice> choose_greedily(const Sides<double>&, int);
template Options list_options(const Sides<float>&);
template Options list_options(const Sides<double>&);

}  // namespace boxops::evaluation
