// boxops._C: facts about the ops library, and its SIMD switch.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <string>
#include <vector>

#include "cpu/dispatch.h"

namespace {

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  while (const char* name = boxops::cpu::simd_target_name(int(names.size()))) names.push_back(name);
  return names;
}

void set_simd_target(const std::string& name) {
  const std::vector<std::string> names = simd_targets();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    throw pybind11::value_error(
        pybind11::str("the SIMD target must be one of {} on this processor, got {!r}")
            .format(names, name));
  }
  boxops::cpu::set_simd_target(int(found - names.begin()));
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  module.attr("version") = BOXOPS_VERSION;
  module.attr("compiler") = __VERSION__;
  module.attr("openmp") = _OPENMP;
  module.def("simd_targets", simd_targets);
  module.def("simd_target", [] { return simd_targets()[boxops::cpu::current_simd_target()]; });
  module.def("set_simd_target", set_simd_target);
}
