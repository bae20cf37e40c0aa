add_subdirectory(tj-run)
