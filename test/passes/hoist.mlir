// RUN: tj-opt %s --tj-hoist=level=2 | FileCheck %s

// CHECK-LABEL: @moves_only_what_cannot_fail
// CHECK: tj.exp
// CHECK-NEXT: tj.while
// CHECK-NEXT: tj.gather
tj.graph @moves_only_what_cannot_fail {
  %x = tj.input : f32[2]
  %i = tj.input : i32[2]
  %final = tj.while for s0 < 3 (%total = %x : f32[2]) {
    %grown = tj.exp %x : f32[2]
    %picked = tj.gather %grown, %i : f32[2], i32[2] -> f32[2]
    %next = tj.add %total, %picked : f32[2]
    tj.yield %next : f32[2]
  }
  tj.output %final : f32[2]
}

// CHECK-LABEL: @multiplies_all_rows_at_once
// CHECK: tj.matmul {{.*}} -> f32[9, 2]
// CHECK-NEXT: tj.while
// CHECK-NOT: tj.matmul
tj.graph @multiplies_all_rows_at_once {
  %rows = tj.input : f32[9, 4]
  %weight = tj.input : f32[4, 2]
  %start = tj.input : f32[1, 2]
  %final = tj.while for s0 < 9 (%total = %start : f32[1, 2]) {
    %row = tj.slice %rows start [s0, 0] step [1, 1] : f32[9, 4] -> f32[1, 4]
    %product = tj.matmul %row, %weight : f32[1, 4], f32[4, 2] -> f32[1, 2]
    %next = tj.add %total, %product : f32[1, 2]
    tj.yield %next : f32[1, 2]
  }
  tj.output %final : f32[1, 2]
}
