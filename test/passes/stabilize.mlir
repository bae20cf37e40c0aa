// RUN: tj-opt %s --tj-stabilize=remarks=true --verify-diagnostics | FileCheck %s
// RUN: tj-opt %s -O1 --strict-math --emit=simplified | FileCheck %s --check-prefix=STRICT

// CHECK-LABEL: @log_of_exp
// CHECK-NEXT: %[[X:.*]] = tj.input
// CHECK-NEXT: tj.output %[[X]]
// STRICT-LABEL: @log_of_exp
// STRICT: tj.exp
// STRICT-NEXT: tj.log
tj.graph @log_of_exp {
  %x = tj.input : f32[4]
  %0 = tj.exp %x : f32[4]
  // expected-remark @+1 {{log(exp(a)) is computed in its stable form}}
  %1 = tj.log %0 : f32[4]
  tj.output %1 : f32[4]
}

// CHECK-LABEL: @near_one
// CHECK: tj.expm1
// CHECK: tj.log1p
tj.graph @near_one {
  %x = tj.input : f32[4]
  %one = tj.constant 1.0 : f32[4]
  %0 = tj.exp %x : f32[4]
  // expected-remark @+1 {{exp(a) - 1}}
  %1 = tj.sub %0, %one : f32[4]
  %2 = tj.add %1, %one : f32[4]
  // expected-remark @+1 {{log(1 + a)}}
  %3 = tj.log %2 : f32[4]
  tj.output %3 : f32[4]
}

// CHECK-LABEL: @only_tensors_cancel
// CHECK: tj.div
// CHECK-NOT: tj.div
// CHECK: tj.select
tj.graph @only_tensors_cancel {
  %x = tj.input : f32[4]
  %0 = tj.div %x, %x : f32[4]
  // expected-remark @+1 {{y / y}}
  %1 = tj.div %x, %x tensors : f32[4]
  tj.output %0 : f32[4]
  tj.output %1 : f32[4]
}
