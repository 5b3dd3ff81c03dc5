// The way into the kernels of the SIMD target being compiled.
#include "core/any_problem.h"

namespace boxops::cpu::BOXOPS_TARGET {

// Each uses at most `threads` threads.
void run(const AnchorProblem& problem, int threads);
void run(const AssignmentProblem& problem, int threads);
void run(const FuseProblem& problem, int threads);
void run(const GradientProblem& problem, int threads);
void run(const IouProblem& problem, int threads);
void run(const MatchProblem& problem, int threads);
void run(const MergeProblem& problem, int threads);
void run(const MulticlassProblem& problem, int threads);
void run(const NmsProblem& problem, int threads);
void run(const QueryProblem& problem, int threads);
void run(const SoftNmsProblem& problem, int threads);
void run(const TaskAlignedProblem& problem, int threads);

void run_any(AnyProblem problem, int threads) {
  std::visit([=](const auto* known) { run(*known, threads); }, problem);
}

}  // namespace boxops::cpu::BOXOPS_TARGET
