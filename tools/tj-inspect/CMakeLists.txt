# It reads the format itself, since the C API opens only files that this machine can run.
add_executable(tj-inspect Description.cpp Main.cpp Printing.cpp)
target_link_libraries(tj-inspect PRIVATE tj_runtime_core CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_options(tj-inspect PRIVATE -O1) # Both libraries are slow to optimize.
tj_package_target(tj-inspect bin)
