// The overlap of a detection and a truth. The matcher is a template over a struct like these:
//   Shape    what is worked out once for each box, with its bounding `box` and its `area`
//   shape    that of box `index` of a side
//   shared   the area that two shapes have in common; it may be 0 where that is below `least`
//   core_of  a window that a truth's bounding box must touch if their IoU is to reach a threshold
#pragma once

#include <algorithm>
#include <cmath>

#include "core/rotated.h"
#include "evaluation/evaluate.h"

namespace boxops::evaluation {

struct UprightOverlap {
  struct Shape {
    Box<double> box;
    double area;
  };

  // VOC's sizes count pixels, so both ends are inside. A box with no positive area intersects
  // nothing, and its IoU of 0 or NaN reaches no threshold.
  static Shape shape(const Boxes& boxes, int64_t index, const Rules& rules) {
    const double* xywh = boxes.xywh + 4 * index;
    const double width = xywh[2] + rules.voc, height = xywh[3] + rules.voc;
    return {{xywh[0], xywh[1], xywh[0] + width, xywh[1] + height}, width * height};
  }

  static void prefetch(const Boxes& boxes, int64_t index) {
    __builtin_prefetch(boxes.xywh + 4 * index);
  }

  static double shared(const Shape& a, const Shape& b, double /* least */) {
    return intersection(a.box, b.box);
  }

  // A truth has to cover that share of the box's width, and of its height. The whole box stands in
  // where its size is so small that rounding could matter.
  static Box<double> core_of(const Box<double>& box, double threshold) {
    const double dx = 0.99 * threshold * (box.x2 - box.x1),
                 dy = 0.99 * threshold * (box.y2 - box.y1);
    if (!(std::min(dx, dy) > 1e-9 * (1 + std::abs(box.x1) + std::abs(box.y1)))) return box;
    return {box.x1 + dx, box.y1 + dy, box.x2 - dx, box.y2 - dy};
  }
};

// Polygons have no added pixel under any rules.
struct RotatedOverlap {
  using Shape = Rotated::Measured<double>;

  static Shape shape(const Boxes& boxes, int64_t index, const Rules&) {
    Numbers<double, 8> corners;
    std::copy_n(boxes.corners + 8 * index, 8, corners.at);
    return Rotated::sketch(Rotated::from_corners({}, corners));
  }

  static void prefetch(const Boxes& boxes, int64_t index) {
    __builtin_prefetch(boxes.corners + 8 * index);
    __builtin_prefetch(boxes.corners + 8 * index + 7);
  }

  static double shared(const Shape& a, const Shape& b, double least) {
    return Rotated::shared_at_most(a, b) > least ? Rotated::shared(a, b) : 0;
  }

  static Box<double> core_of(const Box<double>& box, double) { return box; }
};

}  // namespace boxops::evaluation
