// boxops._evaluation: the native side of evaluation, matching and the command line. It loads
// without torch.
#include "python/evaluation.h"

#include <omp.h>

int boxops::python::threads() {
  const py::object torch = py::module_::import("sys").attr("modules").attr("get")("torch");
  return torch.is_none() ? omp_get_max_threads() : torch.attr("get_num_threads")().cast<int>();
}

PYBIND11_MODULE(_core, module) {
  module.attr("version") = BOXOPS_VERSION;
  boxops::python::bind_matching(module);
  boxops::python::bind_scoring(module);
  boxops::python::bind_suppression(module);
}
