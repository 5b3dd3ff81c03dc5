// The kernels of the SIMD target being compiled. `Kernels` in dispatch.h says what they do.
#pragma once

#include "core/problems.h"

namespace boxops::cpu::BOXOPS_TARGET {

void box_iou(const IouProblem& problem, int threads);
void box_iou_backward(const GradientProblem& problem, int threads);
void match_anchors(const AnchorProblem& problem, int threads);
int64_t soft_nms(const SoftNmsProblem& problem);
int64_t nms(const NmsProblem& problem, uint32_t* kept, int threads);
void multiclass_nms(const MulticlassProblem& problem, int threads);

// Suppresses among the boxes `order[0..count)`, which are best first; the problem's scores and
// count are not read. Moves the survivors to the front of `order` and returns their number.
int64_t suppress_ranked(const NmsProblem& problem, uint32_t* order, int64_t count, int threads);

}  // namespace boxops::cpu::BOXOPS_TARGET
