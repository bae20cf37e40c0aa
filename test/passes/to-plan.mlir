// RUN: tj-opt %s --tj-fuse --tj-to-plan | FileCheck %s --implicit-check-not=plan.alloc --implicit-check-not=plan.copy

// CHECK-LABEL: @writes_only_the_slice
// CHECK: %[[CACHE:.*]] = plan.argument written
// CHECK: plan.compute "update_slice" (%{{.*}}, %[[CACHE]]
// CHECK: plan.store %{{.*}} to b1[i0 + 192]
tj.graph @writes_only_the_slice {
  %cache = tj.input : f32[100, 64]
  %row = tj.input : f32[1, 64]
  %0 = tj.update_slice %cache, %row start [3, 0] step [1, 1] : f32[100, 64], f32[1, 64] -> f32[100, 64]
  tj.write_back %0 to %cache : f32[100, 64]
}

// CHECK-LABEL: @copies_a_shifted_slice_and_not_the_whole
// CHECK: plan.alloc : f32[9]
tj.graph @copies_a_shifted_slice_and_not_the_whole {
  %x = tj.input : f32[1000]
  %0 = tj.slice %x start [0] step [1] : f32[1000] -> f32[9]
  %1 = tj.update_slice %x, %0 start [1] step [1] : f32[1000], f32[9] -> f32[1000]
  tj.write_back %1 to %x : f32[1000]
}

// CHECK-LABEL: @leaves_an_argument_that_is_not_written_back
// CHECK: plan.alloc : f32[8]
// CHECK-NEXT: plan.copy
tj.graph @leaves_an_argument_that_is_not_written_back {
  %x = tj.input : f32[8]
  %y = tj.input : f32[2]
  %0 = tj.update_slice %x, %y start [1] step [1] : f32[8], f32[2] -> f32[8]
  tj.output %0 : f32[8]
}

// CHECK-LABEL: @updates_state_in_place
// CHECK: plan.compute "neg" (%{{[0-9]+}} : f32[8])
tj.graph @updates_state_in_place {
  %x = tj.input : f32[8]
  %0 = tj.neg %x : f32[8]
  tj.write_back %0 to %x : f32[8]
}

// CHECK-LABEL: @lets_no_write_overtake_a_read
// CHECK: plan.alloc
// CHECK: plan.copy
tj.graph @lets_no_write_overtake_a_read {
  %x = tj.input : f32[8]
  %0 = tj.slice %x start [7] step [-1] : f32[8]
  %1 = tj.add %x, %0 : f32[8]
  tj.write_back %1 to %x : f32[8]
}

// CHECK-LABEL: @carries_state_in_one_buffer
// CHECK: %[[STATE:.*]] = plan.alloc
// CHECK-NEXT: plan.copy
// CHECK-NEXT: plan.while
// CHECK: plan.compute "exp" (%[[STATE]] : f32[8])
// CHECK: plan.result %[[STATE]] shape [2, 4]
tj.graph @carries_state_in_one_buffer {
  %x = tj.input : f32[8]
  %flag = tj.input : bool[]
  %0 = tj.while (%carried = %x : f32[8]) {
    tj.test %flag : bool[]
    %next = tj.exp %carried : f32[8]
    tj.yield %next : f32[8]
  }
  %1 = tj.reshape %0 : f32[8] -> f32[2, 4]
  tj.output %1 : f32[2, 4]
}
