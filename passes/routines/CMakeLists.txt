# Routines.cpp is compiled once for each level of x86-64 and for AArch64, and cuda/Routines.cpp to bitcode. Library.cpp
# holds the results as data.

add_library(tj_routines STATIC Library.cpp)

function(tj_embed_routines name source)
  add_library(tj_routines_${name} OBJECT ${source})
  # Kernels call nothing outside themselves, whatever the flags of the rest of the build.
  target_compile_options(
    tj_routines_${name} PRIVATE ${ARGN} -O2 -g0 -ffreestanding -ffp-contract=off
    -fno-asynchronous-unwind-tables -fno-exceptions -fno-lto -fno-profile-instr-generate -fno-coverage-mapping
    -fno-sanitize=all -fno-stack-protector -fno-strict-aliasing)
  add_dependencies(tj_routines tj_routines_${name})
  target_compile_definitions(tj_routines PRIVATE TJ_OBJECT_${name}="$<TARGET_OBJECTS:tj_routines_${name}>")
  set_property(SOURCE Library.cpp APPEND PROPERTY OBJECT_DEPENDS
               ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/tj_routines_${name}.dir/${source}.o)
endfunction()

foreach(level IN ITEMS x86-64 x86-64-v3 x86-64-v4)
  string(MAKE_C_IDENTIFIER ${level} name)
  tj_embed_routines(${name} Routines.cpp -march=${level} -mprefer-vector-width=512)
endforeach()
tj_embed_routines(neon Routines.cpp --target=aarch64-linux-gnu -mcmodel=tiny)
tj_embed_routines(cuda cuda/Routines.cpp --target=nvptx64-nvidia-cuda -march=sm_80 --cuda-feature=+ptx70 -emit-llvm
                  -fconvergent-functions -fno-unroll-loops -fno-vectorize -fno-slp-vectorize -Qunused-arguments)

# ccache does not see what #embed reads.
set_target_properties(tj_routines PROPERTIES CXX_COMPILER_LAUNCHER "")
target_compile_options(tj_routines PRIVATE -Wno-c23-extensions)
