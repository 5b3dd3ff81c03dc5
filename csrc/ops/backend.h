// The seam between the ops and a device. Each library links the ops with one definition of
// `backend`, and registers the ops for its own dispatch key.
#pragma once

#include <torch/csrc/stable/library.h>

#include "ops/arguments.h"

namespace boxops::ops {

using Library = torch::stable::detail::StableLibrary;

void define_schemas(Library& library);
void register_kernels(Library& library);

// `like` is an input of the call: it gives the device.
namespace backend {

void box_iou(const IouProblem& problem, const Tensor& like);
void box_iou_backward(const GradientProblem& problem, const Tensor& like);
void match_anchors(const AnchorProblem& problem, const Tensor& like);
Tensor nms(const NmsProblem& problem, const Tensor& like);
// Returns the number of boxes kept.
int64_t soft_nms(const SoftNmsProblem& problem, const Tensor& like);
void multiclass_nms(const MulticlassProblem& problem, const Tensor& like);

}  // namespace backend
}  // namespace boxops::ops
