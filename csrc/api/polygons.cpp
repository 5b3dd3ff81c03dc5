// Rotated boxes in the form that the evaluator keeps them in.
#include <utility>

#include "api/names.h"
#include "api/results.h"

namespace boxops::api {
namespace {

// Whether two edges cross, as they do when the corners are listed row by row. Such a quadrilateral
// turns left at two corners and right at the other two.
bool crosses_itself(const Quadrilateral<double>& q) {
  const auto edge = [&](int i) {
    return Arrow<double>{q.x[(i + 1) % 4] - q.x[i % 4], q.y[(i + 1) % 4] - q.y[i % 4]};
  };
  int lefts = 0, rights = 0;
  for (int i = 0; i < 4; ++i) {
    const double turn = cross(edge(i), edge(i + 1));
    lefts += turn > 0, rights += turn < 0;
  }
  return lefts == 2 && rights == 2;
}

// The same corners, in an order that goes round them.
Quadrilateral<double> untangled(const Quadrilateral<double>& q) {
  if (!crosses_itself(q)) return q;
  Quadrilateral<double> other = q;
  std::swap(other.x[1], other.x[2]), std::swap(other.y[1], other.y[2]);
  if (!crosses_itself(other)) return other;
  other = q;
  std::swap(other.x[2], other.x[3]), std::swap(other.y[2], other.y[3]);
  return other;
}

}  // namespace

void polygons(Call& call, View boxes, Text fmt) {
  const FormatRow& format = parse_format(fmt, Formats::any);
  if (!format.rotated) refuse("fmt", "be a rotated format", std::string(fmt));
  const BoxView view = box_view(boxes, format, "N");
  const int64_t count = boxes.size(0);
  auto* corners = allocate<Numbers<double, 8>>(call, 0, {count, 8}, Dtype::f64);
  auto* xywh = allocate<Numbers<double, 4>>(call, 1, {count, 4}, Dtype::f64);
  for (int64_t i = 0; i < count; ++i) {
    const auto q = untangled(Rotated::load<double>(view, i * view.box_stride));
    const Box<double> box = Rotated::sketch(q).box;
    corners[i] = {{q.x[0], q.y[0], q.x[1], q.y[1], q.x[2], q.y[2], q.x[3], q.y[3]}};
    xywh[i] = {{box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1}};
  }
}

}  // namespace boxops::api
