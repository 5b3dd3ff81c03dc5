// Writing the result of multiclass_nms.
#pragma once

#include "core/order.h"
#include "core/problems.h"

namespace boxops {

template <class T, class Score>
BOXOPS_INLINE void write_slot(const MulticlassProblem& problem, int64_t image, int64_t place,
                              const Box<T>& box, Widened<Score> score, int64_t label,
                              int64_t index) {
  const int64_t slot = image * problem.max_output + place;
  static_cast<Box<T>*>(problem.out.boxes)[slot] = box;
  static_cast<Widened<Score>*>(problem.out.scores)[slot] = score;
  problem.out.labels[slot] = label;
  problem.out.indices[slot] = index;
}

// `candidate` is box * classes + class.
template <class T, class Score>
BOXOPS_INLINE void write_detection(const MulticlassProblem& problem, int64_t image, int64_t place,
                                   uint32_t candidate, const Box<T>& box) {
  const uint32_t classes = uint32_t(problem.classes);
  const uint32_t index = candidate / classes, label = candidate % classes;
  const Score* scores = static_cast<const Score*>(problem.scores.data);
  write_slot<T, Score>(problem, image, place, box,
                       scores[problem.score_strides.offset(image, index, label)], label, index);
}

template <class T, class Score>
BOXOPS_INLINE void write_padding(const MulticlassProblem& problem, int64_t image, int64_t place) {
  write_slot<T, Score>(problem, image, place, {}, 0, -1, -1);
}

}  // namespace boxops
