# The tests build these two outside the checkout. They are here so that clang-tidy knows their flags.

add_executable(raw-runner EXCLUDE_FROM_ALL RawRunner.cpp)
add_executable(classify EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/c/classify.c)
foreach(program raw-runner classify)
  target_link_libraries(${program} PRIVATE tracejit_runtime)
endforeach()
