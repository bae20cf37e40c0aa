// RUN: tj-opt %s --plan-memory | FileCheck %s

// CHECK-LABEL: @reuses_the_space_of_the_dead arena 832
// CHECK: plan.alloc at 0 : f32[100]
// CHECK: plan.alloc at 448 : f32[96]
// CHECK: plan.alloc at 0 : f32[96]
// CHECK: plan.alloc : f32[96]
plan.program @reuses_the_space_of_the_dead {
  %a = plan.alloc : f32[100]
  %b = plan.alloc : f32[96]
  plan.copy %a to %a : f32[100] to f32[100]
  %c = plan.alloc : f32[96]
  plan.copy %b to %c : f32[96] to f32[96]
  %result = plan.alloc : f32[96]
  plan.copy %c to %result : f32[96] to f32[96]
  plan.result %result shape [96] : f32[96]
}

// CHECK-LABEL: @keeps_what_a_loop_reads_until_it_ends arena 128
plan.program @keeps_what_a_loop_reads_until_it_ends {
  %outer = plan.alloc : bool[]
  plan.while {
    plan.test %outer : bool[]
    %inner = plan.alloc : bool[]
    plan.copy %inner to %inner : bool[] to bool[]
  }
}

// CHECK-LABEL: @shares_a_slot_among_symbolic_sizes arena 128*s0
// CHECK: plan.alloc at 0 : f32[s0, 32]
// CHECK: plan.alloc at 0 : f32[s0, 16]
// CHECK: plan.alloc : f32[s1]
plan.program @shares_a_slot_among_symbolic_sizes {
  %x = plan.argument : f32[s0]
  %count = plan.argument : i64[]
  %a = plan.alloc : f32[s0, 32]
  %b = plan.alloc : f32[s0, 16]
  plan.bind_size %count as s1 : i64[]
  %from_data = plan.alloc : f32[s1]
}
