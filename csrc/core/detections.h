// The candidates and the result of multiclass_nms. `Wide` is the type that scores are compared in.
#pragma once

#include "core/order.h"
#include "core/problems.h"

namespace boxops {

// Where a candidate's box starts. A candidate is numbered box * classes + class.
BOXOPS_INLINE int64_t candidate_offset(const MulticlassProblem& problem, int64_t image,
                                       uint32_t candidate) {
  const uint32_t classes = uint32_t(problem.classes);
  return problem.box_strides.offset(image, candidate / classes, candidate % classes);
}

// The result's boxes, if they are upright.
template <class T>
BOXOPS_INLINE Box<T>* detected_boxes(const MulticlassProblem& problem, int64_t image) {
  return static_cast<Box<T>*>(problem.out.boxes.data) + image * problem.max_output;
}

// Writes a rotated candidate's numbers to a slot as they came.
BOXOPS_INLINE void copy_rotated_box(const MulticlassProblem& problem, int64_t image, int64_t place,
                                    uint32_t candidate) {
  const int numbers = numbers_in(problem.boxes.format);
  const int64_t offset = candidate_offset(problem, image, candidate);
  for (int i = 0; i < numbers; ++i) {
    problem.out.boxes.set(
        (image * problem.max_output + place) * numbers + i,
        load_numbers<double, 1>(problem.boxes, offset + i * problem.boxes.coordinate_stride).at[0]);
  }
}

// All of a slot but its box.
template <class Wide>
BOXOPS_INLINE void write_detection(const MulticlassProblem& problem, int64_t image, int64_t place,
                                   uint32_t candidate) {
  const uint32_t classes = uint32_t(problem.classes);
  const uint32_t index = candidate / classes, label = candidate % classes;
  const int64_t slot = image * problem.max_output + place;
  static_cast<Wide*>(problem.out.scores)[slot] =
      load_float<Wide>(problem.scores, problem.score_strides.offset(image, index, label));
  problem.out.labels[slot] = label;
  problem.out.indices[slot] = index;
}

template <bool kRotated, class T, class Wide>
BOXOPS_INLINE void write_padding(const MulticlassProblem& problem, int64_t image, int64_t place) {
  const int64_t slot = image * problem.max_output + place;
  if constexpr (kRotated) {
    const int numbers = numbers_in(problem.boxes.format);
    for (int i = 0; i < numbers; ++i) problem.out.boxes.set(slot * numbers + i, 0.0);
  } else {
    detected_boxes<T>(problem, image)[place] = {};
  }
  static_cast<Wide*>(problem.out.scores)[slot] = 0;
  problem.out.labels[slot] = problem.out.indices[slot] = -1;
}

}  // namespace boxops
