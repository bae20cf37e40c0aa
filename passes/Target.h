// What the emitters and the code generator know about a machine, as plain data.
#pragma once

#include "ops/DType.h"

namespace tj {

/// An attribute of an emitted function: LLVM need not search for cheaper ways to step its addresses.
constexpr std::string_view kAddressesAreFinal = "tracejit-addresses-are-final";

struct Target {
  std::string name;
  /// For LLVM. `cpu` is also the feature level that a machine needs to run the code.
  std::string triple, cpu, tune, features;

  /// Its threads are the lanes: registers hold scalars, and only loads and stores are `vectorBytes` wide.
  bool isGpu = false;
  int vectorBytes = 0;
  int vectorRegisters = 0;
  bool hasFma = false;
  /// Conversions between f16 and f32.
  bool hasF16c = false;
  /// Floor, ceiling and the like as one instruction.
  bool hasRound = false;
  /// AVX-512 instructions may be named outright. False for "avx512-split", though its vectors are as wide.
  bool hasAvx512 = false;
  /// The narrowest element, in bytes, with a masked load and store; 0 if there is none.
  int narrowestMaskedBytes = 0;

  /// One core's second-level cache, read from the host.
  std::int64_t l2Bytes = 0;

  /// The elements in one vector register.
  int lanes(DType dtype) const { return vectorBytes / byteWidth(dtype); }
  bool hasMasked(DType dtype) const { return narrowestMaskedBytes != 0 && byteWidth(dtype) >= narrowestMaskedBytes; }

  /// "x86-64", "avx2", "avx512", "cuda", or "avx512-split": the 512-bit emitters' code, split by LLVM to run on AVX2.
  /// An empty name gives the best that this machine runs. Throws `Error` for any other.
  static const Target &lookUp(std::string_view name);
  /// The same for a pass that serves one kind of device.
  static const Target &lookUp(std::string_view name, bool isGpu);
};

} // namespace tj
