// The part of NMS that other kernels build on.
#pragma once

#include "core/problems.h"

namespace boxops::cpu::BOXOPS_TARGET {

// Suppresses among the boxes `order[0..count)`, which are best first; the problem's scores, count
// and results are not used. Moves the survivors to the front of `order` and returns their number.
int64_t suppress_ranked(const NmsProblem& problem, uint32_t* order, int64_t count, int threads);

}  // namespace boxops::cpu::BOXOPS_TARGET
