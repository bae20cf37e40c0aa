add_subdirectory(cublaslt)
add_subdirectory(driver)
