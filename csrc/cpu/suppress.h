// Greedy suppression within one group of boxes that are already in order.
//
// It settles the best `kBatch` undecided boxes among themselves with a bitmask, then lets the ones
// that it kept remove the boxes further down. While few boxes are left, or each kept box removes
// many, that is a sweep over all of them. Otherwise an index finds the few worth testing.
#pragma once

#include "core/metrics.h"
#include "cpu/index.h"
#include "cpu/parallel.h"
#include "cpu/reader.h"

namespace boxops::cpu::BOXOPS_TARGET {

template <class Metric, class T>
class Suppressor {
 public:
  using Shape = typename Metric::template Shape<T>;

  // `ids[i]` names `shapes[i]`. Both arrays are overwritten.
  Suppressor(Shape* shapes, uint32_t* ids, int64_t count, T threshold, int64_t max_output)
      : threshold_(splat(threshold)),
        shapes_(shapes),
        ids_(ids),
        count_(count),
        kept_ids_(ids),
        max_output_(max_output) {}

  // Moves the ids of the kept boxes to the front and returns their number, which may pass
  // `max_output` by less than a batch.
  int64_t run(int threads) {
    for (bool sweeps_pay = true; count_ > 0 && kept_ < max_output_;) {
      const int size = int(lesser<int64_t>(count_, kBatch));
      const int kept = settle(shapes_, ids_, size);
      shapes_ += size, ids_ += size, count_ -= size;
      if (count_ == 0 || kept_ >= max_output_) break;
      if (count_ > tuning::kSweepBoxes && !(sweeps_pay && kept <= kSweepKept)) {
        run_indexed(kept, threads);
        break;
      }
      const int64_t before = count_;
      sweep(kept);
      sweeps_pay = (before - count_) * kSweepYield >= before * kept;
    }
    return kept_;
  }

 private:
  using Lanes = typename Metric::template Shape<Vec<T>>;
  static constexpr int kBatch = tuning::kBatch;
  static constexpr int kStep = kLanes<T>;
  static constexpr int kSweepKept = 16;
  static constexpr int kSweepYield = 48;

  template <class ShapeAt>
  static BOXOPS_INLINE Lanes lanes(ShapeAt shape_at) {
    return gather<Metric::template Shape, T>(shape_at);
  }

  static BOXOPS_INLINE Lanes lanes_from(const Shape* shapes, int64_t first, int64_t count) {
    return read_lanes<Metric, T>([=](int64_t i) { return shapes[i]; }, first, count);
  }

  static BOXOPS_INLINE auto suppressed(const Shape& kept, const Lanes& others, Vec<T> threshold) {
    return suppresses<Metric>(Metric::sketch(splat_record<Metric::template Shape>(kept)),
                              Metric::sketch(others), threshold);
  }

  // Decides a batch that no earlier box suppresses. Leaves the kept ones in `fresh_` and returns
  // their number.
  int settle(const Shape* shapes, const uint32_t* ids, int size) {
    uint64_t victims[kBatch] = {};
    const Vec<T> threshold = threshold_;
    for (int first = 0; first < size; first += kStep) {
      const Lanes others = lanes_from(shapes, first, size);
      const int rivals = lesser(first + kStep, size) - 1;
      for (int i = 0; i < rivals; ++i) {
        victims[i] |= bits(suppressed(shapes[i], others, threshold)) << first;
      }
    }
    int kept = 0;
    uint32_t* kept_ids = kept_ids_ + kept_;
    for (uint64_t open = low_bits(size); open; ++kept) {
      const int i = lowest_bit(open);
      open &= (open - 1) & ~victims[i];
      fresh_[kept] = shapes[i];
      kept_ids[kept] = ids[i];
    }
    kept_ += kept;
    return kept;
  }

