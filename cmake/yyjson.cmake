# Compiles yyjson's reader into `target`, from the C sources in the Python package of that name.
# Without them boxops reads the same files, only slower, so an offline build needs torch alone.
function(boxops_add_yyjson target)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('yyjson').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT EXISTS "${folder}/yyjson.c")
    message(STATUS "boxops: no yyjson package, so COCO files will be read more slowly")
    return()
  endif()
  add_library(boxops_yyjson OBJECT "${folder}/yyjson.c")
  set_source_files_properties("${folder}/yyjson.c" PROPERTIES LANGUAGE CXX)
  target_include_directories(boxops_yyjson SYSTEM INTERFACE "${folder}")
  target_compile_definitions(
    boxops_yyjson PUBLIC BOXOPS_YYJSON yyjson_api= YYJSON_DISABLE_WRITER YYJSON_DISABLE_UTILS
                         YYJSON_DISABLE_NON_STANDARD)
  target_sources(${target} PRIVATE csrc/evaluation/coco.cpp csrc/python/coco.cpp)
  target_link_libraries(${target} PRIVATE boxops_yyjson)
endfunction()
