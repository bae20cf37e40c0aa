// Turns each `plan.compute` into a launch, so that an unrolled loop compiles its body once. Kernels of one form become
// one if they differ only in symbols, in offsets, and in lengths, strides and scalars that step with the loop. A number
// that all launches of a kernel agree on stays a constant.
#include "passes/Passes.h"
#include "passes/plan/KernelBody.h"

#include <cmath>
#include <map>
#include <set>

using namespace mlir;

namespace tj {
namespace {

/// A number that was taken out of a kernel.
struct Parameter {
  enum class Role : std::uint8_t {
    Free,   ///< A symbol or an offset, which costs nothing to pass.
    Length, ///< An extent or a stride. Loops are a little faster where it is a constant.
    Scalar, ///< The bits of a `tj.constant`.
  };
  Role role;
  Symbol::Kind kind;
  /// What it stands for in the program.
  Size value;
  Operation *constant = nullptr;
};

struct Instance {
  plan::ComputeOp compute;
  std::vector<Parameter> parameters = {};
};

bool isOfKernel(Symbol symbol) { return symbol.kind == Symbol::Kind::Loop || symbol.kind == Symbol::Kind::Gathered; }

bool isPassableScalar(Operation &op) {
  if (!isa<ir::ConstantOp>(op))
    return false;
  DType dtype = ir::dtypeOf(op.getResult(0));
  return isInteger(dtype) || dtype == DType::F32 || dtype == DType::F64;
}

/// Rewrites a kernel in terms of parameters. Parameter n is the symbol with index n.
class Parametrizer {
public:
  Instance run(plan::ComputeOp compute) && {
    mapSizes(*compute.getBody(),
             [&](Operation *op, const Size &size) { return KernelBody::addressIn(op) ? address(size) : length(size); });
    for (Operation &op : *compute.getBody())
      if (isPassableScalar(op))
        add({Parameter::Role::Scalar, Symbol::Kind::Integer, static_cast<std::int64_t>(ir::attrsOf(&op).bits), &op});
    return {compute, std::move(parameters)};
  }

private:
  Size add(Parameter parameter) {
    parameters.push_back(std::move(parameter));
    return Size(Symbol{parameters.back().kind, static_cast<std::int32_t>(parameters.size()) - 1});
  }

  Size rename(Symbol symbol) {
    if (isOfKernel(symbol))
      return Size(symbol);
    auto [entry, isNew] = renamed.try_emplace(symbol);
    if (isNew)
      entry->second = add({Parameter::Role::Free, symbol.kind, Size(symbol)});
    return entry->second;
  }

  Size factorOf(const Factor &factor) {
    if (factor.kind == Factor::Kind::Symbol)
      return rename(factor.symbol);
    auto operand = [&](const Size &size) {
      return factor.kind == Factor::Kind::FloorDiv ? size.substitute([&](Symbol symbol) { return rename(symbol); })
                                                   : length(size);
    };
    Size lhs = operand(factor.lhs);
    return combine(factor.kind, lhs, operand(factor.rhs));
  }

  Size termsOf(const Size &size) {
    Size sum;
    for (const Term &term : size.terms()) {
      Size product = term.coefficient < 0 ? -1 : 1;
      if (std::abs(term.coefficient) > 1)
        product = product * add({Parameter::Role::Length, Symbol::Kind::Extent, std::abs(term.coefficient)});
      for (const Factor &factor : term.factors)
        product = product * factorOf(factor);
      sum = sum + product;
    }
    return sum;
  }

  Size length(const Size &size) {
    Size terms = termsOf(size);
    return terms + add({Parameter::Role::Length, size.constant() < 0 ? Symbol::Kind::Integer : Symbol::Kind::Extent,
                        size.constant()});
  }

  Size address(const Size &size) {
    Size offset = size.substitute([](Symbol symbol) { return isOfKernel(symbol) ? Size(0) : Size(symbol); });
    Size moving = size - offset, terms = termsOf(moving);
    return terms + add({Parameter::Role::Free, Symbol::Kind::Integer, offset + moving.constant()});
  }

