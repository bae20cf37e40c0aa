find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(tj-inspect)
add_subdirectory(tj-opt)
add_subdirectory(tj-run)
