// RUN: tj-opt %s --split-input-file --tj-prepare-weights | FileCheck %s

// CHECK: tj.graph @prepare
// CHECK:   tj.exp
// CHECK: tj.graph @main
// CHECK:   %[[DERIVED:.*]] = tj.weight derived 0 : f32[8]
// CHECK-NOT: tj.exp
// CHECK:   tj.broadcast %[[DERIVED]]
tj.graph @main {
  %x = tj.input : f32[100, 8]
  %w = tj.weight 0 : f32[8]
  %0 = tj.exp %w : f32[8]
  %1 = tj.broadcast %0 : f32[8] -> f32[100, 8]
  %2 = tj.mul %x, %1 : f32[100, 8]
  tj.output %2 : f32[100, 8]
}

// -----

// Two products share one packed copy, whose last panel is padded.
// CHECK: tj.graph @prepare
// CHECK:   tj.output %{{.*}} : f32[3, 8, 16, 1]
// CHECK-NOT: tj.output
// CHECK: tj.graph @main
// CHECK-COUNT-2: packed : f32[s0, 8], f32[8, 40]
tj.graph @main {
  %x = tj.input : f32[s0, 8]
  %y = tj.input : f32[s0, 8]
  %w = tj.weight 0 : f32[40, 8]
  %0 = tj.transpose %w axes [1, 0] : f32[40, 8] -> f32[8, 40]
  %1 = tj.matmul %x, %0 : f32[s0, 8], f32[8, 40] -> f32[s0, 40]
  %2 = tj.matmul %y, %0 : f32[s0, 8], f32[8, 40] -> f32[s0, 40]
  tj.output %1 : f32[s0, 40]
  tj.output %2 : f32[s0, 40]
}

// -----

// An outer product is far larger than its weights, and stays.
// CHECK-NOT: @prepare
// CHECK: tj.mul
tj.graph @main {
  %w = tj.weight 0 : f32[1000]
  %0 = tj.broadcast %w : f32[1000] -> f32[1000, 1000]
  %1 = tj.transpose %0 axes [1, 0] : f32[1000, 1000]
  %2 = tj.mul %0, %1 : f32[1000, 1000]
  tj.output %2 : f32[1000, 1000]
}
