// RUN: tj-opt %s -O0 | FileCheck %s --check-prefix=O0 --implicit-check-not=tj.fusion
// RUN: tj-opt %s -O1 | FileCheck %s --check-prefix=O1 --implicit-check-not=tj.fusion
// RUN: tj-opt %s -O2 | FileCheck %s --check-prefix=O2 --implicit-check-not=tj.fusion
// O0-COUNT-3: tj.fusion
// O1-COUNT-2: tj.fusion
// O2-COUNT-1: tj.fusion

// RUN: tj-opt %s -O2 --mlir-print-ir-after-all --mlir-timing 2>&1 | FileCheck %s --check-prefix=WATCH
// WATCH: IR Dump After tj-simplify
// WATCH: IR Dump After tj-fuse
// WATCH: Total Execution Time

// RUN: tj-opt %s --emit=llvm | FileCheck %s --check-prefix=LLVM
// LLVM: define {{.*}} @kernel0

// Stopping at any stage and going on from its text gives a working file too.
// RUN: tj-opt %s --emit=file -o %t.tj
// RUN: tj-opt %s -O2 | tj-opt --emit=plan | tj-opt --emit=loops | tj-opt --emit=file -o %t.staged.tj
// RUN: tj-run %t.tj --random | FileCheck %s --check-prefix=RESULT
// RUN: tj-run %t.staged.tj --random | FileCheck %s --check-prefix=RESULT
// RESULT: y: f32[8, 4]

// RUN: not tj-opt %s --emit=file --target=z80 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: {{.*}}z80

// RUN: tj-opt %s --emit=asm --target=cuda | FileCheck %s --check-prefix=PTX
// PTX: .target sm_80
// PTX: .entry
// RUN: not tj-opt %s --tj-to-plan 2>&1 | FileCheck %s --check-prefix=ORDER
// ORDER: error: tj.exp is in no fusion; run tj-fuse first

tj.symbol s0 "batch" typical 8
tj.graph @main {
  %x = tj.input "x" : f32[s0, 4]
  %0 = tj.exp %x : f32[s0, 4]
  %1 = tj.exp %x : f32[s0, 4]
  %2 = tj.add %0, %1 : f32[s0, 4]
  tj.output %2 as "y" : f32[s0, 4]
}
