// Splitting boxes by label.
#pragma once

#include "core/array.h"

namespace boxops::cpu::BOXOPS_TARGET {

// For the boxes `order[0..count)`, of which there is at least one: writes their ranks, grouped by
// label and rising within a group, and where each group starts, with `count` at the end. Returns
// the number of groups.
int64_t group_by_label(const Column& labels, const uint32_t* order, int64_t count, uint32_t* ranks,
                       uint32_t* starts);

}  // namespace boxops::cpu::BOXOPS_TARGET
