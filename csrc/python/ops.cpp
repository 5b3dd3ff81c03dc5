// The ops on arrays. The functions of boxops_numpy have their defaults and documentation.
#include <pybind11/stl.h>

#include "python/bindings.h"

namespace boxops::python {
namespace {

struct Parameter {
  const char* name;
  ListAs list_as;

  Parameter(const char* name, ListAs list_as = ListAs::given) : name(name), list_as(list_as) {}
};

template <class T>
constexpr const char* kKindOf = std::is_same_v<T, api::Text>      ? "a string"
                                : std::is_same_v<T, bool>         ? "a bool"
                                : std::is_same_v<T, int64_t>      ? "an integer"
                                : std::is_same_v<T, api::Limit>   ? "an integer or None"
                                : std::is_same_v<T, api::Weights> ? "a list of numbers or None"
                                : std::is_same_v<T, std::optional<double>> ? "a number or None"
                                                                           : "a number";

// A Python value as the type that an op takes. pybind11's own error would print every argument.
template <class T>
T argument(ArrayCall& call, const Parameter& parameter, py::handle value) {
  if constexpr (std::is_same_v<T, api::View>) {
    return call.view(parameter.name, value, parameter.list_as);
  } else if constexpr (std::is_same_v<T, std::vector<api::View>>) {
    return call.views(parameter.name, value, parameter.list_as);
  } else if constexpr (std::is_same_v<T, std::optional<api::View>>) {
    return value.is_none() ? T() : T(argument<api::View>(call, parameter, value));
  } else {
    if constexpr (std::is_same_v<T, api::Text>) {  // pybind11's own cast allocates memory
      Py_ssize_t size;
      if (const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size)) return T(text, size);
      PyErr_Clear();
    }
    try {
      return value.cast<T>();
    } catch (const py::cast_error&) {
      throw py::type_error(
          py::str("{} must be {}, got {!r:.60}").format(parameter.name, kKindOf<T>, value));
    }
  }
}

template <class>
using AnyValue = py::handle;

// Makes an op of csrc/api a function of positional arguments that returns the op's results.
template <class... Types>
void define(py::module_& module, const char* name, void (*op)(api::Call&, Types...),
            const std::array<Parameter, sizeof...(Types)>& parameters) {
  module.def(name, [op, parameters](AnyValue<Types>... values) {
    ArrayCall call;
    [&]<size_t... i>(std::index_sequence<i...>) {
      op(call, argument<std::decay_t<Types>>(call, parameters[i], values)...);
    }(std::index_sequence_for<Types...>{});
    return call.results();
  });
}

}  // namespace

void bind_ops(py::module_& module) {
  const Parameter scores("scores", ListAs::floats);
  define(module, "batched_nms", api::batched_nms,
         {"boxes", scores, "idxs", "iou_threshold", "max_output", "fmt", "metric"});
  define(module, "box_iou", api::box_iou, {"boxes1", "boxes2", "fmt", "metric", "aligned", "eps"});
  define(module, "fuse_boxes", api::fuse_boxes,
         {"boxes", scores, "labels", "weights", "iou_threshold"});
  define(module, "linear_assignment", api::linear_assignment,
         {Parameter("cost", ListAs::floats), "maximize", "max_cost"});
  define(module, "match_anchors", api::match_anchors,
         {"truths", "anchors", "high_threshold", "low_threshold", "allow_low_quality_matches"});
  define(module, "match_boxes", api::match_boxes,
         {"detections", "truths", "method", "iou_threshold", scores, "fmt"});
  define(module, "match_queries", api::match_queries,
         {Parameter("logits", ListAs::floats), "boxes", "truths", "labels", "class_weight",
          "l1_weight", "giou_weight", "class_cost", "alpha", "gamma", "fmt"});
  define(module, "match_task_aligned", api::match_task_aligned,
         {scores, "boxes", "points", "truths", "labels", "topk", "alpha", "beta", "min_size",
          "final_topk", "fmt"});
  define(module, "merge_boxes", api::merge_boxes,
         {"boxes", scores, "iou_threshold", "idxs", "metric", "method"});
  define(module, "multiclass_nms", api::multiclass_nms,
         {"boxes", scores, "score_threshold", "iou_threshold", "max_output", "multi_label",
          "class_agnostic", "max_candidates", "fmt", "metric"});
  define(module, "nms", api::nms,
         {"boxes", scores, "iou_threshold", "max_output", "fmt", "metric"});
  define(module, "polygons", api::polygons, {"boxes", "fmt"});
  define(module, "soft_nms", api::soft_nms,
         {"boxes", scores, "iou_threshold", "sigma", "score_threshold", "method", "idxs",
          "max_output"});
}

}  // namespace boxops::python
