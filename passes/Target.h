// What the emitters and the code generator know about a machine, as plain data.
#pragma once

#include "ops/DType.h"

namespace tj {

/// An attribute of an emitted function: LLVM need not search for cheaper ways to step its addresses.
constexpr std::string_view kAddressesAreFinal = "tracejit-addresses-are-final";

struct Target {
  std::string name;
  /// What a file calls the code, and the feature level that a machine needs to run it.
  std::string nameInFiles, level;
  bool runsHere = false;
  /// For LLVM.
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
  /// Sums of four products of bytes, and of two of bfloat16, as one instruction. "avx512-split" spells both out.
  bool hasByteDots = false, hasBfloatDots = false;
  /// LLVM's name for the first.
  std::string byteDotsIntrinsic;
  /// Sums of two products of bytes, which saturate at 16 bits.
  bool hasBytePairs = false;
  /// The narrowest element, in bytes, with a masked load and store; 0 if there is none.
  int narrowestMaskedBytes = 0;

  /// One core's second-level cache. Only "native" reads it from the host, so the others give the same code anywhere.
  std::int64_t l2Bytes = 0;

  /// The elements in one vector register.
  int lanes(DType dtype) const { return vectorBytes / byteWidth(dtype); }
  bool hasMasked(DType dtype) const { return narrowestMaskedBytes != 0 && byteWidth(dtype) >= narrowestMaskedBytes; }

  /// A name from docs/deployment.md; "avx512-split", the 512-bit emitters' code, split by LLVM to run on AVX2; or
  /// "native", the best for this CPU, which an empty name also gives. Throws `Error` for any other. They lie in one
  /// array, in the order in which a machine should prefer them.
  static const Target &lookUp(std::string_view name);
  /// The same for a pass that serves one kind of device.
  static const Target &lookUp(std::string_view name, bool isGpu);
};

} // namespace tj
