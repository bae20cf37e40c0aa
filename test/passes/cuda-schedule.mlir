// RUN: tj-opt %s --cuda-schedule | FileCheck %s --implicit-check-not=plan.stage --implicit-check-not=vector{{$}}
// RUN: tj-opt %s --emit=asm --target=cuda | FileCheck %s --check-prefix=PTX
// RUN: not tj-opt %s --cuda-schedule=target=avx2 2>&1 | FileCheck %s --check-prefix=WRONG

// WRONG: this pass does not serve the target 'avx2'

// CHECK-LABEL: @shares_a_row
// CHECK: plan.index i1 < 256 vector
// CHECK: %[[EXP:.*]] = tj.exp
// CHECK: plan.stage %[[EXP]] over [i1]
// PTX: .target sm_80
// PTX-NOT: .shared
// PTX: ld.global{{.*}}.v4
// PTX: shfl.sync.bfly
// PTX: st.global.v4
plan.kernel @shares_a_row typical [] {
  plan.index i0 < 100000
  plan.index i1 < 256
  %0 = plan.load b0[256*i0 + i1] : f32[]
  %1 = tj.exp %0 : f32[]
  %2 = plan.reduce "add" %1 over [i1] : f32[]
  %3 = tj.div %1, %2 : f32[]
  plan.store %3 to b1[256*i0 + i1] over [i0, i1] : f32[]
}

// CHECK-LABEL: @steps_across_columns
// CHECK: plan.index i0 < 1048576 vector
// PTX: .target sm_80
// PTX-NOT: shfl
plan.kernel @steps_across_columns typical [] {
  plan.index i0 < 1048576
  plan.index i1 < 100
  %0 = plan.load b0[i0 + 1048576*i1] : f32[]
  %1 = plan.reduce "add" %0 over [i1] : f32[]
  plan.store %1 to b1[i0] over [i0] : f32[]
}

// CHECK-LABEL: @shares_long_columns
// CHECK: plan.index i1 < 4096 vector
// PTX: .target sm_80
// PTX: bar.sync
plan.kernel @shares_long_columns typical [] {
  plan.index i0 < 1024
  plan.index i1 < 4096
  %0 = plan.load b0[i0 + 1024*i1] : f32[]
  %1 = plan.reduce "add" %0 over [i1] : f32[]
  plan.store %1 to b1[i0] over [i0] : f32[]
}