  std::vector<Parameter> parameters;
  std::map<Symbol, Size> renamed;
};

/// Equal for kernels of one form, as MLIR keeps one copy of each name, type and set of attributes.
std::vector<const void *> formOf(Block &body) {
  std::vector<const void *> form;
  DenseMap<Value, std::uintptr_t> numbers;
  for (Operation &op : body) {
    form.push_back(op.getName().getAsOpaquePointer());
    form.push_back(isPassableScalar(op) ? nullptr : op.getAttrDictionary().getAsOpaquePointer());
    for (Value operand : op.getOperands())
      form.push_back(reinterpret_cast<const void *>(numbers.at(operand))); // NOLINT(performance-no-int-to-ptr)
    for (Value result : op.getResults()) {
      form.push_back(result.getType().getAsOpaquePointer());
      numbers.try_emplace(result, numbers.size());
    }
  }
  return form;
}

/// Whether a parameter takes so many values that a kernel for each would not repay its compilation.
bool stepsWithLoop(ArrayRef<Instance *> family, std::size_t slot) {
  constexpr std::size_t kManyScalars = 4, kManyDivisors = 16;
  const Parameter &model = family.front()->parameters[slot];
  if (model.role == Parameter::Role::Free)
    return true;
  std::set<std::int64_t> values;
  for (const Instance *instance : family)
    values.insert(instance->parameters[slot].value.constant());
  if (model.role == Parameter::Role::Scalar) {
    // A known exponent or integer divisor makes for much cheaper code.
    bool isDivisor = llvm::any_of(model.constant->getUsers(), llvm::IsaPred<ir::PowOp, ir::FloorDivOp, ir::ModOp>);
    return values.size() >= (isDivisor ? kManyDivisors : kManyScalars);
  }
  // The tiles of a product with weights or windows are chosen for its sizes.
  if (llvm::any_of(family.front()->compute.getOps<plan::ContractOp>(),
                   [](plan::ContractOp product) { return product.getPacked() || product.getWindows(); }))
    return false;
  // A network's layers have a few sizes that double. A loop has many more over the same range.
  auto octave = [](std::int64_t value) { return std::log2(std::max(std::abs(static_cast<double>(value)), 1.0)); };
  return static_cast<double>(values.size()) > std::abs(octave(*values.rbegin()) - octave(*values.begin())) + 2;
}

/// The members of each group in the order of their first.
template <typename KeyOf> std::vector<std::vector<Instance *>> groupBy(ArrayRef<Instance *> instances, KeyOf keyOf) {
  std::map<decltype(keyOf(*instances.front())), std::size_t> numberOf;
  std::vector<std::vector<Instance *>> groups;
  for (Instance *instance : instances) {
    std::size_t number = numberOf.try_emplace(keyOf(*instance), groups.size()).first->second;
    groups.resize(numberOf.size());
    groups[number].push_back(instance);
  }
  return groups;
}

/// Divides kernels of one form by the parameters that stay constants.
std::vector<std::vector<Instance *>> variantsOf(ArrayRef<Instance *> family) {
  SmallVector<std::size_t> fixed;
  for (std::size_t slot = 0; slot < family.front()->parameters.size(); ++slot)
    if (!stepsWithLoop(family, slot))
      fixed.push_back(slot);
  return groupBy(family, [&](const Instance &instance) {
    return llvm::map_to_vector(fixed, [&](std::size_t slot) { return instance.parameters[slot].value.constant(); });
  });
}

/// Makes one kernel of some instances, and a launch of each.
class Outliner {
public:
  Outliner(ArrayRef<Instance *> instances, const ir::SizeEstimates &estimates)
      : instances(instances), model(instances.front()->parameters), estimates(estimates) {}
  void run(StringRef name);

private:
  Size replacementFor(std::size_t slot);
  std::optional<std::int64_t> distance(std::size_t slot, std::size_t from) const;
  std::int64_t typicalOf(std::size_t slot) const;

