// RUN: tj-opt %s --tj-form-fma | FileCheck %s

// CHECK-LABEL: @fuses_a_product_with_one_use
// CHECK: %[[NEG:.*]] = tj.neg
// CHECK-NEXT: tj.fma %[[NEG]]
// CHECK: tj.reduce_sum %{{.*}} axes [0] fused
tj.graph @fuses_a_product_with_one_use {
  %x = tj.input : f32[4]
  %0 = tj.mul %x, %x : f32[4]
  %1 = tj.sub %x, %0 : f32[4]
  %2 = tj.mul %1, %1 : f32[4]
  %3 = tj.reduce_sum %2 axes [0] : f32[4] -> f32[]
  tj.output %3 : f32[]
}

// CHECK-LABEL: @rounds_a_shared_product_once
// CHECK-NOT: tj.fma
tj.graph @rounds_a_shared_product_once {
  %x = tj.input : f32[4]
  %0 = tj.mul %x, %x : f32[4]
  %1 = tj.sub %0, %0 : f32[4]
  tj.output %1 : f32[4]
}