  // Tests every undecided box against the fresh ones, and closes the gaps.
  void sweep(int fresh) {
    Shape* const shapes = shapes_;
    uint32_t* const ids = ids_;
    const Vec<T> threshold = threshold_;
    const int64_t count = count_;
    int64_t left = 0;
    for (int64_t first = 0; first < count; first += kStep) {
      const Lanes others = lanes_from(shapes, first, count);
      auto any = suppressed(fresh_[0], others, threshold);
      for (int i = 1; i < fresh; ++i) any |= suppressed(fresh_[i], others, threshold);
      uint64_t survivors = ~bits(any);
      for (int64_t i = first; i < lesser(first + kStep, count); ++i, survivors >>= 1) {
        shapes[left] = shapes[i];
        ids[left] = ids[i];
        left += survivors & 1;
      }
    }
    count_ = left;
  }

  // Decides all that is left. The `fresh` boxes have yet to remove theirs.
  void run_indexed(int fresh, int threads) {
    if constexpr (Metric::kAtMostIou && std::is_same_v<Shape, Box<T>>) {
      const T threshold = threshold_[0];
      if (threshold >= Alike<T>::kLeastThreshold)
        return run_indexed(Alike<T>(threshold), fresh, threads);
    }
    run_indexed(Touching{}, fresh, threads);
  }

  template <class Reach>
  void run_indexed(const Reach reach, int fresh, int threads) {
    const int64_t count = count_;
    if (count < tuning::kParallelBoxes) threads = 1;
    constexpr int64_t kGrain = 4096;
    Scratch<Point> points(count);
    parallel_ranges(count, kGrain, threads,
                    [=, shapes = shapes_, points = points.data()](int64_t begin, int64_t end) {
                      for (int64_t i = begin; i < end; ++i)
                        points[i] = reach.point(Metric::sketch(shapes[i]).box);
                    });
    Scratch<uint32_t> box_in_slot(count), slot_of_box(count);
    Index index(points, count, box_in_slot, threads);
    for (int64_t slot = 0; slot < count; ++slot) slot_of_box[box_in_slot[slot]] = uint32_t(slot);

    for (int64_t next = 0; next < count && kept_ < max_output_;) {
      Window windows[kBatch];
      for (int i = 0; i < fresh; ++i) windows[i] = reach.window(Metric::sketch(fresh_[i]).box);
      index.search(windows, fresh);
      for (Visits hits; (hits = index.next_hits()).count > 0;) remove(index, hits, box_in_slot);

      uint32_t chosen[kBatch];
      int size = 0;
      for (; next < count && size < kBatch; ++next) {
        chosen[size] = uint32_t(next);
        size += index.holds(slot_of_box[next]);
      }
      Shape shapes[kBatch];
      uint32_t ids[kBatch];
      for (int i = 0; i < size; ++i) {
        index.remove_if(slot_of_box[chosen[i]], 1);
        shapes[i] = shapes_[chosen[i]];
        ids[i] = ids_[chosen[i]];
      }
      fresh = settle(shapes, ids, size);
    }
  }

  // The exact test of each (fresh box, slot) pair.
  void remove(Index& index, const Visits hits, const uint32_t* box_in_slot) {
    const Shape* const shapes = shapes_;
    const Vec<T> threshold = threshold_;
    for (int lane = 0; lane < kStep; ++lane) {
      hits.places[hits.count + lane] = hits.places[0];
      hits.windows[hits.count + lane] = hits.windows[0];
    }
    for (int64_t first = 0; first < hits.count; first += kStep) {
      const uint32_t* slots = hits.places + first;
      const Lanes kept = lanes([&](int lane) { return fresh_[hits.windows[first + lane]]; });
      const Lanes others = lanes([&](int lane) { return shapes[box_in_slot[slots[lane]]]; });
      const uint64_t victims =
          bits(suppresses<Metric>(Metric::sketch(kept), Metric::sketch(others), threshold));
      for (int lane = 0; lane < kStep; ++lane) index.remove_if(slots[lane], victims >> lane & 1);
    }
  }

  const Vec<T> threshold_;
  Shape fresh_[kBatch];  // the kept boxes of the last batch

  // The undecided boxes.
  Shape* shapes_;
  uint32_t* ids_;
  int64_t count_;

  uint32_t* const kept_ids_;
  int64_t kept_ = 0;
  const int64_t max_output_;
};

}  // namespace boxops::cpu::BOXOPS_TARGET
