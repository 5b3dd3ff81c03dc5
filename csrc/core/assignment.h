// One call of linear_assignment, and the steps that the CPU and CUDA both take to solve a matrix.
// They make the same choices from the same numbers, so they agree on ties too:
//
// 1. The shorter side becomes the rows.
// 2. The prices start at 0. If every column will be taken, each starts at minus its least cost
//    instead, which about halves the work.
// 3. Each row claims the first column of its least net cost, and the first claim holds.
// 4. Each row in turn that has no column is added by `add_row`. Of columns at one distance its
//    search takes a free one before a taken one, and then the first.
#pragma once

#include "core/augmenting_path.h"
#include "core/problems.h"

namespace boxops {

// No count is 0, and `rows` and `columns` are at most kMaxCandidates.
struct AssignmentProblem {
  Array costs;
  Batch batch;  // of which only the `first` offsets count
  int64_t rows, columns;
  int64_t row_stride, column_stride;
  double sign;      // each cost is multiplied by it: -1 to maximize, else 1
  double max_cost;  // of such a product; infinite if there is none
  int64_t* out;     // contiguous [batch.count, rows]
};

// -inf counts as the lowest finite number. NaN and +inf stay: no distance made from one of them is
// less than another, so they are forbidden with no test of their own.
template <class V>
BOXOPS_INLINE V usable_cost(V cost) {
  return greater(constant<V>(sizeof(Lane<V>) == 4 ? -__FLT_MAX__ : -__DBL_MAX__), cost);
}

// Sums of finite costs of this size could overflow. If a matrix has one, all its costs are
// multiplied by `kHugeCostScale`. That leaves room for the rows² costs that a price can add up, in
// any matrix that fits in memory, and no more: a smaller scale would turn tiny costs into 0.
constexpr double kHugeCost = 0x1p976, kHugeCostScale = 0x1p-48;

template <class V>
BOXOPS_INLINE auto is_huge(V cost) {
  return (magnitude(cost) >= kHugeCost) & (magnitude(cost) < HUGE_VAL);
}

// Whether a matrix in which no pair is forbidden leaves no column free.
BOXOPS_INLINE bool fills_columns(int64_t rows, int64_t columns, double max_cost) {
  return rows == columns && max_cost == HUGE_VAL;
}

// What decides between columns at one distance: the least is nearest.
BOXOPS_INLINE uint32_t tie_rank(int32_t column, bool taken) {
  return uint32_t(column) | (taken ? kTopBit<uint32_t> : 0);
}

BOXOPS_INLINE Nearest nearest_of(double distance, uint32_t rank) {
  return {distance, int32_t(rank & ~kTopBit<uint32_t>), rank >= kTopBit<uint32_t>};
}

}  // namespace boxops
