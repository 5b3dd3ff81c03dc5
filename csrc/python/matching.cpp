// Matching: of one image's tensors, and of many images' NumPy arrays.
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

// To be called without the GIL.
template <class T>
std::vector<Choice> optimal_choices(const Sides<T>& sides, int team) {
  const Options options = list_options(sides, team);
  auto [choices, tied] = choose_optimally(options, std::ssize(sides.truths));
  if (tied.empty()) return choices;

  const py::gil_scoped_acquire acquired;
  const size_t count = choices.size();
  std::vector<double> scores(count);
  for (size_t i = 0; sides.scores.data && i < count; ++i) {
    scores[i] = load_float<double>(sides.scores, i);
  }
  const py::tuple settled =
      py::module_::import("boxops._assignment")
          .attr("break_ties")(copy_of(options.starts), copy_of(options.truths),
                              copy_of(options.ious), sides.truths.size(), copy_of(tied),
                              copy_of(&sides.detections[0].x1, 4 * count), copy_of(scores));
  const NumPy<int32_t> rows(settled[0]), truths(settled[1]);
  const NumPy<double> ious(settled[2]);
  for (py::ssize_t i = 0; i < rows.size(); ++i) {
    choices.at(rows.at(i)) = ious.at(i) > 0 ? Choice{ious.at(i), truths.at(i)} : Choice{};
  }
  return choices;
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
  require(std::max(count, truth_count) <= kMaxCandidates, "a side must have under 2**31 boxes");
  Sides<T> sides{rows_of<Box<T>>(detections, count),
                 rows_of<Box<T>>(truths, truth_count),
                 {scores.is_none() ? nullptr : rows_of<char>(scores, count).data(),
                  wide_scores ? Dtype::f64 : Dtype::f32},
                 Iou(iou_threshold),
                 sizeof(Iou) < sizeof(T)};
  const bool mirrored = method == "best_detection";
  if (mirrored) std::swap(sides.detections, sides.truths);
  const int team = sides.detections.size() > kFewDetections ? threads() : 1;
  std::vector<Choice> choices;
  {
    const py::gil_scoped_release released;
    choices = method == "optimal"  ? optimal_choices(sides, team)
              : method == "greedy" ? choose_greedily(sides, team)
                                   : choose_best(sides, team);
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

// Both sides are in image order, and `counts` is [images, 2]. Returns each detection's truth, or
// -1, and their IoU.
py::tuple match_images(const NumPy<double>& detections, const NumPy<double>& scores,
                       const NumPy<double>& truths, const NumPy<int64_t>& counts) {
  const auto boxes_of = [](const NumPy<double>& xyxy) {
    return std::span(reinterpret_cast<const Box<double>*>(xyxy.data()), xyxy.size() / 4);
  };
  const auto found = boxes_of(detections), wanted = boxes_of(truths);
  require(std::ssize(found) == scores.size(), "a side's arrays differ in length");
  std::vector<int64_t> partners;
  std::vector<double> ious;
  for (size_t image = 0, first_truth = 0; image < size_t(counts.shape(0)); ++image) {
    const size_t first = ious.size(), count = counts.at(image, 0),
                 truth_count = counts.at(image, 1);
    require(count <= found.size() - first && truth_count <= wanted.size() - first_truth,
            "an image's count is out of range");
    const py::gil_scoped_release released;
    const Sides<double> sides{found.subspan(first, count),
                              wanted.subspan(first_truth, truth_count),
                              {scores.data() + first, Dtype::f64},
                              0,
                              false};
    for (const auto [iou, truth] : optimal_choices(sides, 1)) {
      partners.push_back(truth < 0 ? -1 : int64_t(first_truth) + truth);
      ious.push_back(iou);
    }
    first_truth += truth_count;
  }
  return py::make_tuple(copy_of(partners), copy_of(ious));
}

}  // namespace

void bind_matching(py::module_& module) {
  module.def("match_floats", match_tensors<float, float>);
  module.def("match_doubles", match_tensors<double, double>);
  module.def("match_integers", match_tensors<double, float>);
  module.def("match_images", match_images);
}

}  // namespace boxops::python
