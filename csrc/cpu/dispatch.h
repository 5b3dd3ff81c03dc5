// Chooses, at run time, among the builds of the CPU kernels.
#pragma once

#include "core/problems.h"

#define BOXOPS_EXPORT __attribute__((visibility("default")))

namespace boxops::cpu {

// Each kernel uses at most `threads` threads.
struct Kernels {
  void (*box_iou)(const IouProblem&, int threads);
  void (*box_iou_backward)(const GradientProblem&, int threads);
  void (*match_anchors)(const AnchorProblem&, int threads);
  // Returns how many boxes it kept.
  int64_t (*soft_nms)(const SoftNmsProblem&);
  // Writes the indices of the kept boxes, which need room for all boxes, and returns how many.
  int64_t (*nms)(const NmsProblem&, uint32_t* kept, int threads);
  void (*multiclass_nms)(const MulticlassProblem&, int threads);
};

// The kernels of the current SIMD target: at first the widest that this processor runs.
const Kernels& kernels();

// The name of the `index`th target that this processor runs, widest first; null past the last.
BOXOPS_EXPORT const char* simd_target_name(int index);
BOXOPS_EXPORT int current_simd_target();
// For the whole process. `index` must have a name.
BOXOPS_EXPORT void set_simd_target(int index);

}  // namespace boxops::cpu
