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

constexpr size_t kPiecesPerThread = 16;  // at a time, so that they stay in the cache

std::vector<int32_t> merged(Numbering& all, const Numbering& some) {
  std::vector<int32_t> numbers;
  for (const Id& id : some.ids) numbers.push_back(all.number(id));
  return numbers;
}

// Returns the images' ids and file names, the classes' ids, and the columns of `Detections` or
// `Truths`; or None if a piece is not understood.
py::object read_coco(const NumPy<uint8_t>& data,
                     const std::vector<std::pair<size_t, size_t>>& spans, bool scored) {
  const std::string_view list(reinterpret_cast<const char*>(data.data()), data.size());
  size_t done = 0;
  for (const auto& [begin, end] : spans) {
    require(done <= begin && begin <= end && end <= list.size(), "a piece is out of range");
    done = end;
  }
  // Pages that are never written take no memory.
  const py::ssize_t room = data.size() / kLeastAnnotationBytes;
  NumPy<int32_t> images(room), labels(room);
  NumPy<double> xywh({room, py::ssize_t(4)}), values(room);
  NumPy<bool> crowd(scored ? 0 : room), difficult(scored ? 0 : room);
  py::ssize_t count = 0;
  Numbering image_ids, class_ids;
  std::vector<std::string> file_names;

  const auto append = [&, images = images.mutable_data(), labels = labels.mutable_data(),
                       xywh = xywh.mutable_data(), values = values.mutable_data(),
                       crowd = crowd.mutable_data(),
                       difficult = difficult.mutable_data()](const Piece& piece) {
    const auto image_of = merged(image_ids, piece.images);
    const auto label_of = merged(class_ids, piece.classes);
    file_names.resize(image_ids.ids.size());
    for (size_t i = 0; i < image_of.size(); ++i) {
      if (!piece.file_names[i].empty()) file_names[image_of[i]] = piece.file_names[i];
    }
    for (const Annotation& row : piece.annotations) {
      images[count] = image_of[row.image];
      labels[count] = label_of[row.label];
      std::copy_n(row.xywh, 4, xywh + 4 * count);
      values[count] = row.value;
      if (!scored) crowd[count] = row.crowd, difficult[count] = row.difficult;
      ++count;
    }
  };

  const int team = threads();
  std::vector<Piece> pieces(std::min(spans.size(), kPiecesPerThread * team));
  for (size_t first = 0; first < spans.size(); first += pieces.size()) {
    pieces.resize(std::min(pieces.size(), spans.size() - first));
    std::atomic<bool> understood = true;
    {
      const py::gil_scoped_release released;
      cpu::BOXOPS_TARGET::parallel_for(std::ssize(pieces), team, [&](int64_t i) {
        const auto [begin, end] = spans[first + i];
        if (!pieces[i].read(list, begin, end, scored)) understood = false;
      });
    }
    if (!understood) return py::none();
    std::ranges::for_each(pieces, append);
  }

  py::list columns;
  for (const py::array& column : std::initializer_list<py::array>{images, labels, xywh, values}) {
    columns.append(column[py::slice(0, count, 1)]);
  }
  if (!scored) {
    columns.append(crowd[py::slice(0, count, 1)]);
    columns.append(difficult[py::slice(0, count, 1)]);
  }
  return py::make_tuple(image_ids.ids, file_names, class_ids.ids, columns);
}

}  // namespace

void bind_coco(py::module_& module) { module.def("read_coco", read_coco); }

}  // namespace boxops::python
