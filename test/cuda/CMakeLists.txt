add_subdirectory(driver)
add_subdirectory(libraries)
add_subdirectory(nccl)
