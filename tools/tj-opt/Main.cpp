// tj-opt. Its work is in the compiler library, which holds the only copy of LLVM.
#include "compiler/Compiler.h"

int main(int argc, char **argv) { return tj::compiler::optMain(argc, argv); }
