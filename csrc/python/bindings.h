// The parts of boxops_numpy._core.
#pragma once

#include "python/call.h"

namespace boxops::python {

void bind_evaluation(py::module_& module);
void bind_ops(py::module_& module);

}  // namespace boxops::python
