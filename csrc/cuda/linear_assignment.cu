// linear_assignment: a block for each matrix, which it reads in place.
#include "cuda/matrix_solver.cuh"

namespace boxops::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kSolverThreads, 1)
    assign(const __grid_constant__ AssignmentProblem problem, const SolverWorkspace workspace) {
  const MatrixView matrix{problem.costs,      problem.batch.offsets(blockIdx.x).first,
                          problem.rows,       problem.columns,
                          problem.row_stride, problem.column_stride};
  const int32_t* const column_of = solve<T>(matrix, problem.sign, problem.max_cost, workspace);
  for (int64_t row = threadIdx.x; row < problem.rows; row += kSolverThreads) {
    problem.out[blockIdx.x * problem.rows + row] = column_of[row];
  }
}

}  // namespace

void run(const AssignmentProblem& problem, Context& context) {
  const int64_t blocks = problem.batch.count;
  launch<SolverShared>(problem.costs.dtype == Dtype::f64 ? assign<double> : assign<float>, blocks,
                       1, kSolverThreads, context, problem,
                       SolverWorkspace(blocks, greater(problem.rows, problem.columns), context));
}

}  // namespace boxops::cuda
