# Static, so that the program needs only the runtime and the system's C and C++ libraries.
find_library(TJ_MINIZIP libminizip.a REQUIRED)
find_library(TJ_ZLIB libz.a REQUIRED)

add_executable(tj-run Array.cpp Main.cpp Npy.cpp Npz.cpp Ports.cpp Timing.cpp)
target_link_libraries(tj-run PRIVATE tracejit_runtime CLI11::CLI11 nlohmann_json::nlohmann_json ${TJ_MINIZIP} ${TJ_ZLIB})
target_compile_options(tj-run PRIVATE -O1) # CLI11 is slow to optimize, and the work is in the runtime.
tj_package_target(tj-run bin)
