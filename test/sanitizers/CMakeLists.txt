# The runtime again, under sanitizers, for test_sanitizers.py. Each copy is one unit, so that it builds quickly.

foreach(target tj_format tj_runtime_core tracejit_runtime)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX [[\.cpp$]])
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/runtime/)
  list(APPEND runtime_sources ${sources})
endforeach()

function(tj_add_sanitized_runtime name)
  add_library(${name} STATIC ${runtime_sources})
  add_dependencies(${name} tj_format) # For the schema's header.
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/runtime/include)
  target_compile_options(${name} PUBLIC -O1 -gline-tables-only ${ARGN})
  target_link_options(${name} PUBLIC ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

tj_add_sanitized_runtime(tj_runtime_for_threads -fsanitize=thread)
tj_add_sanitized_runtime(tj_runtime_for_fuzzing -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_definitions(tj_runtime_for_fuzzing PUBLIC FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
add_executable(many-callers ManyCallers.cpp)
target_link_libraries(many-callers PRIVATE tracejit_runtime)
add_executable(many-callers-sanitized ManyCallers.cpp)
target_link_libraries(many-callers-sanitized PRIVATE tj_runtime_for_threads)

add_executable(fuzz-loader FuzzLoader.cpp)
target_link_libraries(fuzz-loader PRIVATE tj_runtime_for_fuzzing)
target_link_options(fuzz-loader PRIVATE LINKER:--wrap=dlopen)
