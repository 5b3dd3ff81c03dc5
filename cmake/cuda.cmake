# The CUDA library, a second one so that the first loads beside any torch.

set(BOXOPS_CUDA "$ENV{BOXOPS_CUDA}" CACHE STRING "1 or 0; by default, whether CUDA can be built")
set(boxops_cuda_sources
    csrc/cuda/box_iou.cu
    csrc/cuda/box_iou_backward.cu
    csrc/cuda/linear_assignment.cu
    csrc/cuda/match_anchors.cu
    csrc/cuda/match_queries.cu
    csrc/cuda/match_task_aligned.cu
    csrc/cuda/merge_boxes.cu
    csrc/cuda/multiclass_nms.cu
    csrc/cuda/nms.cu
    csrc/cuda/sort.cu)
list(TRANSFORM boxops_cuda_sources PREPEND "${PROJECT_SOURCE_DIR}/")

if(NOT BOXOPS_CUDA STREQUAL "" AND NOT BOXOPS_CUDA)
  return()
endif()

if(LINUX)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(NOT LINUX)
  set(obstacle "the CUDA kernels can be built only on Linux")
elseif(NOT CMAKE_CUDA_COMPILER)
  set(obstacle "no working nvcc was found (put it on the PATH, or set CUDACXX)")
elseif(NOT EXISTS "${BOXOPS_TORCH_DIR}/lib/libtorch_cuda.so")
  set(obstacle "the torch in ${BOXOPS_TORCH_DIR} has no CUDA")
else()
  # Before the language is enabled, which would fill this variable with nvcc's default.
  include(cmake/cuda_architectures.cmake)
  boxops_choose_architectures("${CMAKE_CUDA_COMPILER}" CMAKE_CUDA_ARCHITECTURES obstacle)
endif()
if(NOT obstacle)
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    set(obstacle "nvcc is ${CMAKE_CUDA_COMPILER_VERSION}, and 12 or later is needed")
  endif()
endif()
if(obstacle AND BOXOPS_CUDA)
  message(FATAL_ERROR "BOXOPS_CUDA is set, but ${obstacle}.")
elseif(obstacle)
  message(STATUS "boxops: building without CUDA, because ${obstacle}")
  # pip hides that line, so build_info() repeats it.
  file(WRITE "${PROJECT_BINARY_DIR}/no_cuda.txt" "${obstacle}")
  install(FILES "${PROJECT_BINARY_DIR}/no_cuda.txt" DESTINATION boxops COMPONENT python
          EXCLUDE_FROM_ALL)
  return()
endif()
message(STATUS "boxops: CUDA architectures ${CMAKE_CUDA_ARCHITECTURES}")

# The kernels see nothing of torch, so that a build with another copy of it can reuse them.
add_library(boxops_cuda_kernels OBJECT ${boxops_cuda_sources})
set_target_properties(boxops_cuda_kernels PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
target_compile_options(boxops_cuda_kernels PRIVATE --fmad=false)
if(BOXOPS_WERROR)
  target_compile_options(boxops_cuda_kernels PRIVATE --Werror=all-warnings
                                                     -Xptxas=--warn-on-spills,--warning-as-error)
endif()
target_link_libraries(boxops_cuda_kernels PRIVATE boxops_flags)

add_library(boxops_cuda SHARED csrc/torch/cuda_library.cpp $<TARGET_OBJECTS:boxops_cuda_kernels>)
target_compile_definitions(boxops_cuda PRIVATE USE_CUDA)
target_include_directories(boxops_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
# The CUDA runtime is linked in and hidden, so it need not be the version that torch uses.
target_link_libraries(boxops_cuda PRIVATE boxops_ops torch_cuda "-Wl,--exclude-libs,ALL")
boxops_install_in(boxops boxops_cuda)
