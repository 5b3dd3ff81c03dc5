// One call of an op on NumPy arrays.
#pragma once

#include <pybind11/numpy.h>

#include <array>

#include "api/ops.h"

namespace boxops::python {

namespace py = pybind11;

// The count of `set_num_threads`; without one, torch's if torch is imported, and else OpenMP's.
// Needs the GIL.
int threads();
void set_threads(int count);

// What a list's integers become. An array keeps its own type.
enum class ListAs { given, floats };

class ArrayCall final : public api::Call {
 public:
  ArrayCall() : Call(true) {}

  // Of an array, or of what NumPy makes one of. It lasts as long as this call.
  api::View view(const char* name, py::handle value, ListAs list_as);
  // Of each item of a list or a tuple.
  std::vector<api::View> views(const char* name, py::handle values, ListAs list_as);

  // The one result, or a tuple of them.
  py::object results();

  void* allocate(int result, api::Sizes sizes, Dtype dtype) override;
  void run(AnyProblem problem) override;

 private:
  static constexpr int kUsualArguments = 6;
  static constexpr int kMostDimensions = 64;  // NumPy's own limit

  struct Argument {
    py::object array;
    int64_t sizes[kMostDimensions], strides[kMostDimensions];
  };

  Argument arguments_[kUsualArguments];
  int argument_count_ = 0;
  std::forward_list<Argument> more_arguments_;  // only lists of arrays need these
  std::array<py::object, kMostResults> results_;
  int64_t elements_ = 0;  // of all arguments and results
};

}  // namespace boxops::python
