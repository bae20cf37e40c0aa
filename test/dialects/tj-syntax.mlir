// What is printed reads back as the same thing, in the custom form and in the generic one.
// RUN: tj-opt %s | tj-opt | FileCheck %s
// RUN: tj-opt %s --mlir-print-op-generic | tj-opt | FileCheck %s

// CHECK: tj.symbol s0 "batch" min 1 max 64 typical 8
tj.symbol s0 "batch" min 1 max 64 typical 8

tj.graph @main {
  // CHECK: tj.input "x" strides [v1, -1] : f32[s0, 6]
  %x = tj.input "x" strides [v1, -1] : f32[s0, 6]
  // CHECK: tj.require 2 <= s0
  // CHECK: tj.require s0 ne 5
  // CHECK: tj.require s0 - 2*floordiv(s0, 2) == 0
  tj.require 2 <= s0
  tj.require s0 ne 5
  tj.require s0 - floordiv(s0, 2) * 2 == 0
  // CHECK: start [s0 - 1, 1] step [-1, 2] : f32[s0, 6] -> f32[s0, 3]
  %slice = tj.slice %x start [s0 - 1, 1] step [-1, 2] : f32[s0, 6] -> f32[s0, 3]

  // CHECK: tj.constant 0.1 : f32[]
  // CHECK: tj.constant -0.0 : f64[]
  // CHECK: tj.constant 1.0e-30 : f32[]
  // CHECK: tj.constant -inf : f16[]
  // CHECK: tj.constant -128 : i8[]
  // CHECK: tj.constant 18446744073709551615 : u64[]
  // CHECK: tj.constant true : bool[]
  %a = tj.constant 0.1 : f32[]
  %b = tj.constant -0.0 : f64[]
  %c = tj.constant 1.0e-30 : f32[]
  %d = tj.constant -inf : f16[]
  %e = tj.constant -128 : i8[]
  %f = tj.constant 18446744073709551615 : u64[]
  %true = tj.constant true : bool[]

  // CHECK: tj.bind_size %{{.*}} as s2
  // CHECK: tj.iota axes [0] : i32[s2]
  %n = tj.size_value 2 * s0 : i64[]
  tj.bind_size %n as s2
  %iota = tj.iota axes [0] : i32[s2]

  // CHECK: tj.while (%[[CARRIED:.*]] = %{{.*}} : f32[]) {
  // CHECK:   tj.yield %[[CARRIED]] : f32[]
  %last = tj.while (%carried = %a : f32[]) {
    tj.test %true : bool[]
    tj.yield %carried : f32[]
  }
}
