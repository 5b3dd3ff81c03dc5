// The CPU back end, and the home of the schemas.
#include <torch/csrc/stable/ops.h>

#include <algorithm>

#include "cpu/dispatch.h"
#include "cpu/scratch.h"
#include "ops/backend.h"

namespace boxops::ops {
namespace {

int threads() { return int(torch::stable::get_num_threads()); }

}  // namespace

void backend::box_iou(const IouProblem& problem, const Tensor&) {
  cpu::kernels().box_iou(problem, threads());
}

void backend::box_iou_backward(const GradientProblem& problem, const Tensor&) {
  cpu::kernels().box_iou_backward(problem, threads());
}

void backend::match_anchors(const AnchorProblem& problem, const Tensor&) {
  cpu::kernels().match_anchors(problem, threads());
}

int64_t backend::soft_nms(const SoftNmsProblem& problem, const Tensor&) {
  return cpu::kernels().soft_nms(problem);
}

Tensor backend::nms(const NmsProblem& problem, const Tensor& like) {
  cpu::Scratch<uint32_t> kept(problem.count);
  const int64_t count = cpu::kernels().nms(problem, kept, threads());
  Tensor out = allocate(like, {count}, Dtype::i64);
  std::copy_n(kept.data(), count, static_cast<int64_t*>(out.mutable_data_ptr()));
  return out;
}

void backend::multiclass_nms(const MulticlassProblem& problem, const Tensor&) {
  cpu::kernels().multiclass_nms(problem, threads());
}

STABLE_TORCH_LIBRARY(boxops, library) { define_schemas(library); }
STABLE_TORCH_LIBRARY_IMPL(boxops, CPU, library) { register_kernels(library); }

}  // namespace boxops::ops
