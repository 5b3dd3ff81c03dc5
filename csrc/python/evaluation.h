// What the parts of boxops._evaluation share. NumPy is not imported until an array is used.
#pragma once

#include <pybind11/numpy.h>

#include <span>
#include <vector>

namespace boxops::python {

namespace py = pybind11;

template <class T>
using NumPy = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::span<const T> span_of(const NumPy<T>& array) {
  return {array.data(), size_t(array.size())};
}

template <class T>
NumPy<T> copy_of(const std::vector<T>& values) {
  return NumPy<T>(std::ssize(values), values.data());
}

inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

// Torch's thread count if torch is imported, and else OpenMP's. Needs the GIL.
int threads();

void bind_matching(py::module_& module);
void bind_scoring(py::module_& module);
void bind_suppression(py::module_& module);

}  // namespace boxops::python
