// Picking the few anchors with the highest metric out of many.
#pragma once

#include "core/task_aligned.h"
#include "cpu/scratch.h"
#include "cpu/simd.h"

namespace boxops::cpu::BOXOPS_TARGET {

// The best `capacity` (1 or more) of the anchors that are offered, in no order.
template <class T>
class BestAnchors {
 public:
  explicit BestAnchors(int64_t capacity) : capacity_(capacity), anchors_(capacity) {}

  void clear() { count_ = 0, is_heap_ = false; }

  BOXOPS_INLINE void offer(const RankedAnchor<T>& anchor) {
    if (count_ < capacity_) {
      anchors_[count_++] = anchor;
    } else {
      replace_worst(anchor);
    }
  }

  const RankedAnchor<T>* begin() const { return anchors_; }
  const RankedAnchor<T>* end() const { return anchors_ + count_; }

 private:
  // Once it overflows, the array becomes a heap with the worst anchor first.
  void replace_worst(const RankedAnchor<T>& anchor) {
    if (!is_heap_) {
      for (int64_t place = count_ / 2; place-- > 0;) sink(place, anchors_[place]);
      is_heap_ = true;
    }
    if (anchor.beats(anchors_[0])) sink(0, anchor);
  }

  void sink(int64_t place, const RankedAnchor<T> anchor) {
    for (int64_t child; (child = 2 * place + 1) < count_; place = child) {
      child += child + 1 < count_ && anchors_[child].beats(anchors_[child + 1]);
      if (!anchor.beats(anchors_[child])) break;
      anchors_[place] = anchors_[child];
    }
    anchors_[place] = anchor;
  }

  const int64_t capacity_;
  Scratch<RankedAnchor<T>> anchors_;
  int64_t count_ = 0;
  bool is_heap_ = false;
};

// A floor that the `wanted` highest of some metrics reach, and few others do. The metrics are dealt
// into piles; if `wanted` piles have a top that reaches a number, so do `wanted` metrics.
template <class T>
class MetricFloor {
 public:
  // The metrics' vector number `index`.
  BOXOPS_INLINE void add(int64_t index, Vec<T> metrics) {
    Vec<T>& top = tops_[uint64_t(index) % kVectors];
    top = greater(metrics, top);
  }

  T floor(int64_t wanted) const {
    Vec<T> highest{};
    for (const Vec<T>& own : tops_) {
      MaskOf<Vec<T>> reaching{};
      for (int pile = 0; pile < kPiles; ++pile) {
        reaching -= splat(load<T>(reinterpret_cast<const T*>(tops_) + pile)) >= own;
      }
      highest = greater(reaching >= IntegerLike<T>(wanted) ? own : Vec<T>{}, highest);
    }
    return greatest(highest);
  }

 private:
  static constexpr int kPiles = 32, kVectors = kPiles / kLanes<T>;

  Vec<T> tops_[kVectors] = {};
};

}  // namespace boxops::cpu::BOXOPS_TARGET
