// For match_boxes: finds the offered boxes that a chooser overlaps, with the IoUs of `box_iou`.
// There is a finder for each geometry, with the same members:
//   choosers           their shapes
//   tree               of the offered boxes' bounds
//   each(i, least, use)  as `BoundsTree::each`, for chooser i
#pragma once

#include "core/matching.h"
#include "cpu/bounds_tree.h"
#include "cpu/pair_queue.h"

namespace boxops::cpu::BOXOPS_TARGET {

// Which side chooses: the truths under `best_detection`, and else the detections.
struct MatchSides {
  explicit MatchSides(const MatchProblem& problem)
      : mirrored(problem.method == MatchMethod::best_detection),
        narrow(!problem.ious.wide),
        choosers(mirrored ? problem.truths : problem.detections),
        offered(mirrored ? problem.detections : problem.truths),
        chooser_count(mirrored ? problem.truth_count : problem.detection_count),
        offered_count(mirrored ? problem.detection_count : problem.truth_count) {}

  const bool mirrored, narrow;  // `narrow`: the IoUs are rounded to float
  const BoxView &choosers, &offered;
  const int64_t chooser_count, offered_count;
};

template <class T>
struct UprightFinder {
  using Number = T;
  using Shape = Box<T>;

  UprightFinder(const MatchSides& sides, int threads)
      : choosers(sides.choosers, sides.chooser_count),
        offered(sides.offered, sides.offered_count),
        tree(offered, sides.offered_count, sides.narrow, sides.chooser_count, threads) {}

  template <class Use>
  BOXOPS_INLINE void each(int64_t chooser, const T& least, Use use) const {
    tree.each(choosers[chooser], least, use);
  }

  const PackedBoxes<T> choosers, offered;
  BoundsTree<T> tree;
};

struct RotatedFinder {
  using Number = double;
  using Shape = Quadrilateral<double>;

  RotatedFinder(const MatchSides& sides, int threads)
      : sides(sides),
        choosers(sides.chooser_count),
        offered(sides.offered_count),
        bounds(sides.offered_count),
        tree(read_boxes(threads), sides.offered_count, false, sides.chooser_count, threads) {}

  template <class Use>
  BOXOPS_INLINE void each(int64_t chooser, const double& least, Use use) const {
    auto pairs = pair_queue<Iou<Rotated>, double>([&](int64_t slot, double iou) {
      if (sides.narrow) iou = nearest_float(iou);
      if (iou > 0 && iou >= least) use(slot, iou);
    });
    const Shape& own = choosers[chooser];
    tree.each_touching(unless_empty(Rotated::measure(own).box), [&](int64_t slot) {
      // The detection comes first, since the other order may round differently.
      const Shape& other = offered[tree.box_in(slot)];
      pairs.add(sides.mirrored ? other : own, sides.mirrored ? own : other, slot);
    });
    pairs.flush();
  }

  const MatchSides& sides;
  Scratch<Shape> choosers, offered;
  Scratch<Box<double>> bounds;
  BoundsTree<double> tree;

 private:
  // Fills the three arrays, and returns `bounds`.
  const Box<double>* read_boxes(int threads) {
    const auto shape = [](const BoxView& view, int64_t i) {
      return Rotated::load<double>(view, i * view.box_stride);
    };
    each_box(sides.chooser_count, threads,
             [&](int64_t i) { choosers[i] = shape(sides.choosers, i); });
    each_box(sides.offered_count, threads, [&](int64_t i) {
      bounds[i] = Rotated::measure(offered[i] = shape(sides.offered, i)).box;
    });
    return bounds;
  }
};

}  // namespace boxops::cpu::BOXOPS_TARGET
