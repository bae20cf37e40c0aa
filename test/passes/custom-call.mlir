// RUN: tj-opt %s | tj-opt --tj-simplify --tj-prune --tj-hoist | FileCheck %s

// CHECK-LABEL: @keeps_calls_with_effects
// CHECK: tj.custom_call "log" gpu "log_gpu" in "libops.so" with {scale = array<f64: 2.000000e+00>} (%{{.*}} : f32[2]) -> f32[2]
// CHECK-NEXT: tj.custom_call "log"
// CHECK-NEXT: tj.while
// CHECK-NEXT: tj.custom_call "tick" in "libops.so" with {}
tj.graph @keeps_calls_with_effects {
  %x = tj.input : f32[2]
  %a = tj.custom_call "log" gpu "log_gpu" in "libops.so" with {scale = array<f64: 2.0>} (%x : f32[2]) -> f32[2]
  %b = tj.custom_call "log" gpu "log_gpu" in "libops.so" with {scale = array<f64: 2.0>} (%x : f32[2]) -> f32[2]
  %final = tj.while for s0 < 3 (%unused = %x : f32[2]) {
    tj.custom_call "tick" in "libops.so" with {}
    tj.yield %unused : f32[2]
  }
}

// CHECK-LABEL: @drops_a_pure_call_that_only_feeds_itself
// CHECK-NOT: tj.custom_call
tj.graph @drops_a_pure_call_that_only_feeds_itself {
  %x = tj.input : f32[2]
  %final = tj.while for s0 < 3 (%unused = %x : f32[2]) {
    %next:2 = tj.custom_call pure "step" in "libops.so" with {} (%unused : f32[2]) -> f32[2], i32[]
    tj.yield %next#0 : f32[2]
  }
}
