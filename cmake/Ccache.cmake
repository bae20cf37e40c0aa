# Compiles through ccache where it is installed, so that checkouts in different folders share their objects.

find_program(TJ_CCACHE ccache)
if(TJ_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_PCH_EXTSUM=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${TJ_CCACHE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    # CMake would also name the header's source, by an absolute path that ccache does not shorten.
    set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
  endif()
endif()

# A target that precompiles `header`, a path from the project's root that includes only outside headers, of the given
# version. The result holds absolute paths. So it is never cached itself, and ccache knows it by a checksum of its
# inputs.
function(tj_add_precompiled_header target header version)
  add_library(${target} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Pch.cpp)
  target_precompile_headers(${target} PRIVATE <${header}>)
  set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER "")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
  file(SHA256 ${PROJECT_SOURCE_DIR}/${header} checksum)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/cmake_pch.hxx.pch.sum "${checksum} ${version}\n")
endfunction()
