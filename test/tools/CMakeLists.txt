# For test/sanitizers/test_sanitizers.py.

set(reader ${PROJECT_SOURCE_DIR}/tools/tj-run)
add_executable(fuzz-arrays FuzzArrays.cpp ${reader}/Array.cpp ${reader}/Npy.cpp ${reader}/Npz.cpp)
target_link_libraries(fuzz-arrays PRIVATE tj_runtime_for_fuzzing ${TJ_MINIZIP} ${TJ_ZLIB})
set_target_properties(fuzz-arrays PROPERTIES UNITY_BUILD ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
set_source_files_properties(FuzzArrays.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # For clang-tidy to find its flags.
