// The CPU kernels of batched_nms and soft_nms, on NumPy arrays.
#include <algorithm>

#include "cpu/kernels.h"
#include "cpu/scratch.h"
#include "python/evaluation.h"

namespace boxops::python {
namespace {

namespace kernels = cpu::BOXOPS_TARGET;

constexpr double kLeastSoftScore = 0.001;

// Returns whether each box stays, and the scores of those that do.
py::tuple suppress(const NumPy<double>& xyxy, const NumPy<double>& scores,
                   const NumPy<int64_t>& groups, double iou_threshold, const std::string& metric,
                   const std::string& soft, double sigma) {
  const int64_t count = scores.size();
  require(count <= kMaxCandidates, "there must be under 2**31 detections");
  require(xyxy.size() == 4 * count && groups.size() == count, "the arrays differ in length");
  const MetricName name = metric == "ios"    ? MetricName::ios
                          : metric == "diou" ? MetricName::diou
                                             : MetricName::iou;
  require(name != MetricName::iou || metric == "iou", "metric must be 'iou', 'ios' or 'diou'");
  NmsProblem problem{};
  problem.formula = {name, false, true};
  problem.boxes = {{xyxy.data(), Dtype::f64}, 4, 1, Format::xyxy, false};
  problem.scores = {{scores.data(), Dtype::f64}, 1};
  problem.labels = {{groups.data(), Dtype::i64}, 1};
  problem.count = problem.max_output = count;
  problem.iou_threshold = iou_threshold;

  NumPy<bool> mask(count);
  bool* const stays = mask.mutable_data();
  std::fill_n(stays, count, false);
  if (count == 0) return py::make_tuple(mask, scores);
  if (soft.empty()) {
    cpu::Scratch<uint32_t> kept(count);
    for (int64_t i = kernels::nms(problem, kept, threads()); i-- > 0;) stays[kept[i]] = true;
    return py::make_tuple(mask, scores[mask]);
  }
  cpu::Scratch<int64_t> kept(count);
  cpu::Scratch<double> decayed(count);
  const Decay decay{soft == "gaussian", sigma, iou_threshold};
  NumPy<double> lowered(count);
  double* const by_box = lowered.mutable_data();
  for (int64_t i = kernels::soft_nms({problem, decay, kLeastSoftScore, kept, {decayed, true}});
       i-- > 0;) {
    stays[kept[i]] = true;
    by_box[kept[i]] = decayed[i];
  }
  return py::make_tuple(mask, lowered[mask]);
}

}  // namespace

void bind_suppression(py::module_& module) {
  module.def("suppress", suppress, py::arg("xyxy"), py::arg("scores"), py::arg("groups"),
             py::arg("iou_threshold"), py::arg("metric"), py::arg("soft"), py::arg("sigma"));
}

}  // namespace boxops::python
