#pragma once

#include <pybind11/pybind11.h>

// Adds the evaluator's core to the module.
void bind_evaluation(pybind11::module_& module);
