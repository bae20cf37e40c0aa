# The tests build these outside the checkout. They are here so that clang-tidy knows their flags.

add_executable(raw-runner EXCLUDE_FROM_ALL RawRunner.cpp)
add_executable(classify EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/c/classify.c)
add_executable(generate EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/c/generate/generate.c)
foreach(program raw-runner classify generate)
  target_link_libraries(${program} PRIVATE tracejit_runtime)
endforeach()
