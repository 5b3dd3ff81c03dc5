// The candidates and the result of multiclass_nms. `Wide` is the type that scores are compared in.
#pragma once

#include "core/order.h"
#include "core/problems.h"

namespace boxops {

template <class T, class Wide>
BOXOPS_INLINE void write_slot(const MulticlassProblem& problem, int64_t image, int64_t place,
                              const Box<T>& box, Wide score, int64_t label, int64_t index) {
  const int64_t slot = image * problem.max_output + place;
  static_cast<Box<T>*>(problem.out.boxes.data)[slot] = box;
  static_cast<Wide*>(problem.out.scores)[slot] = score;
  problem.out.labels[slot] = label;
  problem.out.indices[slot] = index;
}

// A candidate is numbered box * classes + class.
template <class T>
BOXOPS_INLINE Box<T> candidate_box(const MulticlassProblem& problem, int64_t image,
                                   uint32_t candidate) {
  const uint32_t classes = uint32_t(problem.classes);
  return load_box<T>(problem.boxes,
                     problem.box_strides.offset(image, candidate / classes, candidate % classes));
}

template <class T, class Wide>
BOXOPS_INLINE void write_detection(const MulticlassProblem& problem, int64_t image, int64_t place,
                                   uint32_t candidate, const Box<T>& box) {
  const uint32_t classes = uint32_t(problem.classes);
  const uint32_t index = candidate / classes, label = candidate % classes;
  const Wide score =
      load_float<Wide>(problem.scores, problem.score_strides.offset(image, index, label));
  write_slot(problem, image, place, box, score, label, index);
}

template <class T, class Wide>
BOXOPS_INLINE void write_padding(const MulticlassProblem& problem, int64_t image, int64_t place) {
  write_slot<T, Wide>(problem, image, place, {}, 0, -1, -1);
}

}  // namespace boxops
