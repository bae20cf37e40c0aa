// Compiles what a test emits, and runs it on memory that ends at a page nobody may touch.
#pragma once

#include "compiler/CodeGen.h"
#include "passes/emit/Builder.h"
#include "runtime/base/Files.h"
#include "runtime/base/ThreadPool.h"

#include "mlir/IR/Verifier.h"

#include <catch2/catch.hpp>
#include <sys/mman.h>

namespace tj::test {

/// Those that this machine can run.
inline std::vector<std::string> runnableTargets() {
  std::vector<std::string> names{"x86-64"};
  const Target &host = Target::lookUp("");
  if (host.hasFma)
    names.insert(names.end(), {"avx2", host.hasAvx512 ? "avx512" : "avx512-split"});
  return names;
}

class CompiledKernel {
public:
  CompiledKernel(const Target &target, llvm::function_ref<void(emit::Builder &)> emitBody)
      : code(runtime::Mapping::ofCode(compile(target, emitBody))) {}

  void operator()(std::vector<void *> buffers, std::vector<std::int64_t> sizes, std::int64_t begin = 0,
                  std::int64_t end = 1, void *scratch = nullptr) const {
    auto kernel = reinterpret_cast<runtime::Kernel>(const_cast<std::uint8_t *>(code.bytes().data()));
    REQUIRE(kernel(buffers.data(), sizes.data(), begin, end, scratch) == 0);
  }

private:
  static compiler::Blob compile(const Target &target, llvm::function_ref<void(emit::Builder &)> emitBody) {
    mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
    mlir::Location nowhere = mlir::UnknownLoc::get(&context);
    mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(nowhere);
    emit::Builder b(mlir::OpBuilder::atBlockEnd(module->getBody()), nowhere, "kernel", target);
    emitBody(b);
    b.finish();
    REQUIRE(mlir::succeeded(mlir::verify(*module)));
    return compiler::compileKernel(*module, target);
  }

  runtime::Mapping code;
};

enum class Edge : std::uint8_t { Start, End };

/// Zeroed elements, with a forbidden page right at one edge.
template <typename T> class FencedArray : public std::span<T> {
public:
  explicit FencedArray(std::size_t count, Edge edge = Edge::End)
      : bytes(llvm::alignTo(count * sizeof(T), kPage) + 2 * kPage),
        memory(static_cast<char *>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
    REQUIRE(mprotect(memory + kPage, bytes - 2 * kPage, PROT_READ | PROT_WRITE) == 0);
    char *first = edge == Edge::Start ? memory + kPage : memory + bytes - kPage - count * sizeof(T);
    std::span<T>::operator=({reinterpret_cast<T *>(first), count});
  }
  FencedArray(const FencedArray &) = delete;
  FencedArray &operator=(const FencedArray &) = delete;
  ~FencedArray() { munmap(memory, bytes); }

private:
  static constexpr std::size_t kPage = 4096;
  std::size_t bytes;
  char *memory;
};

} // namespace tj::test
