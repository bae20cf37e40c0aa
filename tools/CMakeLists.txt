add_subdirectory(tj-opt)
add_subdirectory(tj-run)
