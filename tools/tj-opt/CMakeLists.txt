add_executable(tj-opt Main.cpp)
target_link_libraries(tj-opt PRIVATE tracejit_compiler)
tj_package_target(tj-opt bin)
