// The launch sequences of the CUDA kernels. They enqueue their work and return. Only those whose
// result has a size that depends on the data wait, for that size.
#pragma once

#include <stdexcept>

#include "core/any_problem.h"
#include "cuda/context.h"

namespace boxops::cuda {

void run(const AnchorProblem& problem, Context& context);
void run(const AssignmentProblem& problem, Context& context);
void run(const GradientProblem& problem, Context& context);
void run(const IouProblem& problem, Context& context);
void run(const MergeProblem& problem, Context& context);
void run(const MulticlassProblem& problem, Context& context);
void run(const NmsProblem& problem, Context& context);
void run(const QueryProblem& problem, Context& context);
void run(const TaskAlignedProblem& problem, Context& context);

// An op without a launcher runs on the CPU, and never gets here.
template <class Problem>
void run(const Problem&, Context&) {
  throw std::logic_error("boxops has no CUDA kernel for this op");
}

inline void run_any(AnyProblem problem, Context& context) {
  std::visit([&](const auto* known) { run(*known, context); }, problem);
}

}  // namespace boxops::cuda
