#include "cpu/kernels.h"

#include "cpu/dispatch.h"

namespace boxops::cpu::BOXOPS_TARGET {

extern const Kernels kKernels{box_iou, box_iou_backward, match_anchors, soft_nms,
                              nms,     multiclass_nms};

}  // namespace boxops::cpu::BOXOPS_TARGET
