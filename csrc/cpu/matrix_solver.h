// The least-cost pairing in one matrix, by the steps of core/assignment.h. Every step is a pass
// over a row, in vectors.
#pragma once

#include "cpu/scratch.h"
#include "cpu/simd.h"

namespace boxops::cpu::BOXOPS_TARGET {

// Costs in T, for the caller to fill in.
template <class T>
class CostMatrix {
 public:
  // Rows are padded to a multiple of this, so whole vectors may be written to their ends.
  static constexpr int64_t kPadding = 2 * kLanes<double>;

  CostMatrix(int64_t rows, int64_t columns)
      : rows(int32_t(rows)),
        columns(int32_t(columns)),
        stride(divide_up(columns, kPadding) * kPadding),
        costs_(rows * stride) {}

  BOXOPS_INLINE T* operator[](int64_t row) const { return costs_ + row * stride; }

  const int32_t rows, columns;
  const int64_t stride;

 private:
  Scratch<T> costs_;
};

// Writes each row's column to `column_of`, and each column's row to `row_of`; -1 for none. There
// must be a row, and no more rows than columns. It multiplies the costs by `sign` first, and leaves
// them changed.
template <class T>
void solve(const CostMatrix<T>& costs, T sign, double max_cost, int32_t* column_of,
           int32_t* row_of);

// About how long one thread takes for that, with the costs' one reading.
BOXOPS_INLINE double nanoseconds_to_solve(int64_t rows, int64_t columns) {
  const double shorter = double(lesser(rows, columns)), longer = double(greater(rows, columns));
  return 100 + shorter * (20 + 0.2 * longer + 0.8 * shorter);
}

}  // namespace boxops::cpu::BOXOPS_TARGET
