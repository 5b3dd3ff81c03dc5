# Makes Zig's Clang the compiler: on Windows, whose own lacks the vector extensions that the kernels
# are written in, and to build for another system. It comes from the Python package `ziglang`, with
# a linker and a C++ library.

# For after `project`, which sets the rules that this changes.
macro(boxops_adapt_rules_to_zig)
  if(BOXOPS_CROSS STREQUAL "macos")
    set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared) # its linker cannot make a bundle
  elseif(CMAKE_HOST_WIN32)
    # Nothing may depend on Zig's own headers, which pip deletes after the build.
    string(REPLACE "-MD" "-MMD" CMAKE_DEPFILE_FLAGS_CXX "${CMAKE_DEPFILE_FLAGS_CXX}")
  endif()
endmacro()

set(BOXOPS_CROSS "" CACHE STRING "The system to build for: windows, macos or linux-aarch64")
if(BOXOPS_CROSS STREQUAL "windows")
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_SYSTEM_PROCESSOR AMD64)
  set(zig_target x86_64-windows-gnu)
elseif(BOXOPS_CROSS STREQUAL "macos")
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_SYSTEM_PROCESSOR arm64)
  set(zig_target aarch64-macos.14.0)
elseif(BOXOPS_CROSS STREQUAL "linux-aarch64")
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR aarch64)
  set(zig_target aarch64-linux-gnu.2.28)
elseif(BOXOPS_CROSS)
  message(FATAL_ERROR "BOXOPS_CROSS must be windows, macos or linux-aarch64, got ${BOXOPS_CROSS}.")
elseif(CMAKE_HOST_WIN32)
  set(zig_target x86_64-windows-gnu)
else()
  return()
endif()

find_program(Python_EXECUTABLE NAMES python python3 REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -X utf8 -c "import ziglang; print(ziglang.__path__[0])"
  OUTPUT_VARIABLE zig_package OUTPUT_STRIP_TRAILING_WHITESPACE ENCODING UTF8 ERROR_QUIET)
find_program(zig zig PATHS "${zig_package}" NO_DEFAULT_PATH NO_CACHE)
if(NOT zig)
  message(FATAL_ERROR "This build needs the compiler in the package `ziglang`, and "
                      "${Python_EXECUTABLE} has none. pyproject.toml names the version.")
endif()

# pip installs it in a new place for each build. So that the next build can reuse the object files,
# the command must not name that place.
if(NOT BOXOPS_CROSS)
  set(zig "${Python_EXECUTABLE}" -m ziglang)
endif()
set(CMAKE_CXX_COMPILER ${zig} c++ -target ${zig_target})
# Zig spends a minute on its C++ library for each new choice of optimization and debug information.
# With these flags, CMake's trial programs make the same choice as the build.
set(CMAKE_CXX_FLAGS_INIT "-O3 -s")
set(CMAKE_TRY_COMPILE_CONFIGURATION Release)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
