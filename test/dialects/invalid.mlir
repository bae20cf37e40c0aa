// RUN: tj-opt %s --split-input-file --verify-diagnostics

tj.graph @main {
  %a = tj.input : f32[2]
  %b = tj.input : f32[3]
  // expected-error @+1 {{add: shapes differ: f32[2] and f32[3]}}
  %0 = tj.add %a, %b : f32[2], f32[3] -> f32[2]
}
// -----
tj.graph @main {
  %a = tj.input : i32[2]
  // expected-error @+1 {{exp: unsupported dtype: i32[2]}}
  %0 = tj.exp %a : i32[2]
}
// -----
tj.graph @main {
  %a = tj.input : f32[2, 3]
  // expected-error @+1 {{gives f32[2], not f32[3]}}
  %0 = tj.reduce_sum %a axes [1] : f32[2, 3] -> f32[3]
}
// -----
tj.graph @main {
  %a = tj.input : f32[2, 3]
  // expected-error @+1 {{the axes are not a permutation}}
  %0 = tj.transpose %a axes [1, 1] : f32[2, 3] -> f32[3, 3]
}
// -----
tj.graph @main {
  %a = tj.input : f32[4]
  // expected-error @+1 {{index 5 is out of range for axis 0}}
  %0 = tj.slice %a start [1] step [2] : f32[4] -> f32[3]
}
// -----
tj.graph @main {
  %a = tj.input : f32[4]
  // expected-error @+1 {{the number of elements changes: f32[4] to f32[5]}}
  %0 = tj.reshape %a : f32[4] -> f32[5]
}
// -----
tj.graph @main {
  %a = tj.input : f32[s0]
  // expected-error @+1 {{only an axis of size 1 can grow}}
  %0 = tj.broadcast %a : f32[s0] -> f32[4]
}
// -----
tj.graph @main {
  // expected-error @+1 {{uses the size s3, which no input or tj.bind_size before it decides}}
  %0 = tj.iota axes [0] : i32[s3]
}
// -----
tj.graph @main {
  %n = tj.input : i64[]
  %flag = tj.input : bool[]
  tj.while () {
    tj.bind_size %n as s0
    tj.test %flag : bool[]
    tj.yield
  }
  // expected-error @+1 {{uses the size s0}}
  %0 = tj.iota axes [0] : i32[s0]
}
// -----
tj.graph @main {
  %a = tj.input : f32[]
  // expected-error @+1 {{needs exactly one tj.test}}
  %0 = tj.while (%x = %a : f32[]) {
    tj.yield %x : f32[]
  }
}
// -----
tj.graph @main {
  %a = tj.input : f32[2]
  %0 = tj.neg %a : f32[2]
  // expected-error @+1 {{must write to a tj.input}}
  tj.write_back %a to %0 : f32[2]
}
// -----
tj.graph @main {
  // expected-error @+1 {{needs one stride for each axis}}
  %a = tj.input strides [1] : f32[2, 2]
}
// -----
tj.graph @main {
  %a = tj.input : f32[2]
  // expected-error @+1 {{must compute what it yields}}
  %0 = tj.fusion {
    tj.yield %a : f32[2]
  } : f32[2]
}
// -----
plan.kernel @kernel typical [] {
  plan.index i0 < 4
  // expected-error @+1 {{uses an index that no plan.index before it declares}}
  %0 = plan.load b0[i1] : f32[]
}
// -----
plan.kernel @kernel typical [] {
  plan.index i0 < 4
  %0 = plan.load b0[i0] : f32[]
  // expected-error @+1 {{must combine with add, mul, max or min}}
  %1 = plan.reduce "sub" %0 over [i0] : f32[]
}
// -----
plan.kernel @kernel typical [] {
  %0 = plan.load b0[0] : f32[]
  plan.store %0 to b1[0] over [] : f32[]
}
plan.program @main {
  %0 = plan.alloc : f32[]
  // expected-error @+1 {{has no buffer b1}}
  plan.launch @kernel "copy" (%0 : f32[]) sizes []
}
// -----
plan.program @main {
  %0 = plan.argument : f32[2]
  // expected-error @+1 {{needs a plan.alloc outside the arena}}
  plan.result %0 shape [2] : f32[2]
}

// -----

tj.graph @main {
  // expected-error @+1 {{of numbers and strings}}
  tj.custom_call "f" in "libops.so" with {flag = true}
}

// -----

plan.program @main {
  %0 = plan.argument : f32[2]
  // expected-error @+1 {{needs a type for each buffer}}
  plan.custom_call "f" in "libops.so" with {} (%0 : f32[2]) inputs 1 as []
}
