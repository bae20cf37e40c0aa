// RUN: tj-opt %s --tj-simplify | FileCheck %s

// CHECK-LABEL: @folds_constants_as_the_kernels_round
// CHECK-NEXT: tj.constant 0.33333334 : f32[4]
// CHECK-NEXT: tj.output
// CHECK-NEXT: tj.constant 144 : i32[]
tj.graph @folds_constants_as_the_kernels_round {
  %one = tj.constant 1.0 : f32[]
  %three = tj.constant 3.0 : f32[]
  %third = tj.div %one, %three : f32[]
  %wide = tj.broadcast %third : f32[] -> f32[4]
  tj.output %wide : f32[4]
  %byte = tj.constant 200 : u8[]
  %wrapped = tj.add %byte, %byte : u8[]
  %int = tj.cast %wrapped : u8[] -> i32[]
  tj.output %int : i32[]
}

// CHECK-LABEL: @keeps_what_nan_and_signed_zero_can_see
// CHECK: tj.mul
// CHECK: tj.sub
// CHECK: tj.add
tj.graph @keeps_what_nan_and_signed_zero_can_see {
  %x = tj.input : f32[4]
  %zero = tj.constant 0.0 : f32[4]
  %0 = tj.mul %x, %zero : f32[4]
  %1 = tj.sub %x, %x : f32[4]
  %2 = tj.add %x, %zero : f32[4]
  tj.output %0 : f32[4]
  tj.output %1 : f32[4]
  tj.output %2 : f32[4]
}

// CHECK-LABEL: @merges_repeats_and_drops_the_dead
// CHECK-NEXT: tj.input
// CHECK-NEXT: %[[ZERO:.*]] = tj.constant 0 : i32[4]
// CHECK-NEXT: tj.output %[[ZERO]]
tj.graph @merges_repeats_and_drops_the_dead {
  %x = tj.input : i32[4]
  %a = tj.abs %x : i32[4]
  %b = tj.abs %x : i32[4]
  %0 = tj.sub %a, %b : i32[4]
  tj.output %0 : i32[4]
}

// CHECK-LABEL: @merges_views
// CHECK-NEXT: %[[X:.*]] = tj.input
// CHECK-NEXT: tj.slice %[[X]] start [s0 - 2, 3] step [-1, 4]
tj.graph @merges_views {
  %x = tj.input : f32[s0, 10]
  %0 = tj.transpose %x axes [1, 0] : f32[s0, 10] -> f32[10, s0]
  %1 = tj.transpose %0 axes [1, 0] : f32[10, s0] -> f32[s0, 10]
  %2 = tj.slice %1 start [s0 - 1, 1] step [-1, 2] : f32[s0, 10] -> f32[s0, 5]
  %3 = tj.slice %2 start [1, 1] step [1, 2] : f32[s0, 5] -> f32[s0 - 1, 2]
  tj.output %3 : f32[s0 - 1, 2]
}

// CHECK-LABEL: @computes_before_broadcasting
// CHECK: tj.exp %{{.*}} : f32[4]
// CHECK-NEXT: tj.broadcast
tj.graph @computes_before_broadcasting {
  %x = tj.input : f32[4]
  %0 = tj.broadcast %x : f32[4] -> f32[100, 4]
  %1 = tj.exp %0 : f32[100, 4]
  tj.output %1 : f32[100, 4]
}

// CHECK-LABEL: @multiplies_only_by_an_exact_reciprocal
// CHECK: tj.constant 0.125
// CHECK-NEXT: tj.mul
// CHECK: tj.div
tj.graph @multiplies_only_by_an_exact_reciprocal {
  %x = tj.input : f32[4]
  %eight = tj.constant 8.0 : f32[4]
  %0 = tj.div %x, %eight : f32[4]
  %three = tj.constant 3.0 : f32[4]
  %1 = tj.div %0, %three : f32[4]
  tj.output %1 : f32[4]
}

// CHECK-LABEL: @keeps_a_cast_that_rounds
// CHECK-NEXT: tj.input
// CHECK-NEXT: f32[4] -> f16[4]
// CHECK-NEXT: f16[4] -> f32[4]
// CHECK-NEXT: tj.output
tj.graph @keeps_a_cast_that_rounds {
  %x = tj.input : f32[4]
  %0 = tj.cast %x : f32[4] -> f64[4]
  %1 = tj.cast %0 : f64[4] -> f16[4]
  %2 = tj.cast %1 : f16[4] -> f32[4]
  tj.output %2 : f32[4]
}
