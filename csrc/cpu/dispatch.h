// Chooses, at run time, among the builds of the CPU kernels.
#pragma once

#include "core/any_problem.h"
#include "core/export.h"

namespace boxops::cpu {

// Runs a kernel of the current SIMD target: at first the widest that this processor has.
BOXOPS_EXPORT void run(AnyProblem problem, int threads);

// The name of the `index`th target that this processor runs, widest first; null past the last.
BOXOPS_EXPORT const char* simd_target_name(int index);
BOXOPS_EXPORT int current_simd_target();
// For the whole process. `index` must have a name.
BOXOPS_EXPORT void set_simd_target(int index);

}  // namespace boxops::cpu
