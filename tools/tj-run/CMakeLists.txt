find_package(CLI11 REQUIRED)
add_executable(tj-run Main.cpp Npy.cpp)
target_link_libraries(tj-run PRIVATE tracejit_runtime CLI11::CLI11)
target_compile_options(tj-run PRIVATE -O1) # CLI11 is slow to optimize, and the work is in the runtime.
tj_package_target(tj-run bin)
