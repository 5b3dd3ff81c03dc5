// A tile of rotated boxes, laid out for finding the few that a box comes near.
#pragma once

#include "cpu/reader.h"

namespace boxops::cpu::BOXOPS_TARGET {

template <class Metric>
class ShapeTile {
 public:
  using Shape = typename Metric::template Shape<double>;

  // With up to `kTileBoxes` boxes from `first` on, of the array that starts at element `offset`.
  __attribute__((noinline)) void fill(const BoxView& view, int64_t offset, int64_t first,
                                      int64_t count) {
    const auto put = [&](int64_t i, const auto& lanes) BOXOPS_LAMBDA {
      const auto measured = Metric::measure(lanes);
      // A box with a NaN has the overlap NaN with every other.
      const auto put_side = [&](int32_t* side, Vec<double> values, double outermost) BOXOPS_LAMBDA {
        store(side + i, as_keys(measured.area == measured.area ? values : splat(outermost)));
      };
      put_side(bounds_.x1, measured.box.x1, -HUGE_VAL),
          put_side(bounds_.x2, measured.box.x2, HUGE_VAL);
      put_side(bounds_.y1, measured.box.y1, -HUGE_VAL),
          put_side(bounds_.y2, measured.box.y2, HUGE_VAL);
      for (int lane = 0; lane < kLanes<double>; ++lane)
        shapes_[i + lane] = record_in_lane(lanes, lane);
    };
    each_rotated_vector<Metric>(view, offset + first * view.box_stride, count, put);
    const int64_t runs = divide_up(count, kRun);
    for (int64_t i = count; i < runs * kRun; ++i) set(bounds_, i, kNowhere);
    for (int64_t run = 0; run < kMostRuns; ++run) {
      Box<int32_t> all = kNowhere;
      if (run < runs) {
        for (int64_t i = run * kRun; i < (run + 1) * kRun; ++i) all = widened(all, bounds(i));
      }
      set(run_bounds_, run, all);
    }
  }

  BOXOPS_INLINE const Shape& shape(uint32_t i) const { return shapes_[i]; }

  BOXOPS_INLINE Box<int32_t> bounds(int64_t i) const {
    return {bounds_.x1[i], bounds_.y1[i], bounds_.x2[i], bounds_.y2[i]};
  }

  // Writes `base + i` for each box i that is not apart from another tile's `bounds`, and up to
  // `kListSlack` more. Returns how many count.
  BOXOPS_INLINE int64_t list_near(const Box<int32_t>& box, uint32_t base, uint32_t* list) const {
    const Box<Keys> own{splat(box.x1), splat(box.y1), splat(box.x2), splat(box.y2)};
    int64_t count = 0;
    for (uint64_t runs = meeting<kMostRuns>(own, run_bounds_, 0); runs; runs &= runs - 1) {
      const int first = lowest_bit(runs) * kRun;
      count += list_bits(meeting<kRun>(own, bounds_, first), base + first, list + count);
    }
    return count;
  }

 private:
  using Keys = Vec<int32_t>;

  // Boxes often come in the order of a grid, so that a box misses most runs of them as a whole.
  static constexpr int kRun = 64;
  static constexpr int kMostRuns =
      divide_up(tuning::kTileBoxes / kRun, kLanes<int32_t>) * kLanes<int32_t>;

  // Beyond the keys of both infinities.
  static constexpr int32_t kBeyond = (1 << 30) - 1;
  static constexpr Box<int32_t> kNowhere{kBeyond, kBeyond, -kBeyond, -kBeyond};

  // Integers that keep the order of the numbers, and whose differences do not overflow.
  static BOXOPS_INLINE auto as_keys(Vec<double> numbers) {
    using Half = Vec<int32_t, kLanes<double>>;
    const Half pattern = Half(__builtin_convertvector(numbers, Vec<float, kLanes<double>>));
    const Half size = (pattern & INT32_MAX) >> 1;
    return pattern < 0 ? -size : size;
  }

  template <class Sides>
  static BOXOPS_INLINE void set(Sides& sides, int64_t i, Box<int32_t> box) {
    sides.x1[i] = box.x1, sides.y1[i] = box.y1, sides.x2[i] = box.x2, sides.y2[i] = box.y2;
  }

  // A bit for each of `kCount` bounds from `first` on that `own` meets.
  template <int kCount, class Sides>
  static BOXOPS_INLINE uint64_t meeting(const Box<Keys>& own, const Sides& sides, int first) {
    uint64_t apart = 0;
    for (int i = 0; i < kCount; i += kLanes<int32_t>) {
      const auto side = [&](const int32_t* all)
                            BOXOPS_LAMBDA { return load<Keys>(all + first + i); };
      const Keys gaps = (side(sides.x2) - own.x1) | (own.x2 - side(sides.x1)) |
                        (side(sides.y2) - own.y1) | (own.y2 - side(sides.y1));
      apart |= bits(gaps >> 31) << i;
    }
    return ~apart & low_bits(kCount);
  }

  alignas(kVectorBytes) Shape shapes_[tuning::kTileBoxes];
  Box<int32_t[tuning::kTileBoxes]> bounds_;
  Box<int32_t[kMostRuns]> run_bounds_;
};

}  // namespace boxops::cpu::BOXOPS_TARGET
