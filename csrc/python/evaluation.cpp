// The evaluator's core, on NumPy arrays.
#include <algorithm>
#include <limits>

#include "evaluation/evaluate.h"
#include "python/bindings.h"

namespace boxops::python {
namespace {

using namespace evaluation;

template <class T>
using NumPy = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::span<const T> span_of(const NumPy<T>& array) {
  return {array.data(), size_t(array.size())};
}

void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

// The arrays of a `boxops_numpy.dataset.Boxes`, kept alive while the core reads them.
struct Side {
  NumPy<double> xywh;
  NumPy<int32_t> images, labels;
  std::optional<NumPy<double>> corners;

  explicit Side(const py::object& boxes)
      : xywh(boxes.attr("xywh")), images(boxes.attr("images")), labels(boxes.attr("labels")) {
    if (!boxes.attr("corners").is_none()) corners.emplace(boxes.attr("corners"));
  }

  Boxes checked(int64_t classes) const {
    const int64_t count = labels.size();
    require(count <= std::numeric_limits<int32_t>::max(), "a side must have under 2**31 boxes");
    require(xywh.size() == 4 * count && images.size() == count &&
                (!corners || corners->size() == 8 * count),
            "a side's arrays differ in length");
    bool valid = true;
    for (const int32_t image : span_of(images)) valid &= image >= 0;
    for (const int32_t label : span_of(labels)) valid &= (label >= 0) & (label < classes);
    require(valid, "an image or a label is out of range");
    return {count, xywh.data(), corners ? corners->data() : nullptr, images.data(), labels.data()};
  }
};

py::tuple evaluate_arrays(int64_t classes, const py::object& truths, const NumPy<double>& areas,
                          const NumPy<bool>& ignored, const py::object& detections,
                          const NumPy<double>& scores, bool voc, const NumPy<double>& thresholds,
                          int counted, const NumPy<double>& area_ranges, const NumPy<int64_t>& caps,
                          const NumPy<double>& recall_points) {
  const Side truth_side(truths), detection_side(detections);
  require(bool(truth_side.corners) == bool(detection_side.corners), "only one side is rotated");
  const Problem problem{classes,        truth_side.checked(classes),     areas.data(),
                        ignored.data(), detection_side.checked(classes), scores.data()};
  const Rules rules{voc,           span_of(thresholds),   counted, span_of(area_ranges),
                    span_of(caps), span_of(recall_points)};
  const py::ssize_t ranges = rules.ranges(), levels = thresholds.size();
  require(areas.size() == problem.truths.count && ignored.size() == problem.truths.count &&
              scores.size() == problem.detections.count,
          "a side's arrays differ in length");
  require(0 <= counted && counted < levels && levels <= kMaxThresholds && 0 < ranges &&
              ranges <= kMaxAreaRanges && caps.size() > 0 && std::ranges::is_sorted(rules.caps),
          "a rule is out of range");

  NumPy<double> average_precision({py::ssize_t(classes), ranges, levels});
  NumPy<double> recall({py::ssize_t(classes), ranges, levels, caps.size()});
  NumPy<int64_t> counts({py::ssize_t(classes), py::ssize_t(3)});
  NumPy<int32_t> matches(scores.size());
  NumPy<double> curves({areas.size(), py::ssize_t(2)});
  const evaluation::Results results{average_precision.mutable_data(), recall.mutable_data(),
                                    counts.mutable_data(), matches.mutable_data(),
                                    curves.mutable_data()};
  const int team = threads();
  {
    const py::gil_scoped_release released;
    evaluate(problem, rules, results, team);
  }
  return py::make_tuple(average_precision, recall, counts, matches, curves);
}

}  // namespace

void bind_evaluation(py::module_& module) {
  module.attr("MAX_THRESHOLDS") = kMaxThresholds;
  module.attr("FALSE_POSITIVE") = kFalsePositive;
  module.def("evaluate", evaluate_arrays, py::arg("classes"), py::arg("truths"), py::arg("areas"),
             py::arg("ignored"), py::arg("detections"), py::arg("scores"), py::arg("voc"),
             py::arg("thresholds"), py::arg("counted"), py::arg("area_ranges"), py::arg("caps"),
             py::arg("recall_points"));
}

}  // namespace boxops::python
