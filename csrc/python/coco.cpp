// The columns of a JSON list of COCO annotations or results, as NumPy arrays.
#include "evaluation/coco.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <atomic>

#include "cpu/parallel.h"
#include "python/evaluation.h"

namespace boxops::python {
namespace {

using namespace evaluation;
using cpu::BOXOPS_TARGET::parallel_for;

constexpr size_t kPiecesPerThread = 16;  // at a time, so that they stay in the cache

// Where a piece's annotations go, and the whole list's numbers for its own.
struct Placement {
  py::ssize_t first_row;
  std::vector<int32_t> images, labels;
};

struct Columns {
  NumPy<int32_t> images, labels;
  NumPy<double> xywh, values;
  NumPy<bool> crowd, difficult;
  bool scored;
  py::ssize_t count = 0;
  Numbering image_ids, class_ids;
  std::vector<std::string> file_names;

  // Pages that are never written take no memory.
  Columns(py::ssize_t room, bool scored)
      : images(room),
        labels(room),
        xywh({room, py::ssize_t(4)}),
        values(room),
        crowd(scored ? 0 : room),
        difficult(scored ? 0 : room),
        scored(scored) {}

  Placement place(const Piece& piece) {
    Placement placement{count, {}, {}};
    count += std::ssize(piece.annotations);
    for (const Id& id : piece.images.ids) placement.images.push_back(image_ids.number(id));
    for (const Id& id : piece.classes.ids) placement.labels.push_back(class_ids.number(id));
    file_names.resize(image_ids.ids.size());
    for (size_t i = 0; i < piece.file_names.size(); ++i) {
      if (!piece.file_names[i].empty()) file_names[placement.images[i]] = piece.file_names[i];
    }
    return placement;
  }

  void fill(const Piece& piece, const Placement& placement) {
    py::ssize_t row = placement.first_row;
    for (const Annotation& annotation : piece.annotations) {
      images.mutable_data()[row] = placement.images[annotation.image];
      labels.mutable_data()[row] = placement.labels[annotation.label];
      std::copy_n(annotation.xywh, 4, xywh.mutable_data() + 4 * row);
      values.mutable_data()[row] = annotation.value;
      if (!scored) {
        crowd.mutable_data()[row] = annotation.crowd;
        difficult.mutable_data()[row] = annotation.difficult;
      }
      ++row;
    }
  }

  // The images' ids and file names, the classes' ids, and the arrays of `Detections` or `Truths`.
  py::tuple result() const {
    const std::vector<py::array> all{images, labels, xywh, values, crowd, difficult};
    py::list arrays;
    for (int i = 0; i < (scored ? 4 : 6); ++i) arrays.append(all[i][py::slice(0, count, 1)]);
    return py::make_tuple(image_ids.ids, file_names, class_ids.ids, arrays);
  }
};

// `spans` are the pieces' places in the open file. Returns None if one is not understood.
py::object read_coco(int file, const std::vector<std::pair<size_t, size_t>>& spans, bool scored) {
  size_t bytes = 0;
  for (const auto& [begin, end] : spans) bytes += end - begin;
  Columns columns(bytes / kLeastAnnotationBytes, scored);

  const int team = threads();
  std::vector<Piece> pieces(kPiecesPerThread * team);
  for (size_t first = 0; first < spans.size(); first += pieces.size()) {
    if (PyErr_CheckSignals()) throw py::error_already_set();
    pieces.resize(std::min(pieces.size(), spans.size() - first));
    std::atomic<bool> understood = true;
    {
      const py::gil_scoped_release released;
      parallel_for(std::ssize(pieces), team, [&](int64_t i) {
        const auto [begin, end] = spans[first + i];
        const bool is_first = first + i == 0, is_last = first + i + 1 == spans.size();
        if (!pieces[i].read(file, begin, end - begin, is_first, is_last, scored))
          understood = false;
      });
    }
    if (!understood) return py::none();
    std::vector<Placement> placements;
    for (const Piece& piece : pieces) placements.push_back(columns.place(piece));
    parallel_for(std::ssize(pieces), team,
                 [&](int64_t i) { columns.fill(pieces[i], placements[i]); });
  }
  return columns.result();
}

}  // namespace

void bind_coco(py::module_& module) { module.def("read_coco", read_coco); }

}  // namespace boxops::python
