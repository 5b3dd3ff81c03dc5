#include "cpu/kernels.h"

#include "cpu/dispatch.h"

namespace boxops::cpu::BOXOPS_TARGET {

extern const Kernels kKernels{box_iou, nms, multiclass_nms};

}  // namespace boxops::cpu::BOXOPS_TARGET
