// boxops_numpy._core: the core library for Python, with its build facts and switches.
#include <pybind11/stl.h>

#include <algorithm>
#include <string>
#include <vector>

#include "api/names.h"
#include "cpu/dispatch.h"
#include "cpu/threads.h"
#include "python/bindings.h"

namespace boxops::python {
namespace {

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  while (const char* name = cpu::simd_target_name(int(names.size()))) names.push_back(name);
  return names;
}

void set_simd_target(const std::string& name) {
  const std::vector<std::string> names = simd_targets();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    throw py::value_error(py::str("the SIMD target must be one of {} on this processor, got {!r}")
                              .format(names, name));
  }
  cpu::set_simd_target(int(found - names.begin()));
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.attr("version") = BOXOPS_VERSION;
  module.attr("compiler") = __VERSION__;
  module.attr("openmp") = cpu::openmp_version();
  module.attr("SUPPRESSION_METRICS") = py::tuple(py::cast(api::metric_names(kSuppression)));
  module.def("simd_targets", simd_targets);
  module.def("simd_target", [] { return simd_targets()[cpu::current_simd_target()]; });
  module.def("set_simd_target", set_simd_target);
  module.def("threads", threads);
  module.def("set_threads", set_threads);
  module.def("always_share", cpu::always_share);
  bind_evaluation(module);
  bind_ops(module);
}

}  // namespace boxops::python
