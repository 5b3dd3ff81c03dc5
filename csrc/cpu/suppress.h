// Greedy suppression within one group of boxes that are already in order.
//
// It settles the best `kBatch` undecided boxes among themselves with a bitmask, then lets the ones
// that it kept remove the boxes further down. While few boxes are left, or each kept box removes
// many, that is a sweep over all of them. Otherwise an index finds the few worth testing.
#pragma once

#include "core/metrics.h"
#include "cpu/leaders.h"
#include "cpu/pair_queue.h"
#include "cpu/parallel.h"
#include "cpu/reach.h"
#include "cpu/slots.h"

namespace boxops::cpu::BOXOPS_TARGET {

// With `kMerges`, for axis-aligned boxes, it also notes which box suppressed which.
template <class Metric, class T, bool kMerges = false>
class Suppressor {
 public:
  using Shape = typename Metric::template Shape<T>;

  // `ids[i]` names `shapes[i]`. Both arrays are overwritten.
  Suppressor(Shape* shapes, uint32_t* ids, int64_t count, T threshold, int64_t max_output,
             Leaders<T>* leaders = nullptr)
      : threshold_(splat(threshold)),
        shapes_(shapes),
        ids_(ids),
        count_(count),
        kept_ids_(ids),
        max_output_(max_output),
        leaders_(leaders) {}

  // Moves the ids of the kept boxes to the front and returns their number, which may pass
  // `max_output` by less than a batch.
  int64_t run(int threads) {
    for (bool sweeps_pay = true; count_ > 0 && kept_ < max_output_;) {
      const int size = int(lesser<int64_t>(count_, kBatch));
      const int kept = settle(shapes_, ids_, size);
      shapes_ += size, ids_ += size, count_ -= size;
      if (count_ == 0 || kept_ >= max_output_) break;
      if constexpr (!Metric::kRotated) {
        if (count_ * kept <= tuning::kSweepTests * kStep ||
            (sweeps_pay && kept <= tuning::kSweepKept)) {
          const int64_t before = count_;
          sweep(kept);
          sweeps_pay = (before - count_) * tuning::kSweepYield >= before * kept;
          continue;
        }
      }
      run_indexed(kept, threads);
      break;
    }
    return kept_;
  }

 private:
  // All that the test needs of axis-aligned boxes, and `may_suppress` of any.
  using Sketches = Upright::Measured<Vec<T>>;
  static constexpr int kBatch = tuning::kBatch;
  static constexpr int kStep = kLanes<T>;

  template <class ShapeAt>
  static BOXOPS_INLINE Sketches sketches(ShapeAt shape_at, int64_t first, int64_t count) {
    const auto sketch = Metric::sketch(gather<Metric::template Shape, T>(shape_at, first, count));
    return {sketch.box, sketch.area};
  }

  static BOXOPS_INLINE auto reader(const Shape* shapes) {
    return [=](int64_t i) BOXOPS_LAMBDA -> const Shape& { return shapes[i]; };
  }

  // Decides a batch that no earlier box suppresses. Leaves the kept ones in `fresh_` and returns
  // their number.
  int settle(const Shape* shapes, const uint32_t* ids, int size) {
    // For each box, a bit for each earlier one that would suppress it, if that one were kept.
    IntegerLike<T> rivals[kBatch];
    find_rivals(shapes, size, rivals);
    int kept = 0;
    uint32_t* kept_ids = kept_ids_ + kept_;
    for (uint32_t i = 0, kept_bits = 0; i < uint32_t(size); ++i) {
      const uint32_t keep = !(rivals[i] & kept_bits);
      kept_bits |= keep << i;
      if (Metric::kRotated) fresh_[kept] = shapes[i];
      fresh_members_[kept] = uint8_t(i);
      kept_ids[kept] = ids[i];
      if constexpr (kMerges) {
        const int first = lowest_bit((rivals[i] & kept_bits) | 1u << i);
        leaders_->set(ids[i], kept_ids[count_bits(kept_bits & low_bits(first))]);
      }
      kept += keep;
    }
    kept_ += kept;
    return kept;
  }

