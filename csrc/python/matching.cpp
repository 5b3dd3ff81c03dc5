// match_boxes. It reads tensors by their address, since it must work without NumPy; the optimal
// pairing, which needs SciPy anyway, takes arrays.
#include <algorithm>

#include "core/order.h"
#include "core/problems.h"
#include "cpu/sort.h"
#include "evaluation/match.h"
#include "python/evaluation.h"

namespace boxops::python {
namespace {

using namespace evaluation;
namespace kernels = cpu::BOXOPS_TARGET;

constexpr size_t kFewDetections = 256;  // not worth asking for the thread count

template <class T>
T rounded_threshold(double threshold, bool narrow) {
  return narrow ? nearest_float(threshold) : T(threshold);
}

void check_count(int64_t boxes) {
  require(boxes <= kMaxCandidates, "a side must have under 2**31 boxes");
}

// Of a contiguous CPU tensor whose rows are each a `Row`.
template <class Row>
std::span<Row> rows_of(py::handle tensor, int64_t count) {
  static const py::handle name = PyUnicode_InternFromString("data_ptr");
  const auto address = tensor.attr(name)().cast<uintptr_t>();
  require(address || !count, "match_boxes needs tensors that hold their numbers");
  return {reinterpret_cast<Row*>(address), size_t(count)};
}

template <class T, class Iou>
py::tuple match_tensors(py::handle detections, int64_t count, py::handle truths,
                        int64_t truth_count, py::handle scores, bool wide_scores,
                        std::string_view method, double iou_threshold,
                        const py::function& allocate) {
  check_count(std::max(count, truth_count));
  Sides<T> sides{rows_of<Box<T>>(detections, count),
                 rows_of<Box<T>>(truths, truth_count),
                 {scores.is_none() ? nullptr : rows_of<char>(scores, count).data(),
                  wide_scores ? Dtype::f64 : Dtype::f32},
                 rounded_threshold<T>(iou_threshold, sizeof(Iou) == 4),
                 sizeof(Iou) < sizeof(T)};
  const bool mirrored = method == "best_detection";
  if (mirrored) std::swap(sides.detections, sides.truths);
  const int team = sides.detections.size() > kFewDetections ? threads() : 1;
  std::vector<Choice> choices;
  {
    const py::gil_scoped_release released;
    choices = method == "greedy" ? choose_greedily(sides, team) : choose_best(sides, team);
  }

  cpu::Scratch<kernels::Item<uint32_t>> found(std::ssize(choices));  // detection, chooser
  int64_t size = 0;
  for (uint32_t i = 0; i < choices.size(); ++i) {
    found[size] = {mirrored ? uint32_t(choices[i].box) : i, i};
    size += choices[i].box >= 0;
  }
  if (mirrored) kernels::sort(found.data(), size);
  const py::tuple results = allocate(size);
  const auto pairs = rows_of<std::array<int64_t, 2>>(results[0], size);
  const auto ious = rows_of<Iou>(results[1], size);
  for (int64_t k = 0; k < size; ++k) {
    const auto [detection, i] = found[k];
    pairs[k] = {detection, mirrored ? int64_t(i) : choices[i].box};
    ious[k] = Iou(choices[i].iou);
  }
  return results;
}

// The IoUs that are above 0 and reach the threshold: the row starts, columns and values of a CSR
// matrix. `narrow` rounds them to float.
template <class T>
py::tuple list_overlaps(const NumPy<T>& detections, const NumPy<T>& truths, double iou_threshold,
                        bool narrow) {
  const auto boxes_of = [](const NumPy<T>& xyxy) {
    check_count(xyxy.size() / 4);
    return std::span(reinterpret_cast<const Box<T>*>(xyxy.data()), xyxy.size() / 4);
  };
  const T least = rounded_threshold<T>(iou_threshold, narrow);
  const Sides<T> sides{boxes_of(detections), boxes_of(truths), {}, least, narrow};
  Options options;
  {
    const py::gil_scoped_release released;
    options = list_options(sides);
  }
  return py::make_tuple(copy_of(options.starts), copy_of(options.truths), copy_of(options.ious));
}

}  // namespace

void bind_matching(py::module_& module) {
  module.def("match_floats", match_tensors<float, float>);
  module.def("match_doubles", match_tensors<double, double>);
  module.def("match_integers", match_tensors<double, float>);
  // Without conversion, or double arrays could reach the first.
  const auto boxes = py::arg().noconvert();
  module.def("list_overlaps", list_overlaps<float>, boxes, boxes, py::arg(), py::arg());
  module.def("list_overlaps", list_overlaps<double>, boxes, boxes, py::arg(), py::arg());
}

}  // namespace boxops::python
