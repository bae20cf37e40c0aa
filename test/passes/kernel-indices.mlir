// RUN: tj-opt %s --tj-fuse --tj-to-plan --plan-simplify-indices --plan-split-reductions | FileCheck %s

// CHECK-LABEL: @merges_dense_axes
// CHECK: plan.index i0 < 12*s0
// CHECK-NEXT: plan.load b0[i0]
tj.graph @merges_dense_axes {
  %x = tj.input : f32[s0, 3, 4]
  %0 = tj.neg %x : f32[s0, 3, 4]
  tj.output %0 : f32[s0, 3, 4]
}

// CHECK-LABEL: @splits_an_index_that_a_reshape_divides
// CHECK-NOT: floordiv
// CHECK: plan.load b0[32*i0 + 160*i1 + i2]
tj.graph @splits_an_index_that_a_reshape_divides {
  %x = tj.input : f32[4, 5, 32]
  %0 = tj.transpose %x axes [1, 0, 2] : f32[4, 5, 32] -> f32[5, 4, 32]
  %1 = tj.reshape %0 : f32[5, 4, 32] -> f32[5, 128]
  tj.output %1 : f32[5, 128]
}

// CHECK-LABEL: @folds_a_batch_into_the_rows
// CHECK: plan.index i0 < s0*s1
// CHECK-NEXT: plan.index i1 < 32
// CHECK-NEXT: plan.index i2 < 8
// CHECK: plan.contract
tj.graph @folds_a_batch_into_the_rows {
  %x = tj.input : f32[s0, s1, 8]
  %w = tj.input : f32[8, 32]
  %0 = tj.broadcast %w : f32[8, 32] -> f32[s0, 8, 32]
  %1 = tj.matmul %x, %0 : f32[s0, s1, 8], f32[s0, 8, 32] -> f32[s0, s1, 32]
  tj.output %1 : f32[s0, s1, 32]
}

// CHECK-LABEL: @sums_halves_in_float32_chunks
// CHECK: plan.alloc : f32[13]
// CHECK: plan.index i1 < min(-8192*i0 + 100000, 8192)
// CHECK: plan.reduce "add" %{{.*}} over [i1] : f32[]
// CHECK: plan.reduce "add" %{{.*}} over [i0] : f32[]
// CHECK-NEXT: f32[] -> f16[]
tj.graph @sums_halves_in_float32_chunks {
  %x = tj.input : f16[1000, 100]
  %0 = tj.reduce_sum %x axes [0, 1] : f16[1000, 100] -> f16[]
  tj.output %0 : f16[]
}
