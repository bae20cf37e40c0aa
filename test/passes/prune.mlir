// RUN: tj-opt %s --tj-simplify --tj-prune | FileCheck %s

// CHECK-LABEL: @leaves_the_check_to_a_gather_that_is_read_whole
// CHECK-NOT: tj.assert
tj.graph @leaves_the_check_to_a_gather_that_is_read_whole {
  %x = tj.input : i32[4]
  %i = tj.input : i32[2]
  %picked = tj.gather %x, %i : i32[4], i32[2] -> i32[2]
  tj.output %picked : i32[2]
}

// CHECK-LABEL: @checks_the_indices_of_a_gather_that_is_folded_away
// CHECK: tj.assert
// CHECK-NOT: tj.gather
tj.graph @checks_the_indices_of_a_gather_that_is_folded_away {
  %x = tj.input : i32[4]
  %i = tj.input : i32[2]
  %picked = tj.gather %x, %i : i32[4], i32[2] -> i32[2]
  %zero = tj.sub %picked, %picked : i32[2]
  tj.output %zero : i32[2]
}

// CHECK-LABEL: @checks_the_indices_of_a_gather_that_is_read_in_part
// CHECK: tj.assert
// CHECK: tj.gather
tj.graph @checks_the_indices_of_a_gather_that_is_read_in_part {
  %x = tj.input : i32[4]
  %i = tj.input : i32[2]
  %picked = tj.gather %x, %i : i32[4], i32[2] -> i32[2]
  %first = tj.slice %picked start [0] step [1] : i32[2] -> i32[1]
  tj.output %first : i32[1]
}

// CHECK-LABEL: @drops_a_carried_value_that_only_feeds_itself
// CHECK: tj.while for s0 < 3 (%{{.*}} = %{{[0-9]+}} : f32[2]) {
// CHECK-NEXT: tj.neg
// CHECK-NEXT: tj.yield
tj.graph @drops_a_carried_value_that_only_feeds_itself {
  %x = tj.input : f32[2]
  %final:2 = tj.while for s0 < 3 (%used = %x : f32[2], %unused = %x : f32[2]) {
    %a = tj.neg %used : f32[2]
    %b = tj.exp %unused : f32[2]
    tj.yield %a, %b : f32[2], f32[2]
  }
  tj.output %final#0 : f32[2]
}
