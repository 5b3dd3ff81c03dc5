#include "ops/backend.h"
#include "ops/ops.h"

namespace boxops::ops {

// Saved models hold these schemas: a released one only gains trailing arguments with defaults.
void define_schemas(Library& library) {
  // The twin is the same kernel without the autograd layer, which takes longer than a small call.
  const auto define_with_twin = [&](const std::string& name, const char* signature) {
    library.def((name + signature).c_str());
    library.def((name + "_no_grad" + signature).c_str());
  };
  define_with_twin(
      "box_iou",
      "(Tensor boxes1, Tensor boxes2, str fmt='xyxy', str metric='iou', bool aligned=False, "
      "float eps=1e-07) -> Tensor");
  library.def("box_iou_loss(Tensor boxes1, Tensor boxes2, str metric, float eps=1e-07) -> Tensor");
  library.def(
      "box_iou_backward(Tensor gradient, Tensor boxes1, Tensor boxes2, str fmt, str metric, "
      "bool aligned, float eps, bool loss, bool by_second) -> Tensor");
  library.def(
      "match_anchors(Tensor truths, Tensor anchors, float high_threshold, float low_threshold, "
      "bool allow_low_quality_matches=False) -> (Tensor, Tensor)");
  library.def(
      "nms(Tensor boxes, Tensor scores, float iou_threshold, int? max_output=None, "
      "str fmt='xyxy', str metric='iou') -> Tensor");
  library.def(
      "batched_nms(Tensor boxes, Tensor scores, Tensor idxs, float iou_threshold, "
      "int? max_output=None, str fmt='xyxy', str metric='iou') -> Tensor");
  library.def(
      "soft_nms(Tensor boxes, Tensor scores, float iou_threshold=0.3, float sigma=0.5, "
      "float score_threshold=0.001, str method='gaussian', Tensor? idxs=None, "
      "int? max_output=None) -> (Tensor, Tensor)");
  define_with_twin(
      "multiclass_nms",
      "(Tensor boxes, Tensor scores, float score_threshold, float iou_threshold, "
      "int max_output=300, bool multi_label=False, bool class_agnostic=False, "
      "int? max_candidates=None, str fmt='xyxy') "
      "-> (Tensor boxes, Tensor scores, Tensor labels, Tensor indices, Tensor counts)");
}

void register_kernels(Library& library) {
  library.impl("box_iou", TORCH_BOX(&box_iou));
  library.impl("box_iou_no_grad", TORCH_BOX(&box_iou));
  library.impl("box_iou_loss", TORCH_BOX(&box_iou_loss));
  library.impl("box_iou_backward", TORCH_BOX(&box_iou_backward));
  library.impl("match_anchors", TORCH_BOX(&match_anchors));
  library.impl("nms", TORCH_BOX(&nms));
  library.impl("batched_nms", TORCH_BOX(&batched_nms));
  library.impl("soft_nms", TORCH_BOX(&soft_nms));
  library.impl("multiclass_nms", TORCH_BOX(&multiclass_nms));
  library.impl("multiclass_nms_no_grad", TORCH_BOX(&multiclass_nms));
}

}  // namespace boxops::ops
