cmake_minimum_required(VERSION 3.25.2)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
include(cmake/zig.cmake)
project(boxops VERSION ${version} LANGUAGES CXX)
boxops_adapt_rules_to_zig()

option(BOXOPS_PYTHON "Build the pybind11 module" ON)
option(BOXOPS_OPENMP "Take threads from OpenMP, and not from a pool of our own" ${LINUX})
option(BOXOPS_HARNESS "Build the CUDA kernels for the host, for the tests" OFF)
option(BOXOPS_WERROR "Treat warnings as errors" OFF)
option(BOXOPS_SANITIZE "Stop at the first memory error or undefined behavior, for the tests" OFF)
set(BOXOPS_OPENMP_RUNTIME "" CACHE FILEPATH "A libgomp to put into the wheel")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(APPLE)
  set(CMAKE_INSTALL_RPATH "@loader_path;@loader_path/../boxops_numpy;@loader_path/../torch/lib")
  set(CMAKE_BUILD_WITH_INSTALL_RPATH ON) # so that no tool has to edit a signed library
else()
  set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/../boxops_numpy")
endif()
# With RPATH in place of RUNPATH, the search also takes in Python's own. So under conda we load its
# libstdc++, and not the system's older one, beside which a later `import torch` would fail.
if(LINUX)
  add_link_options(LINKER:--disable-new-dtags)
endif()

include(cmake/torch.cmake)

# Puts a library into a Python package. To CMake, a Windows library is a RUNTIME file.
function(boxops_install_in package target)
  set(place DESTINATION ${package} COMPONENT python EXCLUDE_FROM_ALL)
  install(TARGETS ${target} LIBRARY ${place} RUNTIME ${place})
endfunction()

