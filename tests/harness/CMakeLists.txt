# The CUDA kernels and their launch sequences, compiled for the host.

set_source_files_properties(${boxops_cuda_sources} PROPERTIES LANGUAGE CXX)
add_library(boxops_harness SHARED ${boxops_cuda_sources} library.cpp scheduler.cpp)
target_include_directories(boxops_harness PRIVATE .)
target_compile_definitions(boxops_harness PRIVATE BOXOPS_HARNESS)
# Fibers jump between stacks, which a fortified longjmp refuses. Kernels leave unused registers unset.
target_compile_options(boxops_harness PRIVATE -O1 -U_FORTIFY_SOURCE -fno-strict-aliasing -Wno-maybe-uninitialized)
target_link_libraries(boxops_harness PRIVATE boxops_ops)
