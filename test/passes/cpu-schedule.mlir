// RUN: tj-opt %s --cpu-schedule=target=avx2 | FileCheck %s --implicit-check-not=plan.stage --implicit-check-not=vector{{$}}
// RUN: tj-opt %s --emit=loops --target=avx2 | FileCheck %s --check-prefix=AVX2
// RUN: tj-opt %s --emit=asm --target=avx512 | FileCheck %s --check-prefix=AVX512

// AVX2: vector<8xf32>
// AVX512: zmm

// CHECK-LABEL: @keeps_a_dear_row
// CHECK: plan.index i1 < 256 vector
// CHECK: %[[EXP:.*]] = tj.exp
// CHECK: plan.stage %[[EXP]] over [i1]
plan.kernel @keeps_a_dear_row typical [] {
  plan.index i0 < 100
  plan.index i1 < 256
  %0 = plan.load b0[256*i0 + i1] : f32[]
  %1 = tj.exp %0 : f32[]
  %2 = plan.reduce "add" %1 over [i1] : f32[]
  %3 = tj.div %1, %2 : f32[]
  plan.store %3 to b1[256*i0 + i1] over [i0, i1] : f32[]
}

// CHECK-LABEL: @runs_across_columns
// CHECK: plan.index i0 < 256 vector
plan.kernel @runs_across_columns typical [] {
  plan.index i0 < 256
  plan.index i1 < 100
  %0 = plan.load b0[i0 + 256*i1] : f32[]
  %1 = plan.reduce "add" %0 over [i1] : f32[]
  plan.store %1 to b1[i0] over [i0] : f32[]
}

// CHECK-LABEL: @runs_across_narrow_rows
// CHECK: plan.index i0 < 1000 vector
// CHECK: %[[ROW:.*]] = plan.load
// CHECK: plan.stage %[[ROW]] over [i1]
plan.kernel @runs_across_narrow_rows typical [] {
  plan.index i0 < 1000
  plan.index i1 < 3
  %0 = plan.load b0[3*i0 + i1] : f32[]
  %1 = plan.reduce "add" %0 over [i1] : f32[]
  plan.store %1 to b1[i0] over [i0] : f32[]
}

// CHECK-LABEL: @interleaves_repeated_pixels
// CHECK: plan.index i0 < 1000 vector
// CHECK: plan.stage %{{.*}} over [i1]
plan.kernel @interleaves_repeated_pixels typical [] {
  plan.index i0 < 1000
  plan.index i1 < 6
  %0 = plan.load b0[3*i0 + i1 - 3*floordiv(i1, 3)] : u8[]
  plan.store %0 to b1[6*i0 + i1] over [i0, i1] : u8[]
}

// CHECK-LABEL: @joins_narrow_rows
// CHECK: plan.index i0 < 100
// CHECK: plan.index i1 < 111 vector
// CHECK: plan.load b0[111*i0 + i1]
// CHECK: %[[CHANNEL:.*]] = plan.load b1
// CHECK: plan.stage %[[CHANNEL]] over [i1]
plan.kernel @joins_narrow_rows typical [] {
  plan.index i0 < 3700
  plan.index i1 < 3
  %0 = plan.load b0[3*i0 + i1] : f32[]
  %1 = plan.load b1[i1] : f32[]
  %2 = tj.sub %0, %1 : f32[]
  plan.store %2 to b2[3*i0 + i1] over [i0, i1] : f32[]
}

// CHECK-LABEL: @gathers_a_strided_operand_once
// CHECK: plan.index i1 < 500 vector
// CHECK: %[[COLUMN:.*]] = plan.load b1
// CHECK: plan.stage %[[COLUMN]] over [i1]
plan.kernel @gathers_a_strided_operand_once typical [] {
  plan.index i0 < 1000
  plan.index i1 < 500
  %0 = plan.load b0[i0] : f32[]
  %1 = plan.load b1[4*i1] : f32[]
  %2 = tj.add %0, %1 : f32[]
  plan.store %2 to b2[500*i0 + i1] over [i0, i1] : f32[]
}

// CHECK-LABEL: @joins_groups_with_their_channels
// CHECK: plan.index i2 < 78 vector
// CHECK: plan.load b0[78000*i0 + 78*i1 + i2]
// CHECK: %[[MEAN:.*]] = plan.load b1[13*i0 + floordiv(i2, 6)]
// CHECK: plan.stage %[[MEAN]] over [i2]
plan.kernel @joins_groups_with_their_channels typical [] {
  plan.index i0 < 3
  plan.index i1 < 1000
  plan.index i2 < 13
  plan.index i3 < 6
  %0 = plan.load b0[78000*i0 + 78*i1 + 6*i2 + i3] : f32[]
  %1 = plan.load b1[13*i0 + i2] : f32[]
  %2 = tj.sub %0, %1 : f32[]
  plan.store %2 to b2[78000*i0 + 78*i1 + 6*i2 + i3] over [i0, i1, i2, i3] : f32[]
}

// CHECK-LABEL: @shuffles_neighbouring_pixels
// CHECK: plan.index i0 < 1000 vector
plan.kernel @shuffles_neighbouring_pixels typical [] {
  plan.index i0 < 1000
  plan.index i1 < 2
  %0 = plan.load b0[4*i0 + i1] : f32[]
  %1 = plan.reduce "add" %0 over [i1] : f32[]
  plan.store %1 to b1[i0] over [i0] : f32[]
}
