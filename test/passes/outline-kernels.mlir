// RUN: tj-opt %s --tj-fuse --tj-to-plan --plan-outline-kernels | FileCheck %s --implicit-check-not=plan.kernel

// Offsets that differ become an argument of one kernel; the offset that agrees stays a constant.
// CHECK: plan.kernel @kernel0
// CHECK:   plan.load b0[i0 + v0]
// CHECK:   plan.store %{{.*}} to b1[i0]
// CHECK: plan.launch @kernel0 {{.*}} sizes [8]
// CHECK: plan.launch @kernel0 {{.*}} sizes [24]
tj.graph @main {
  %x = tj.input : f32[4, 8]
  %y = tj.input : f32[4, 8]
  %0 = tj.slice %x start [1, 0] step [1, 1] : f32[4, 8] -> f32[1, 8]
  %1 = tj.slice %y start [3, 0] step [1, 1] : f32[4, 8] -> f32[1, 8]
  tj.output %0 : f32[1, 8]
  tj.output %1 : f32[1, 8]
}
