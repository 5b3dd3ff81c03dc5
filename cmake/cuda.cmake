# The CUDA library, a second one so that the first loads beside any torch.

set(BOXOPS_CUDA "$ENV{BOXOPS_CUDA}" CACHE STRING "1 or 0; by default, whether CUDA can be built")
set(boxops_cuda_sources
    csrc/cuda/box_iou.cu
    csrc/cuda/box_iou_backward.cu
    csrc/cuda/match_anchors.cu
    csrc/cuda/match_task_aligned.cu
    csrc/cuda/multiclass_nms.cu
    csrc/cuda/nms.cu
    csrc/cuda/soft_nms.cu
    csrc/cuda/sort.cu)
list(TRANSFORM boxops_cuda_sources PREPEND "${PROJECT_SOURCE_DIR}/")

if(NOT BOXOPS_CUDA STREQUAL "" AND NOT BOXOPS_CUDA)
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  set(obstacle "no working nvcc was found (put it on the PATH, or set CUDACXX)")
elseif(NOT EXISTS "${BOXOPS_TORCH_DIR}/lib/libtorch_cuda.so")
  set(obstacle "the torch in ${BOXOPS_TORCH_DIR} has no CUDA")
else()
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    set(obstacle "nvcc is ${CMAKE_CUDA_COMPILER_VERSION}, and 12 or later is needed")
  endif()
endif()
if(obstacle AND BOXOPS_CUDA)
  message(FATAL_ERROR "BOXOPS_CUDA is set, but ${obstacle}.")
elseif(obstacle)
  message(STATUS "boxops: building without CUDA, because ${obstacle}")
  return()
endif()

# The local GPUs, else torch's variable, else a list whose PTX covers all later GPUs.
execute_process(
  COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
  OUTPUT_VARIABLE wanted RESULT_VARIABLE failed ERROR_QUIET)
set(version_pattern "[0-9]+\\.[0-9][af]?(\\+PTX)?")
if(failed OR NOT wanted MATCHES "${version_pattern}")
  set(wanted "$ENV{TORCH_CUDA_ARCH_LIST}")
endif()
if(NOT wanted MATCHES "${version_pattern}")
  set(wanted "7.5 8.0 9.0+PTX")
endif()
string(REGEX MATCHALL "${version_pattern}" architectures "${wanted}")
list(REMOVE_DUPLICATES architectures)
list(TRANSFORM architectures REPLACE "^([0-9]+)\\.(.+)$" "\\1\\2-real")
list(TRANSFORM architectures REPLACE "\\+PTX-real" "")
message(STATUS "boxops: CUDA architectures ${architectures}")

add_library(boxops_cuda SHARED ${boxops_cuda_sources} csrc/torch/cuda_library.cpp)
set_target_properties(
  boxops_cuda PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES "${architectures}"
                         CUDA_VISIBILITY_PRESET hidden)
target_compile_definitions(boxops_cuda PRIVATE USE_CUDA)
target_include_directories(boxops_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
set(nvcc_flags --fmad=false)
if(BOXOPS_WERROR)
  list(APPEND nvcc_flags --Werror=all-warnings -Xptxas=--warn-on-spills,--warning-as-error)
endif()
target_compile_options(boxops_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
# The CUDA runtime is linked in and hidden, so it need not be the version that torch uses.
target_link_libraries(boxops_cuda PRIVATE boxops_ops torch_cuda "-Wl,--exclude-libs,ALL")
install(TARGETS boxops_cuda LIBRARY DESTINATION boxops COMPONENT python EXCLUDE_FROM_ALL)
