// The CUDA back end.
#include "ops/backend.h"
#include "ops/cuda_call.h"

namespace boxops::ops {

void backend::box_iou(const IouProblem& problem, const Tensor& like) {
  run_on_device(like, [&](cuda::Context& context) { cuda::box_iou(problem, context); });
}

void backend::box_iou_backward(const GradientProblem& problem, const Tensor& like) {
  run_on_device(like, [&](cuda::Context& context) { cuda::box_iou_backward(problem, context); });
}

void backend::match_anchors(const AnchorProblem& problem, const Tensor& like) {
  run_on_device(like, [&](cuda::Context& context) { cuda::match_anchors(problem, context); });
}

Tensor backend::nms(const NmsProblem& problem, const Tensor& like) {
  const Tensor kept = allocate(like, {problem.max_output}, Dtype::i64);
  return first_elements(
      kept, run_for_count(like, [&](cuda::Mailbox mailbox, cuda::Context& context) {
        cuda::nms(problem, static_cast<int64_t*>(kept.mutable_data_ptr()), mailbox, context);
      }));
}

int64_t backend::soft_nms(const SoftNmsProblem& problem, const Tensor& like) {
  return run_for_count(like, [&](cuda::Mailbox mailbox, cuda::Context& context) {
    cuda::soft_nms(problem, mailbox, context);
  });
}

void backend::multiclass_nms(const MulticlassProblem& problem, const Tensor& like) {
  run_on_device(like, [&](cuda::Context& context) { cuda::multiclass_nms(problem, context); });
}

}  // namespace boxops::ops