  BOXOPS_INLINE void find_rivals(const Shape* shapes, int size, IntegerLike<T>* rivals)
    requires(!Metric::kRotated)
  {
    const Vec<T> threshold = threshold_;
    for (int first = 0; first < size; first += kStep) {
      const auto others = batch_[first / kStep] = sketches(reader(shapes), first, size);
      Vec<IntegerLike<T>> found{};
      for (int i = lesser(first + kStep, size) - 2; i >= 0; --i) {
        found = found + found - suppresses<Metric>(member(i), others, threshold);  // true is -1
      }
      store(rivals + first, found);
    }
  }

  // Finds only each box's first kept rival, to spare tests.
  BOXOPS_INLINE void find_rivals(const Shape* shapes, int size, IntegerLike<T>* rivals)
    requires(Metric::kRotated)
  {
    for (int first = 0; first < size; first += kStep) {
      batch_[first / kStep] = sketches(reader(shapes), first, size);
    }
    memset(rivals, 0, size * sizeof(*rivals));
    for (uint64_t open = low_bits(size); open;) {
      const int i = lowest_bit(open);
      open &= open - 1;
      uint64_t near = 0;
      for (int v = i / kStep; v * kStep < size; ++v) {
        near |= bits(may_suppress<Metric>(member(i), batch_[v], threshold_)) << v * kStep;
      }
      auto pairs = pair_queue<Metric, T>([&](int j, T overlap) {
        const uint64_t gone = overlap > threshold_[0];
        rivals[j] = gone << i;
        open &= ~(gone << j);
      });
      for (near &= open; near; near &= near - 1) {
        pairs.add(shapes[i], shapes[lowest_bit(near)], lowest_bit(near));
      }
      pairs.flush();
    }
  }

  // Box `i` of the last batch, in every lane.
  BOXOPS_INLINE auto member(uint32_t i) const {
    return splat_lane<T>(batch_[i / kStep], i % kStep);
  }

  BOXOPS_INLINE uint32_t fresh_id(int i, int fresh) const { return kept_ids_[kept_ - fresh + i]; }

  BOXOPS_INLINE void splat_fresh(int fresh, Sketches* kept) const {
    for (int i = 0; i < fresh; ++i) kept[i] = member(fresh_members_[i]);
  }

  // Tests every undecided box against the fresh ones, and closes the gaps.
  void sweep(int fresh) {
    Shape* const shapes = shapes_;
    uint32_t* const ids = ids_;
    const Vec<T> threshold = threshold_;
    const int64_t count = count_;
    Sketches kept[kBatch];
    splat_fresh(fresh, kept);
    int64_t left = 0;
    for (int64_t first = 0; first < count; first += kStep) {
      const auto others = sketches(reader(shapes), first, count);
      Vec<IntegerLike<T>> hit{};
      auto best = Leaders<T>::none();
      for (int i = 0; i < fresh; ++i) {
        const auto gone = suppresses<Metric>(kept[i], others, threshold);
        hit |= gone;
        if constexpr (kMerges) best = Leaders<T>::improved(best, gone, fresh_id(i, fresh));
      }
      const int64_t size = lesser<int64_t>(kStep, count - first);
      for (int i = 0; kMerges && i < size; ++i) leaders_->set(ids[first + i], uint32_t(best[i]));
      const uint64_t survivors = ~bits(hit) & low_bits(size);
      copy_chosen<kStep>(survivors, shapes + first, size, shapes + left);
      copy_chosen<kStep>(survivors, ids + first, size, ids + left);
      left += count_bits(survivors);
    }
    count_ = left;
  }

  // Decides all that is left. The `fresh` boxes have yet to remove theirs.
  void run_indexed(int fresh, int threads) {
    if constexpr (Metric::kAtMostIou && std::is_same_v<Shape, Box<T>>) {
      const T threshold = threshold_[0];
      if (threshold >= SimilarBoxes<T>::kLeastThreshold)
        return run_indexed(SimilarBoxes<T>(threshold), fresh, threads);
    }
    run_indexed(TouchingBoxes<T>{}, fresh, threads);
  }

