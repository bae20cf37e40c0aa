# AddressSanitizer and UndefinedBehaviorSanitizer for all that follows. test/sanitizers/suite.sh runs the tests so.

# Python has no sanitizer, so it preloads the runtime, and every library must share that one.
set(sanitizers -fsanitize=address,undefined -shared-libsan)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-x86_64.so
                OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET sanitizer_runtime PARENT_PATH sanitizer_folder)
add_compile_options(${sanitizers} -fsanitize-address-outline-instrumentation -gline-tables-only -Qunused-arguments)
add_link_options(${sanitizers} LINKER:-rpath,${sanitizer_folder})

# Instrumented code is slow to compile. So nothing is optimized, and a folder's sources are one unit, as for clang-tidy.
function(tj_build_quickly directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX ^tj_routines) # They are parts of kernels.
  foreach(target IN LISTS targets)
    set_property(TARGET ${target} APPEND PROPERTY COMPILE_OPTIONS -O0)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX [[\.cpp$]])
    list(LENGTH sources count)
    if(count GREATER 2)
      set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
      foreach(source IN LISTS sources)
        cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${directory})
        cmake_path(GET source PARENT_PATH folder)
        cmake_path(GET folder FILENAME group)
        set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
        set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS)
      endforeach()
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    tj_build_quickly(${child})
  endforeach()
endfunction()
cmake_language(DEFER CALL tj_build_quickly ${PROJECT_SOURCE_DIR})
# That check reads the bytes before a function. A kernel has no mark there, and may be the first of its pages.
cmake_language(DEFER CALL set_property TARGET tj_runtime_core compiler-tests emitter-tests
               APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=function)