# Flags of all our code. Equal bits on every device need each multiply and add rounded on its own.
# Vectors never cross a library's boundary (psabi), and GCC 12 misjudges std::string (restrict).
add_library(boxops_flags INTERFACE)
target_include_directories(boxops_flags INTERFACE csrc)
target_compile_options(
  boxops_flags INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno>"
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi;-Wno-missing-braces>"
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${BOXOPS_WERROR}>>:-Werror>")
if(BOXOPS_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow)
  target_compile_options(boxops_flags INTERFACE
                         "$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-fno-sanitize-recover=all;-g1>")
  add_link_options(${sanitizers})
endif()

# The core: every op's checks and CPU kernels, and the evaluator. It needs neither torch nor Python.
add_library(
  boxops_core SHARED
  csrc/api/arguments.cpp
  csrc/api/assignment.cpp
  csrc/api/fusion.cpp
  csrc/api/matching.cpp
  csrc/api/names.cpp
  csrc/api/overlap.cpp
  csrc/api/polygons.cpp
  csrc/api/results.cpp
  csrc/api/suppression.cpp
  csrc/api/task_aligned.cpp
  csrc/cpu/dispatch.cpp
  csrc/cpu/scratch.cpp
  csrc/cpu/threads.cpp
  csrc/evaluation/evaluate.cpp)
target_link_libraries(boxops_core PUBLIC boxops_flags)
set_property(SOURCE csrc/evaluation/evaluate.cpp PROPERTY COMPILE_DEFINITIONS BOXOPS_TARGET=baseline)
if(BOXOPS_OPENMP)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_sources(boxops_core PRIVATE csrc/cpu/team_openmp.cpp)
  target_link_libraries(boxops_core PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
  # The OpenMP runtime is torch's if there is one, else the copy in a wheel, else the system's.
  set_target_properties(boxops_core PROPERTIES INSTALL_RPATH "$ORIGIN/../torch/lib;$ORIGIN")
  if(BOXOPS_OPENMP_RUNTIME)
    install(PROGRAMS "${BOXOPS_OPENMP_RUNTIME}" RENAME libgomp.so.1 DESTINATION boxops_numpy
            COMPONENT python EXCLUDE_FROM_ALL)
  endif()
else()
  find_package(Threads REQUIRED)
  target_sources(boxops_core PRIVATE csrc/cpu/team_pool.cpp)
  target_link_libraries(boxops_core PRIVATE Threads::Threads)
endif()
boxops_install_in(boxops_numpy boxops_core)

# The same kernel sources, once for each instruction set.
function(boxops_simd_target name)
  add_library(
    boxops_${name} OBJECT
    csrc/cpu/box_iou.cpp
    csrc/cpu/box_iou_backward.cpp
    csrc/cpu/fuse_boxes.cpp
    csrc/cpu/groups.cpp
    csrc/cpu/index.cpp
    csrc/cpu/kernels.cpp
    csrc/cpu/layout.cpp
    csrc/cpu/linear_assignment.cpp
    csrc/cpu/match_anchors.cpp
    csrc/cpu/match_boxes.cpp
    csrc/cpu/match_queries.cpp
    csrc/cpu/match_task_aligned.cpp
    csrc/cpu/matrix_solver.cpp
    csrc/cpu/merge_boxes.cpp
    csrc/cpu/multiclass_nms.cpp
    csrc/cpu/nms.cpp
    csrc/cpu/reader.cpp
    csrc/cpu/soft_nms.cpp)
  target_compile_definitions(boxops_${name} PRIVATE BOXOPS_TARGET=${name})
  target_compile_options(boxops_${name} PRIVATE -falign-loops=32 ${ARGN})
  target_link_libraries(boxops_${name} PRIVATE boxops_flags)
  target_link_libraries(boxops_core PRIVATE boxops_${name})
endfunction()

boxops_simd_target(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mbmi -mbmi2 -mf16c -mpopcnt)
  # GCC would copy a struct of vectors in halves, and reading one back whole then stalls.
  boxops_simd_target(avx2 ${avx2_flags} "$<$<CXX_COMPILER_ID:GNU>:-mmove-max=256;-mstore-max=256>")
  boxops_simd_target(avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl
                     "$<$<CXX_COMPILER_ID:GNU>:-mmove-max=512;-mstore-max=512>")
endif()

# From tensors to the core's ops. Each device's library links its own copy.
add_library(boxops_ops OBJECT csrc/torch/call.cpp csrc/torch/library.cpp csrc/torch/ops.cpp)
target_link_libraries(boxops_ops PUBLIC boxops_core boxops_torch)

# torch.ops.boxops on the CPU. It needs no Python.
add_library(boxops SHARED csrc/torch/cpu_library.cpp)
target_link_libraries(boxops PRIVATE boxops_ops)
boxops_install_in(boxops boxops)

include(cmake/cuda.cmake)
if(BOXOPS_HARNESS)
  add_subdirectory(tests/harness)
endif()

if(BOXOPS_PYTHON)
  include(cmake/pybind11.cmake)
  Python_add_library(_core MODULE WITH_SOABI csrc/python/call.cpp csrc/python/evaluation.cpp
                     csrc/python/module.cpp csrc/python/ops.cpp)
  target_link_libraries(_core PRIVATE boxops_core boxops_pybind11)
  target_compile_definitions(_core PRIVATE BOXOPS_VERSION="${PROJECT_VERSION}")
  # pybind11 is most of the work of compiling each file, so they are compiled as one.
  set_target_properties(_core PROPERTIES UNITY_BUILD ON)
  boxops_install_in(boxops_numpy _core)

  # What this build was made from, so that the tests can tell when it is out of date.
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" csrc/*.h csrc/*.cpp
       csrc/*.cuh csrc/*.cu)
  set(checksums "${PROJECT_BINARY_DIR}/sources.sha256")
  add_custom_command(
    OUTPUT "${checksums}" COMMAND "${CMAKE_COMMAND}" -E sha256sum ${sources} > "${checksums}"
    DEPENDS ${sources} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  add_custom_target(boxops_checksums ALL DEPENDS "${checksums}")
  install(FILES "${checksums}" DESTINATION boxops_numpy COMPONENT python EXCLUDE_FROM_ALL)
endif()

if(LINUX)
  include(cmake/package.cmake)
endif()
