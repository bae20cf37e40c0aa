// RUN: tj-opt %s --tj-split-concat --tj-fuse | FileCheck %s --implicit-check-not=tj.fusion

// CHECK-LABEL: @keeps_a_row_with_its_reduction
// CHECK: tj.fusion
tj.graph @keeps_a_row_with_its_reduction {
  %x = tj.input : f32[512, s0]
  %0 = tj.exp %x : f32[512, s0]
  %1 = tj.reduce_sum %0 axes [1] : f32[512, s0] -> f32[512]
  %2 = tj.reshape %1 : f32[512] -> f32[512, 1]
  %3 = tj.broadcast %2 : f32[512, 1] -> f32[512, s0]
  %4 = tj.div %0, %3 : f32[512, s0]
  tj.output %4 : f32[512, s0]
  tj.output %1 : f32[512]
}

// CHECK-LABEL: @stores_a_reduction_that_runs_in_chunks
// CHECK: tj.fusion stored "its reduction is shared out in chunks
// CHECK: tj.fusion
tj.graph @stores_a_reduction_that_runs_in_chunks {
  %x = tj.input : f32[100000, 64]
  %0 = tj.reduce_sum %x axes [0] : f32[100000, 64] -> f32[64]
  %1 = tj.broadcast %0 : f32[64] -> f32[100000, 64]
  %2 = tj.sub %x, %1 : f32[100000, 64]
  tj.output %2 : f32[100000, 64]
}

// CHECK-LABEL: @merges_siblings
// CHECK: tj.fusion
// CHECK: tj.yield %{{.*}}, %{{.*}} :
tj.graph @merges_siblings {
  %x = tj.input : f32[1000]
  %0 = tj.tanh %x : f32[1000]
  %1 = tj.neg %0 : f32[1000]
  %2 = tj.abs %0 : f32[1000]
  tj.output %1 : f32[1000]
  tj.output %2 : f32[1000]
}

// CHECK-LABEL: @stores_a_dear_value_that_is_broadcast
// CHECK: tj.fusion stored "it would be computed again for each element
// CHECK-NEXT: tj.exp
// CHECK: tj.fusion
tj.graph @stores_a_dear_value_that_is_broadcast {
  %x = tj.input : f32[1000, 100]
  %y = tj.input : f32[100]
  %0 = tj.exp %y : f32[100]
  %1 = tj.broadcast %0 : f32[100] -> f32[1000, 100]
  %2 = tj.add %x, %1 : f32[1000, 100]
  tj.output %2 : f32[1000, 100]
}

// CHECK-LABEL: @recomputes_a_cheap_value_and_stores_a_dear_one
// CHECK: tj.fusion stored "it is read at several indices
// CHECK-NEXT: tj.exp
// CHECK: tj.fusion
// CHECK-NEXT: tj.neg
tj.graph @recomputes_a_cheap_value_and_stores_a_dear_one {
  %x = tj.input : f32[100, 100]
  %y = tj.input : f32[100, 100]
  %dear = tj.exp %x : f32[100, 100]
  %cheap = tj.neg %y : f32[100, 100]
  %0 = tj.transpose %dear axes [1, 0] : f32[100, 100]
  %1 = tj.transpose %cheap axes [1, 0] : f32[100, 100]
  %2 = tj.add %dear, %0 : f32[100, 100]
  %3 = tj.add %cheap, %1 : f32[100, 100]
  %4 = tj.mul %2, %3 : f32[100, 100]
  tj.output %4 : f32[100, 100]
}

// CHECK-LABEL: @gives_a_matmul_its_epilogue_through_a_reshape
// CHECK: tj.fusion stored "a matmul or a gather reads it from memory"
// CHECK-NEXT: tj.neg
// CHECK: tj.fusion
// CHECK-NEXT: tj.matmul
// CHECK-NEXT: tj.reshape
// CHECK-NEXT: tj.tanh
tj.graph @gives_a_matmul_its_epilogue_through_a_reshape {
  %x = tj.input : f32[12, 8]
  %w = tj.input : f32[8, 32]
  %0 = tj.neg %x : f32[12, 8]
  %1 = tj.matmul %0, %w : f32[12, 8], f32[8, 32] -> f32[12, 32]
  %2 = tj.reshape %1 : f32[12, 32] -> f32[3, 4, 32]
  %3 = tj.tanh %2 : f32[3, 4, 32]
  tj.output %3 : f32[3, 4, 32]
}

// CHECK-LABEL: @computes_each_part_of_a_concatenation_in_place
// CHECK: tj.empty
// CHECK: tj.fusion
// CHECK-NEXT: tj.exp
// CHECK-NEXT: tj.update_slice %{{.*}} start [0]
// CHECK: tj.fusion
// CHECK-NEXT: tj.log
// CHECK-NEXT: tj.update_slice %{{.*}} start [s0]
tj.graph @computes_each_part_of_a_concatenation_in_place {
  %x = tj.input : f32[s0]
  %0 = tj.exp %x : f32[s0]
  %1 = tj.log %x : f32[s0]
  %2 = tj.concat %0, %1 axes [0] : f32[s0], f32[s0] -> f32[2*s0]
  tj.output %2 : f32[2*s0]
}

// CHECK-LABEL: @stays_out_of_a_loop
// CHECK: tj.fusion stored "its consumer is inside a loop or a branch"
// CHECK: tj.while
// CHECK: tj.fusion
tj.graph @stays_out_of_a_loop {
  %x = tj.input : f32[8]
  %flag = tj.input : bool[]
  %0 = tj.exp %x : f32[8]
  %1 = tj.while (%carried = %x : f32[8]) {
    tj.test %flag : bool[]
    %next = tj.add %carried, %0 : f32[8]
    tj.yield %next : f32[8]
  }
  tj.output %1 : f32[8]
}
