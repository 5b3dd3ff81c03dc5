# Defines boxops_pybind11: the headers of the pybind11 package, or on a machine without it the copy
# that torch ships, so that an offline build needs torch alone.

if(CMAKE_CROSSCOMPILING)
  find_package(Python REQUIRED COMPONENTS Development.Module)
  set(Python_SOABI "") # it would name this machine's Python
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
endif()
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import pybind11; print(pybind11.get_include())"
  OUTPUT_VARIABLE pybind11_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(pybind11_headers pybind11/pybind11.h HINTS "${pybind11_hint}"
          "${BOXOPS_TORCH_DIR}/include" NO_CACHE REQUIRED)

add_library(boxops_pybind11 INTERFACE)
target_include_directories(boxops_pybind11 SYSTEM INTERFACE "${pybind11_headers}")
