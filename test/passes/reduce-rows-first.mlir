// RUN: tj-opt %s --tj-reduce-rows-first | FileCheck %s

// CHECK-LABEL: @short_groups
// CHECK: %[[ROWS:.*]] = tj.reduce_sum %{{.*}} axes [1]
// CHECK: tj.reduce_sum %[[ROWS]] axes [2]
tj.graph @short_groups {
  %x = tj.input : f32[2, 500, 13, 6]
  %0 = tj.reduce_sum %x axes [1, 3] : f32[2, 500, 13, 6] -> f32[2, 13]
  tj.output %0 : f32[2, 13]
}

// CHECK-LABEL: @long_groups_and_few_rows
// CHECK-COUNT-2: tj.reduce_max %{{.*}} axes [0, 2]
tj.graph @long_groups_and_few_rows {
  %x = tj.input : f32[500, 13, 64]
  %y = tj.input : f32[2, 13, 2]
  %0 = tj.reduce_max %x axes [0, 2] : f32[500, 13, 64] -> f32[13]
  %1 = tj.reduce_max %y axes [0, 2] : f32[2, 13, 2] -> f32[13]
  tj.output %0 : f32[13]
  tj.output %1 : f32[13]
}
