// The list of kernels. Each has a struct that describes one checked call, and each device has an
// overload of `run` that takes that struct.
#pragma once

#include <variant>

namespace boxops {

struct AnchorProblem;
struct AssignmentProblem;
struct FuseProblem;
struct GradientProblem;
struct IouProblem;
struct MatchProblem;
struct MergeProblem;
struct MulticlassProblem;
struct NmsProblem;
struct QueryProblem;
struct SoftNmsProblem;
struct TaskAlignedProblem;

// clang-format off
using AnyProblem = std::variant<
    const AnchorProblem*,
    const AssignmentProblem*,
    const FuseProblem*,
    const GradientProblem*,
    const IouProblem*,
    const MatchProblem*,
    const MergeProblem*,
    const MulticlassProblem*,
    const NmsProblem*,
    const QueryProblem*,
    const SoftNmsProblem*,
    const TaskAlignedProblem*>;
// clang-format on

}  // namespace boxops
