#include "python/call.h"

#include <algorithm>

#include "cpu/dispatch.h"
#include "cpu/threads.h"

namespace boxops::python {
namespace {

// A call on fewer numbers is over sooner than the GIL could come back from another thread.
constexpr int64_t kLongCallElements = 2048;

int chosen_threads = 0;

struct Type {
  char kind;
  int bytes;
  Dtype dtype;
};

constexpr Type kTypes[]{{'f', 4, Dtype::f32}, {'f', 8, Dtype::f64}, {'i', 8, Dtype::i64},
                        {'f', 2, Dtype::f16}, {'i', 4, Dtype::i32}, {'i', 2, Dtype::i16},
                        {'i', 1, Dtype::i8},  {'u', 1, Dtype::u8},  {'u', 2, Dtype::u16},
                        {'u', 4, Dtype::u32}, {'u', 8, Dtype::u64}};

std::optional<Dtype> dtype_of(const py::dtype& type) {
  const char kind = type.kind();
  const auto bytes = type.itemsize();
  for (const Type& known : kTypes) {
    if (known.kind == kind && known.bytes == bytes) return known.dtype;
  }
  return std::nullopt;
}

std::string spell_dtype(const void* array) {
  return py::str(static_cast<const py::object*>(array)->attr("dtype"));
}

// The kernels would read the numbers under a mask as if they counted.
void refuse_masked(const char* name, py::handle array) {
  const bool is_subclass = Py_TYPE(array.ptr())->tp_base != &PyBaseObject_Type;
  if (is_subclass && py::module_::import("numpy.ma").attr("is_masked")(array).cast<bool>()) {
    api::refuse(name, "have no masked entries", "a masked array: leave them out, or fill them");
  }
}

py::array as_array(const char* name, py::handle value, ListAs list_as) {
  if (py::isinstance<py::array>(value)) {
    refuse_masked(name, value);
    return py::reinterpret_borrow<py::array>(value);
  }
  if (value.is_none()) api::refuse(name, "be an array", "None");
  try {
    const py::array array = py::module_::import("numpy").attr("asarray")(value);
    const char kind = array.dtype().kind();
    const bool is_list = py::isinstance<py::list>(value) || py::isinstance<py::tuple>(value);
    // As float32, an empty list leaves the result's type to the other arguments.
    if (is_list && array.size() == 0) return array.attr("astype")("f4");
    if (list_as == ListAs::floats && (kind == 'i' || kind == 'u') && !py::hasattr(value, "dtype")) {
      return array.attr("astype")("f8");
    }
    return array;
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_ValueError)) throw;
    const std::string message =
        std::string(name) + " must be an array, or lists of numbers whose rows are equally long";
    py::raise_from(error, PyExc_ValueError, message.c_str());
    throw py::error_already_set();
  }
}

// Whether the kernels can read it in place: in this machine's byte order, and with each number on
// a multiple of its size. A field of a packed record may not be.
bool is_plain(const py::array& array, const py::dtype& type) {
  uintptr_t offsets = uintptr_t(array.data());
  for (int d = 0; d < array.ndim(); ++d) offsets |= uintptr_t(array.strides()[d]);
  const char order = type.byteorder();
  return (order == '=' || order == '|') && (offsets & uintptr_t(type.itemsize() - 1)) == 0;
}

}  // namespace

int threads() {
  if (chosen_threads > 0) return chosen_threads;
  const auto modules = py::reinterpret_borrow<py::dict>(PyImport_GetModuleDict());
  if (!modules.contains("torch")) return cpu::default_threads();
  const py::object ask = py::getattr(modules["torch"], "get_num_threads", py::none());
  return ask.is_none() ? cpu::default_threads() : ask().cast<int>();
}

void set_threads(int count) { chosen_threads = count; }

api::View ArrayCall::view(const char* name, py::handle value, ListAs list_as) {
  py::array array = as_array(name, value, list_as);
  const py::dtype type = array.dtype();
  const std::optional<Dtype> dtype = dtype_of(type);
  if (dtype && !is_plain(array, type)) array = array.attr("astype")(type.attr("newbyteorder")("="));

  Argument& argument = argument_count_ < kUsualArguments ? arguments_[argument_count_++]
                                                         : more_arguments_.emplace_front();
  const size_t rank = array.ndim();
  const int shift = dtype ? std::countr_zero(size_t(type.itemsize())) : 0;
  for (size_t d = 0; d < rank; ++d) {
    argument.sizes[d] = array.shape()[d];
    argument.strides[d] = array.strides()[d] >> shift;
  }
  elements_ += array.size();
  const void* const data = array.data();
  argument.array = std::move(array);
  return {
      name,       data, dtype, {argument.sizes, rank}, {argument.strides, rank}, &argument.array,
      spell_dtype};
}

std::vector<api::View> ArrayCall::views(const char* name, py::handle values, ListAs list_as) {
  if (!py::isinstance<py::list>(values) && !py::isinstance<py::tuple>(values)) {
    throw py::type_error(py::str("{} must be a list with an array for each model, got {}")
                             .format(name, py::type::of(values).attr("__name__")));
  }
  std::vector<api::View> all;
  for (const py::handle value : values) {
    all.push_back(view(item_name(name, all.size()), value, list_as));
  }
  return all;
}

py::object ArrayCall::results() {
  const auto count =
      std::ranges::count_if(results_, [](const py::object& one) { return bool(one); });
  if (count == 1) return std::move(results_[0]);
  py::tuple all(count);
  for (int i = 0; i < count; ++i) all[i] = std::move(results_[i]);
  return all;
}

void* ArrayCall::allocate(int result, api::Sizes sizes, Dtype dtype) {
  const py::dtype type = dtype == Dtype::f32   ? py::dtype::of<float>()
                         : dtype == Dtype::f64 ? py::dtype::of<double>()
                                               : py::dtype::of<int64_t>();
  py::array array(type, sizes);
  elements_ += array.size();
  void* const data = array.mutable_data();
  results_[result] = std::move(array);
  return data;
}

void ArrayCall::run(AnyProblem problem) {
  if (elements_ < kLongCallElements) return cpu::run(problem, 1);
  const int team = threads();
  const py::gil_scoped_release released;
  cpu::run(problem, team);
}

}  // namespace boxops::python
