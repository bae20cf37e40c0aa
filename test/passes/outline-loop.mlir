// RUN: tj-opt %s --split-input-file --tj-fuse --tj-to-plan --plan-outline-kernels \
// RUN:   | FileCheck %s --implicit-check-not=plan.kernel

// Lengths and scalars that step with a loop become arguments of one kernel.
// CHECK: plan.kernel @kernel0
// CHECK:   plan.index i0 < s0
// CHECK:   plan.index_value v1 : f32[]
// CHECK: plan.launch @kernel0 {{.*}} sizes [20, 1065353216]
// CHECK: plan.launch @kernel0 {{.*}} sizes [23, 1082130432]
tj.graph @main {
  %0 = tj.constant 1.0 : f32[20]
  tj.output %0 : f32[20]
  %1 = tj.constant 2.0 : f32[21]
  tj.output %1 : f32[21]
  %2 = tj.constant 3.0 : f32[22]
  tj.output %2 : f32[22]
  %3 = tj.constant 4.0 : f32[23]
  tj.output %3 : f32[23]
}

// -----

// Lengths that double, as in the layers of a network, keep a kernel each.
// CHECK-COUNT-3: plan.kernel
tj.graph @main {
  %0 = tj.constant 1.0 : f32[64]
  tj.output %0 : f32[64]
  %1 = tj.constant 1.0 : f32[128]
  tj.output %1 : f32[128]
  %2 = tj.constant 1.0 : f32[256]
  tj.output %2 : f32[256]
}
