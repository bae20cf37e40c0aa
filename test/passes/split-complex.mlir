// RUN: tj-opt %s --split-input-file --tj-split-complex | FileCheck %s

// CHECK-LABEL: @keeps_parts_apart_between_ops
tj.graph @keeps_parts_apart_between_ops {
  // CHECK: %[[Z:.*]] = tj.input
  %z = tj.input : c64[8]
  // CHECK-DAG: %[[RE:.*]] = tj.real %[[Z]]
  // CHECK-DAG: %[[IM:.*]] = tj.imag %[[Z]]
  // CHECK: %[[NEG_RE:.*]] = tj.neg %[[RE]] : f32[8]
  // CHECK-NEXT: %[[NEG_IM:.*]] = tj.neg %[[IM]] : f32[8]
  %negated = tj.neg %z : c64[8]
  // CHECK-NEXT: %[[SUM_RE:.*]] = tj.add %[[NEG_RE]], %[[NEG_RE]]
  // CHECK-NEXT: %[[SUM_IM:.*]] = tj.add %[[NEG_IM]], %[[NEG_IM]]
  %sum = tj.add %negated, %negated : c64[8]
  // CHECK-NEXT: %[[SUM:.*]] = tj.complex %[[SUM_RE]], %[[SUM_IM]] : f32[8], f32[8] -> c64[8]
  // CHECK-NEXT: tj.output %[[SUM]]
  tj.output %sum : c64[8]
}

// -----

// CHECK-LABEL: @leaves_views_of_memory_whole
tj.graph @leaves_views_of_memory_whole {
  %z = tj.input : c128[8]
  // CHECK: %[[VIEW:.*]] = tj.reshape %{{.*}} : c128[8] -> c128[2, 4]
  %view = tj.reshape %z : c128[8] -> c128[2, 4]
  // CHECK-NEXT: tj.imag %[[VIEW]] : c128[2, 4] -> f64[2, 4]
  %part = tj.imag %view : c128[2, 4] -> f64[2, 4]
  tj.output %part : f64[2, 4]
}
