# Defines boxops_torch: LibTorch's stable ABI. Torch's own CMake package is not used, because it
# demands a matching CUDA toolkit even of a CPU build.

set(BOXOPS_TORCH_DIR "" CACHE PATH "The folder with torch's include/ and lib/; default: ask Python")
if(NOT BOXOPS_TORCH_DIR)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE torch_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  # In conda's package the library is a link, and the headers are beside what it points to. On
  # Windows both are in the environment's Library folder.
  find_library(torch_library torch_cpu NO_CACHE NO_DEFAULT_PATH
               PATHS "${torch_package}/lib" "${torch_package}/../../../Library/lib")
  if(torch_package AND torch_library)
    file(REAL_PATH "${torch_library}" torch_library)
    get_filename_component(BOXOPS_TORCH_DIR "${torch_library}/../.." ABSOLUTE)
  endif()
endif()
if(NOT EXISTS "${BOXOPS_TORCH_DIR}/include/torch/csrc/stable/c/shim.h")
  message(FATAL_ERROR "boxops needs torch 2.10 or later, and found none in '${BOXOPS_TORCH_DIR}'. "
                      "Run `pip install 'torch>=2.10'`, or set BOXOPS_TORCH_DIR to a LibTorch.")
endif()

# Linked by name and with no run path: whoever loads boxops has loaded their own torch already.
add_library(boxops_torch INTERFACE)
target_include_directories(boxops_torch SYSTEM INTERFACE "${BOXOPS_TORCH_DIR}/include")
target_compile_definitions(boxops_torch INTERFACE TORCH_TARGET_VERSION=0x020a000000000000)
target_link_libraries(boxops_torch INTERFACE "-L${BOXOPS_TORCH_DIR}/lib" torch_cpu)
