// Turns each `plan.compute` into a launch. Kernels that differ only in their symbols and offsets become one, so that an
// unrolled loop compiles its body once. An offset that all launches agree on stays a constant.
#include "passes/Passes.h"
#include "passes/plan/KernelBody.h"

#include <map>

using namespace mlir;

namespace tj {
namespace {

struct Instance {
  plan::ComputeOp compute;
  /// What the kernel's symbols stand for in the program.
  std::vector<Size> arguments = {};
  std::vector<Symbol::Kind> kinds = {};
};

bool isOfKernel(Symbol symbol) { return symbol.kind == Symbol::Kind::Loop || symbol.kind == Symbol::Kind::Gathered; }

Instance parametrize(plan::ComputeOp compute) {
  Instance instance{compute};
  auto addArgument = [&](const Size &value, Symbol::Kind kind) {
    instance.arguments.push_back(value);
    instance.kinds.push_back(kind);
    return Size(Symbol{kind, static_cast<std::int32_t>(instance.arguments.size()) - 1});
  };
  std::map<Symbol, Size> renamed;
  auto rename = [&](Symbol symbol) {
    if (isOfKernel(symbol))
      return Size(symbol);
    auto [entry, isNew] = renamed.try_emplace(symbol);
    if (isNew)
      entry->second = addArgument(Size(symbol), symbol.kind);
    return entry->second;
  };
  mapSizes(*compute.getBody(), [&](Operation *op, const Size &size) {
    if (!KernelBody::addressIn(op))
      return size.substitute(rename);
    Size offset = size.substitute([](Symbol symbol) { return isOfKernel(symbol) ? Size(0) : Size(symbol); });
    Size moving = (size - offset).substitute(rename);
    return moving + addArgument(offset, Symbol::Kind::Integer);
  });
  return instance;
}

/// Equal for equal kernels, as MLIR keeps one copy of each name, type and set of attributes.
std::vector<const void *> structureOf(Block &body) {
  std::vector<const void *> structure;
  DenseMap<Value, std::uintptr_t> numbers;
  for (Operation &op : body) {
    structure.push_back(op.getName().getAsOpaquePointer());
    structure.push_back(op.getAttrDictionary().getAsOpaquePointer());
    for (Value operand : op.getOperands())
      structure.push_back(reinterpret_cast<const void *>(numbers.at(operand))); // NOLINT(performance-no-int-to-ptr)
    for (Value result : op.getResults()) {
      structure.push_back(result.getType().getAsOpaquePointer());
      numbers.try_emplace(result, numbers.size());
    }
  }
  return structure;
}

void outline(ArrayRef<Instance> instances, StringRef name, const ir::SizeEstimates &estimates) {
  const Instance &model = instances.front();
  std::vector<Size> replacements;
  SmallVector<std::size_t> passed;
  SmallVector<std::int64_t> typical;
  for (auto [slot, argument] : llvm::enumerate(model.arguments)) {
    if (argument.isConstant() &&
        llvm::all_of(instances, [&](const Instance &other) { return other.arguments[slot] == argument; })) {
      replacements.push_back(argument);
      continue;
    }
    replacements.emplace_back(Symbol{model.kinds[slot], static_cast<std::int32_t>(passed.size())});
    passed.push_back(slot);
    std::optional<Symbol> symbol = argument.asSymbol();
    typical.push_back(symbol ? estimates.of(*symbol) : 0);
  }

  plan::ComputeOp first = model.compute;
  OpBuilder builder(first->getParentOfType<plan::ProgramOp>());
  auto kernel = plan::KernelOp::create(builder, first.getLoc(), name, typical);
  kernel.getBodyRegion().takeBody(first.getBodyRegion());
  mapSizes(*kernel.getBody(), [&](Operation *, const Size &size) {
    return size.substitute(
        [&](Symbol symbol) { return isOfKernel(symbol) ? Size(symbol) : replacements[symbol.index]; });
  });
  for (const Instance &instance : instances) {
    plan::ComputeOp compute = instance.compute;
    std::vector<Size> sizes;
    for (std::size_t slot : passed)
      sizes.push_back(instance.arguments[slot]);
    builder.setInsertionPoint(compute);
    plan::LaunchOp::create(builder, compute.getLoc(), name, compute.getBuffers(), sizes, compute.getLabel(),
                           ir::SizesAttr());
    compute.erase();
  }
}

} // namespace

void outlineKernels(ModuleOp module, const PassOptions &) {
  std::map<std::vector<const void *>, std::size_t> numberOf;
  std::vector<std::vector<Instance>> kernels;
  module.walk([&](plan::ComputeOp compute) {
    Instance instance = parametrize(compute);
    std::size_t number = numberOf.try_emplace(structureOf(*compute.getBody()), kernels.size()).first->second;
    kernels.resize(numberOf.size());
    kernels[number].push_back(std::move(instance));
  });
  ir::SizeEstimates estimates(module);
  std::size_t number = llvm::range_size(module.getOps<plan::KernelOp>());
  for (const std::vector<Instance> &instances : kernels)
    outline(instances, "kernel" + std::to_string(number++), estimates);
}

} // namespace tj
