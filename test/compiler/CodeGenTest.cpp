// Kernels written by hand, taken to machine code and run.
#include "compiler/CodeGen.h"

#include "compiler/Compiler.h"
#include "ops/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/Host.h"
#include "runtime/base/ThreadPool.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Parser/Parser.h"

#include <catch2/catch.hpp>

namespace tj::compiler {
namespace {

using Vector = std::array<float, 8>;

class Fixture {
protected:
  Fixture() {
    context.loadDialect<mlir::arith::ArithDialect, mlir::LLVM::LLVMDialect, mlir::scf::SCFDialect,
                        mlir::vector::VectorDialect>();
  }

  /// A kernel that replaces each vector `%x` of its first buffer with the `%y` that `body` defines.
  mlir::OwningOpRef<mlir::ModuleOp> mapKernel(const std::string &body, const std::string &declarations = "") {
    auto module = mlir::parseSourceString<mlir::ModuleOp>("!v = vector<8xf32>\n" + declarations + R"(
      llvm.func @kernel(%buffers: !llvm.ptr, %sizes: !llvm.ptr, %begin: i64, %end: i64, %scratch: !llvm.ptr) -> i32 {
        %data = llvm.load %buffers : !llvm.ptr -> !llvm.ptr
        %one = arith.constant 1 : i64
        scf.for %i = %begin to %end step %one : i64 {
          %place = llvm.getelementptr %data[%i] : (!llvm.ptr, i64) -> !llvm.ptr, !v
          %x = llvm.load %place {alignment = 4} : !llvm.ptr -> !v
          )" + body + R"(
          llvm.store %y, %place {alignment = 4} : !v, !llvm.ptr
        }
        %success = arith.constant 0 : i32
        llvm.return %success : i32
      })",
                                                          &context);
    REQUIRE(module);
    return module;
  }

  mlir::OwningOpRef<mlir::ModuleOp> addKernel(int addend) {
    return mapKernel("%c = arith.constant dense<" + std::to_string(addend) + ".0> : !v\n %y = arith.addf %x, %c : !v");
  }

  static Vector run(const Blob &blob, Vector data) {
    runtime::Mapping code = runtime::Mapping::ofCode(blob);
    void *buffer = data.data();
    auto kernel = reinterpret_cast<runtime::Kernel>(const_cast<std::uint8_t *>(code.bytes().data()));
    REQUIRE(kernel(&buffer, nullptr, 0, 1, nullptr) == 0);
    return data;
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  const Target &host = Target::lookUp("");
};

TEST_CASE_METHOD(Fixture, "constants and tables travel with the code") {
  const Target &target = Target::lookUp(GENERATE("x86-64", "avx2", "avx512", "avx512-split"));
  auto module = mapKernel(
      R"(
      %table = llvm.mlir.addressof @table : !llvm.ptr
      %entry = llvm.getelementptr %table[%i] : (!llvm.ptr, i64) -> !llvm.ptr, f32
      %scalar = llvm.load %entry : !llvm.ptr -> f32
      %factor = vector.broadcast %scalar : f32 to !v
      %ramp = arith.constant dense<[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]> : !v
      %product = arith.mulf %x, %factor : !v
      %y = arith.addf %product, %ramp : !v)",
      "llvm.mlir.global internal constant @table(dense<[10.0, 20.0]> : tensor<2xf32>) : !llvm.array<2 x f32>");
  Blob blob = compileKernel(*module, target);
  if (runtime::missingFeatures(target.level).empty())
    CHECK(run(blob, {1, 1, 1, 1, 2, 2, 2, 2}) == Vector{10, 11, 12, 13, 24, 25, 26, 27});
}

TEST_CASE_METHOD(Fixture, "a batch keeps its order, and counts its kernels") {
  constexpr int kCount = 12;
  std::int64_t before = kernelsCompiled();
  KernelBatch batch(host);
  for (int i = 0; i < kCount; ++i)
    batch.add(*addKernel(i));
  std::vector<Blob> blobs = batch.finish();
  REQUIRE(blobs.size() == kCount);
  for (int i = 0; i < kCount; ++i)
    CHECK(run(blobs[i], {})[7] == static_cast<float>(i));
  CHECK(kernelsCompiled() - before == kCount);
}

TEST_CASE_METHOD(Fixture, "code does not depend on what was compiled before") {
  Blob first = compileKernel(*addKernel(1), host);
  compileKernel(*addKernel(2), host);
  CHECK(compileKernel(*addKernel(1), host) == first);
}

TEST_CASE_METHOD(Fixture, "only an explicit multiply-add is fused") {
  const Target &avx2 = Target::lookUp("avx2");
  CHECK_THAT(printAssembly(*mapKernel("%p = arith.mulf %x, %x : !v\n %y = arith.addf %p, %x : !v"), avx2),
             !Catch::Contains("vfmadd"));
  CHECK_THAT(printAssembly(*mapKernel("%y = vector.fma %x, %x, %x : !v"), avx2), Catch::Contains("vfmadd"));
  CHECK_THAT(printLlvmIr(*mapKernel("%y = vector.fma %x, %x, %x : !v"), avx2),
             Catch::Contains("define dso_local i32 @kernel"));
}

TEST_CASE_METHOD(Fixture, "a loop that fills memory does not become memset") {
  CHECK(run(compileKernel(*mapKernel("%y = arith.constant dense<0.0> : !v"), host), {1, 2}) == Vector{});
}

TEST_CASE_METHOD(Fixture, "a library call is refused by name") {
  CHECK_THROWS_WITH(compileKernel(*mapKernel("%y = arith.remf %x, %x : !v"), host),
                    Catch::Contains("undefined symbol 'fmodf'"));
  CHECK(run(compileKernel(*addKernel(3), host), {})[0] == 3);
}

TEST_CASE_METHOD(Fixture, "writable data is refused") {
  auto module = mapKernel("%state = llvm.mlir.addressof @state : !llvm.ptr\n %y = llvm.load %state : !llvm.ptr -> !v",
                          "llvm.mlir.global internal @state(dense<1.0> : !v) : !v");
  CHECK_THROWS_WITH(compileKernel(*module, host), Catch::Contains("is writable"));
}

TEST_CASE_METHOD(Fixture, "an op without a lowering is named") {
  auto module = mapKernel(R"(
      %zero = arith.constant dense<0.0> : vector<f32>
      %y, %total = vector.scan <add>, %x, %zero {inclusive = true, reduction_dim = 0} : !v, vector<f32>)");
  CHECK_THROWS_WITH(compileKernel(*module, host), Catch::Contains("vector.scan"));
}

} // namespace
} // namespace tj::compiler