  ArrayRef<Instance *> instances;
  ArrayRef<Parameter> model;
  const ir::SizeEstimates &estimates;
  /// The parameters that the launches pass.
  SmallVector<std::size_t> passed;
};

/// The difference of two parameters, if it is the same in all launches: as of a stencil's offsets, or of a row's length
/// and its stride.
std::optional<std::int64_t> Outliner::distance(std::size_t slot, std::size_t from) const {
  if (model[slot].role != model[from].role || model[slot].role == Parameter::Role::Scalar ||
      model[slot].kind != model[from].kind)
    return std::nullopt;
  Size difference = model[slot].value - model[from].value;
  bool isSteady = difference.isConstant() && llvm::all_of(instances, [&](const Instance *instance) {
                    return instance->parameters[slot].value - instance->parameters[from].value == difference;
                  });
  return isSteady ? std::optional(difference.constant()) : std::nullopt;
}

Size Outliner::replacementFor(std::size_t slot) {
  const Size &value = model[slot].value;
  if (value.isConstant() &&
      llvm::all_of(instances, [&](const Instance *other) { return other->parameters[slot].value == value; }))
    return value;
  auto symbolAt = [&](std::size_t place) { return Size(Symbol{model[slot].kind, static_cast<std::int32_t>(place)}); };
  for (auto [place, other] : llvm::enumerate(passed))
    if (std::optional<std::int64_t> step = distance(slot, other))
      return symbolAt(place) + *step;
  passed.push_back(slot);
  return symbolAt(passed.size() - 1);
}

std::int64_t Outliner::typicalOf(std::size_t slot) const {
  if (std::optional<Symbol> symbol = model[slot].value.asSymbol())
    return estimates.of(*symbol);
  double sum = 0;
  for (const Instance *instance : instances)
    sum += model[slot].role == Parameter::Role::Length ? estimates.of(instance->parameters[slot].value) : 0;
  return std::llround(sum / static_cast<double>(instances.size()));
}

void Outliner::run(StringRef name) {
  std::vector<Size> replacements;
  replacements.reserve(model.size());
  for (std::size_t slot = 0; slot < model.size(); ++slot)
    replacements.push_back(replacementFor(slot));

  plan::ComputeOp first = instances.front()->compute;
  OpBuilder builder(first->getParentOfType<plan::ProgramOp>());
  auto kernel = plan::KernelOp::create(builder, first.getLoc(), name,
                                       llvm::map_to_vector(passed, [&](std::size_t slot) { return typicalOf(slot); }));
  kernel.getBodyRegion().takeBody(first.getBodyRegion());
  mapSizes(*kernel.getBody(), [&](Operation *, const Size &size) {
    return size.substitute(
        [&](Symbol symbol) { return isOfKernel(symbol) ? Size(symbol) : replacements[symbol.index]; });
  });
  for (std::size_t slot : passed) {
    if (Operation *constant = model[slot].constant) {
      builder.setInsertionPoint(constant);
      constant->replaceAllUsesWith(
          plan::IndexValueOp::create(builder, constant->getLoc(), constant->getResultTypes()[0], replacements[slot]));
      constant->erase();
    }
  }

  for (const Instance *instance : instances) {
    plan::ComputeOp compute = instance->compute;
    std::vector<Size> sizes;
    for (std::size_t slot : passed)
      sizes.push_back(instance->parameters[slot].value);
    builder.setInsertionPoint(compute);
    plan::LaunchOp::create(builder, compute.getLoc(), name, compute.getBuffers(), sizes, compute.getLabel(),
                           ir::SizesAttr(), false, ir::SizesAttr(), DenseI64ArrayAttr(), StringAttr(), nullptr);
    compute.erase();
  }
}

} // namespace

void outlineKernels(ModuleOp module, const PassOptions &) {
  std::vector<Instance> instances;
  module.walk<WalkOrder::PreOrder>([&](plan::ComputeOp compute) {
    instances.push_back(Parametrizer().run(compute));
    return WalkResult::skip();
  });
  ir::SizeEstimates estimates(module);
  std::size_t number = llvm::range_size(module.getOps<plan::KernelOp>());
  auto form = [](Instance &instance) { return formOf(*instance.compute.getBody()); };
  for (const std::vector<Instance *> &family : groupBy(llvm::to_vector(llvm::make_pointer_range(instances)), form))
    for (const std::vector<Instance *> &variant : variantsOf(family))
      Outliner(variant, estimates).run("kernel" + std::to_string(number++));
}

} // namespace tj
