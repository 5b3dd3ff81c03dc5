// Packs pairs of shapes into full vectors, for a metric that is too costly to waste lanes on.
#pragma once

#include "core/metrics.h"
#include "cpu/records.h"

namespace boxops::cpu::BOXOPS_TARGET {

// The metric of `count` pairs.
template <class Metric, class T, class Shape>
__attribute__((noinline)) Vec<T> overlaps(const Shape* const* firsts, const Shape* const* seconds,
                                          int count) {
  const auto measure = [=](const Shape* const* shapes) BOXOPS_LAMBDA {
    return Metric::measure(gather<Metric::template Shape, T>(
        [=](int lane) BOXOPS_LAMBDA -> const Shape& { return *shapes[lesser(lane, count - 1)]; }));
  };
  return Metric::value(measure(firsts), measure(seconds), Epsilons<Vec<T>>{});
}

template <class Metric, class T, class Use>
struct PairQueue {
  using Shape = typename Metric::template Shape<T>;

  Use use;
  const Shape *firsts[kLanes<T>] = {}, *seconds[kLanes<T>] = {};
  int64_t tags[kLanes<T>] = {};
  int count = 0;

  // Calls `use(tag, overlap)`, by the next `flush` at the latest. The shapes must last until then.
  BOXOPS_INLINE void add(const Shape& first, const Shape& second, int64_t tag) {
    firsts[count] = &first, seconds[count] = &second, tags[count] = tag;
    if (++count == kLanes<T>) flush();
  }

  BOXOPS_INLINE void flush() {
    if (count == 0) return;
    const Vec<T> values = overlaps<Metric, T>(firsts, seconds, count);
    for (int lane = 0; lane < count; ++lane) use(tags[lane], values[lane]);
    count = 0;
  }
};

template <class Metric, class T, class Use>
BOXOPS_INLINE PairQueue<Metric, T, Use> pair_queue(Use use) {
  return {use};
}

}  // namespace boxops::cpu::BOXOPS_TARGET