  template <class Reach>
  void run_indexed(const Reach reach, int fresh, int threads) {
    const int64_t count = count_, padded = divide_up(count, 64) * 64;
    threads = threads_for(count * tuning::kBoxNanoseconds, threads);
    const Shape* const shapes = shapes_;
    Slots slots(
        count, [=](int64_t box) { return centre(Metric::sketch(shapes[box]).box); }, threads);
    const auto in_slot = [&](int64_t slot)
                             BOXOPS_LAMBDA -> const Shape& { return shapes[slots.box_in(slot)]; };

    Scratch<Sketches> vectors(padded / kStep);
    Scratch<float> coordinates(4 * padded);
    parallel_ranges(padded, 4096, threads, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin; first < end; first += kStep) {
        const Sketches boxes = vectors[first / kStep] = sketches(in_slot, first, count);
        const Points<T> points = reach.points(boxes.box);
        for (int d = 0; d < 4; ++d) store(coordinates + d * padded + first, points.at[d]);
      }
    });
    Index index(coordinates, padded, count, threads);
    if constexpr (kMerges) {
      leaders_->enter_index(count, [&](int64_t slot) { return ids_[slots.box_in(slot)]; });
    }

    while (!slots.all_taken() && kept_ < max_output_) {
      Window windows[kBatch];
      find_windows(reach, fresh, windows);
      index.search(windows, fresh);
      if constexpr (Metric::kRotated) {
        remove_pairs(index, fresh, vectors, in_slot);
      } else {
        remove_runs(index, fresh, vectors);
      }

      Shape batch[kBatch];
      uint32_t ranks[kBatch], ids[kBatch];
      const int size = slots.take_batch(index, ranks);
      for (int i = 0; i < size; ++i) batch[i] = shapes[ranks[i]], ids[i] = ids_[ranks[i]];
      fresh = settle(batch, ids, size);
    }
  }

  // The window of fresh box `i`, and the box of window `i`. A search reads its last windows first,
  // and a leader must find its boxes before a worse box removes them.
  static BOXOPS_INLINE int window_of(int i, int fresh) { return kMerges ? fresh - 1 - i : i; }

  template <class Reach>
  BOXOPS_INLINE void find_windows(const Reach& reach, int fresh, Window* windows) const {
    float bounds[kBatch / kStep][8][kStep];
    for (int v = 0; fresh > 0 && v <= fresh_members_[fresh - 1] / kStep; ++v)
      store(bounds[v], reach.windows(batch_[v].box));
    for (int i = 0; i < fresh; ++i) {
      const float* own = &bounds[fresh_members_[i] / kStep][0][fresh_members_[i] % kStep];
      windows[window_of(i, fresh)] = {
          Point{own[0], own[kStep], own[2 * kStep], own[3 * kStep]},
          Point{own[4 * kStep], own[5 * kStep], own[6 * kStep], own[7 * kStep]}};
    }
  }

  // Tests the whole vector of slots around each hit, which takes less than picking the hit out.
  void remove_runs(Index& index, int fresh, const Sketches* vectors) {
    const Vec<T> threshold = threshold_;
    Sketches kept[kBatch];
    splat_fresh(fresh, kept);
    index.each_hit<kStep>([&](uint32_t window, uint32_t first) BOXOPS_LAMBDA {
      const uint32_t i = window_of(window, fresh);
      const auto gone = suppresses<Metric>(kept[i], vectors[first / kStep], threshold);
      index.remove(first, bits(gone));
      if constexpr (kMerges) leaders_->hit_slots(first, gone, fresh_id(i, fresh));
    });
  }

  // For rotated boxes, whose test is too costly to waste lanes on.
  template <class InSlot>
  void remove_pairs(Index& index, int fresh, const Sketches* vectors, InSlot in_slot) {
    Sketches kept[kBatch];
    splat_fresh(fresh, kept);
    auto pairs = pair_queue<Metric, T>(
        [&](uint32_t slot, T overlap) { index.remove(slot, overlap > threshold_[0]); });
    index.each_hit<kStep>([&](uint32_t window, uint32_t first) {
      uint64_t near = bits(may_suppress<Metric>(kept[window], vectors[first / kStep], threshold_));
      for (near &= index.present(first) >> first % 64; near; near &= near - 1) {
        const uint32_t slot = first + lowest_bit(near);
        pairs.add(fresh_[window], in_slot(slot), slot);
      }
    });
    pairs.flush();
  }

  const Vec<T> threshold_;

  // The last batch, and its kept boxes.
  Sketches batch_[kBatch / kStep];
  Shape fresh_[kBatch];
  uint8_t fresh_members_[kBatch];

  // The undecided boxes.
  Shape* shapes_;
  uint32_t* ids_;
  int64_t count_;

  uint32_t* const kept_ids_;
  int64_t kept_ = 0;
  const int64_t max_output_;
  Leaders<T>* const leaders_;
};

}  // namespace boxops::cpu::BOXOPS_TARGET
