// linear_assignment. Each matrix is copied with its shorter side as the rows, and solved by one
// thread.
#include "core/assignment.h"
#include "cpu/matrix_solver.h"
#include "cpu/parallel.h"
#include "cpu/records.h"

namespace boxops::cpu::BOXOPS_TARGET {
namespace {

// Tiny matrices are handed to a thread several at a time.
constexpr double kTaskNanoseconds = 5e3;
// What one cost takes, in a matrix that needs no search.
constexpr double kEasyCostNanoseconds = 0.3;

// For a source in which a column's costs are adjacent: turns four rows at a time, as if each column
// held a box. There must be four.
template <class T>
void copy_turned(const T* source, int64_t column_stride, const CostMatrix<T>& matrix) {
  for (int64_t column = 0; column < matrix.columns; column += kLanes<T>) {
    for (int64_t next = 0; next < matrix.rows; next += 4) {
      const int64_t row = lesser<int64_t>(next, matrix.rows - 4);
      const auto four_at = [=](int64_t i) BOXOPS_LAMBDA -> const Box<T>& {
        return *reinterpret_cast<const Box<T>*>(source + row + i * column_stride);
      };
      const Box<Vec<T>> four = gather<Box, T>(four_at, column, matrix.columns);
      store(matrix[row] + column, four.x1), store(matrix[row + 1] + column, four.y1);
      store(matrix[row + 2] + column, four.x2), store(matrix[row + 3] + column, four.y2);
    }
  }
}

template <class T, class Number>
void copy_costs(const Number* source, int64_t row_stride, int64_t column_stride,
                const CostMatrix<T>& matrix) {
  if (column_stride == 1) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      convert_numbers(source + row * row_stride, matrix.columns, matrix[row]);
    }
    return;
  }
  if constexpr (std::is_same_v<Number, T>) {
    if (row_stride == 1 && matrix.rows >= 4) return copy_turned(source, column_stride, matrix);
  }
  // A few columns at a time, whose cache lines then serve the next rows too.
  constexpr int64_t kColumns = 64;
  for (int64_t first = 0; first < matrix.columns; first += kColumns) {
    const int64_t count = lesser(kColumns, matrix.columns - first);
    for (int64_t row = 0; row < matrix.rows; ++row) {
      Number adjacent[kColumns];
      const Number* const start = source + row * row_stride + first * column_stride;
      for (int64_t i = 0; i < count; ++i) adjacent[i] = start[i * column_stride];
      convert_numbers(adjacent, count, matrix[row] + first);
    }
  }
}

template <class Number>
void assign(const AssignmentProblem& problem, const Number* source, int64_t* out) {
  using T = std::conditional_t<std::is_same_v<Number, double>, double, float>;
  const bool turned = problem.rows > problem.columns;
  const CostMatrix<T> matrix(lesser(problem.rows, problem.columns),
                             greater(problem.rows, problem.columns));
  copy_costs(source, turned ? problem.column_stride : problem.row_stride,
             turned ? problem.row_stride : problem.column_stride, matrix);
  Scratch<int32_t> column_of(matrix.rows), row_of(matrix.columns);
  solve(matrix, T(problem.sign), problem.max_cost, column_of, row_of);
  convert_numbers<int64_t, int32_t>(turned ? row_of : column_of, problem.rows, out);
}

}  // namespace

void run(const AssignmentProblem& problem, int threads) {
  const int64_t count = problem.batch.count;
  const auto assign_range = [&](int64_t begin, int64_t end) {
    with_floats(problem.costs, [&](const auto* costs) {
      for (int64_t i = begin; i < end; ++i) {
        assign(problem, costs + problem.batch.offsets(i).first, problem.out + i * problem.rows);
      }
    });
  };
  // Where few rows want the same column, as in a tracker, a matrix takes little more than reading
  // it. If that makes the difference between sharing and not, the first one is timed.
  double each = nanoseconds_to_solve(problem.rows, problem.columns);
  const double easy = double(problem.rows) * double(problem.columns) * kEasyCostNanoseconds;
  int64_t done = 0;
  if (threads_for(count * each, threads) > threads_for(count * easy, threads)) {
    const double start = now();
    assign_range(0, ++done);
    each = greater(easy, lesser(now() - start, each));
  }
  const int64_t left = count - done;
  parallel_ranges(left, 1 + int64_t(kTaskNanoseconds / each), threads_for(left * each, threads),
                  [&](int64_t begin, int64_t end) { assign_range(done + begin, done + end); });
}

}  // namespace boxops::cpu::BOXOPS_TARGET
