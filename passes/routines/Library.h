// The machine code of the routines that kernels call.
#pragma once

#include "passes/Target.h"

namespace tj {

/// Routines.cpp as an ELF object, with a section for each function; for a GPU, cuda/Routines.cpp as LLVM bitcode.
std::string_view routinesFor(const Target &target);

} // namespace tj
