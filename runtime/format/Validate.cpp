// Walks the metadata once. What a kernel does with its buffers cannot be checked: it is machine code.
#include "runtime/format/Validate.h"

#include "runtime/base/DTypes.h"
#include "runtime/base/Failure.h"
#include "runtime/format/Container.h"

namespace tj::format {
namespace {

void check(bool holds, const char *problem) {
  if (!holds)
    runtime::fail(TJ_ERROR_CORRUPT, "the graph file is corrupt: ", problem);
}

void checkIndex(std::size_t index, std::size_t count, const char *what) {
  if (index >= count)
    runtime::fail(TJ_ERROR_CORRUPT, "the graph file is corrupt: it names ", what, " ", index, " of ", count);
}

template <typename Enum> void checkEnum(Enum value, const char *what) {
  checkIndex(static_cast<std::size_t>(value), static_cast<std::size_t>(Enum::MAX) + 1, what);
}

using Tensors = std::vector<std::unique_ptr<TensorT>>;

void checkTensors(const Tensors &tensors) {
  for (const auto &tensor : tensors) {
    checkIndex(tensor->dtype, runtime::kDTypes.size(), "element type");
    check(tensor->shape.size() <= TJ_MAX_RANK, "a tensor has too many axes");
    check(tensor->shape.size() == tensor->sizeNames.size(), "a tensor lacks a name for each size");
    for (std::int64_t size : tensor->shape)
      check(size >= -1, "a size is negative");
  }
}

void checkSizes(const std::vector<std::unique_ptr<WeightT>> &weights) {
  for (const auto &weight : weights)
    check(!weight->data || weight->data->size() == weight->size, "a weight's size is not that of its data");
}

void checkWeights(const FileT &file) {
  check(file.sources.size() == file.weights.size(), "there is not one weight for each source");
  for (std::size_t i = 0; i < file.sources.size(); ++i) {
    std::uint64_t bytes = runtime::kDTypes[file.sources[i]->dtype].bytes;
    for (std::int64_t size : file.sources[i]->shape)
      check(size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes), "a source weight has no fixed size");
    check(bytes == file.weights[i]->size, "a source weight's size is not that of its shape");
    check(!file.isBound || !file.isRefittable || file.weights[i]->data, "a weight has no value");
  }
  checkSizes(file.weights);
}

class ProgramValidator {
public:
  ProgramValidator(const FileT &file, const VariantT &variant, const ProgramT &program)
      : file(file), variant(variant), program(program) {
    usage.weights.resize(file.weights.size() + variant.derived.size());
    usage.kernels.resize(variant.kernels.size());
  }

  Usage run(const Tensors &inputs) {
    constexpr std::size_t kMaxAllocations = 1 << 24; // Bounds the memory that this one number can ask for.
    check(program.allocationCount <= kMaxAllocations, "there are too many allocations");
    isAllocated.resize(program.allocationCount);
    usage.swapped.resize(program.allocationCount);
    checkArguments(inputs);
    checkSteps(program.steps);
    for (const auto &result : program.results) {
      checkAllocated(result->allocation);
      isAllocated[result->allocation] = false; // The caller owns it now, so it can be no other result.
      checkSlots(result->shape);
    }
    return std::move(usage);
  }

private:
  void checkSlot(std::uint32_t slot) const { checkIndex(slot, program.slots.size(), "slot"); }

  void checkSlots(const std::vector<std::uint32_t> &slots) const {
    for (std::uint32_t slot : slots)
      checkSlot(slot);
  }

  void checkInstructions(const std::vector<SizeInstruction> &instructions) const {
    for (const SizeInstruction &instruction : instructions) {
      checkEnum(instruction.op(), "size operation");
      for (std::uint32_t slot : {instruction.result(), instruction.lhs(), instruction.rhs()})
        checkSlot(slot);
    }
  }

  void checkArguments(const Tensors &inputs) const {
    check(program.arguments.size() == inputs.size(), "a program's arguments are not the file's inputs");
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const ArgumentT &argument = *program.arguments[i];
      check(argument.shape.size() == inputs[i]->shape.size(), "an argument has the wrong rank");
      check(argument.strides.empty() || argument.strides.size() == argument.shape.size(), "an argument lacks strides");
      checkSlots(argument.shape);
      checkSlots(argument.strides);
    }
    for (const auto &symbol : program.symbols)
      checkSlot(symbol->slot);
    for (const Binding &binding : program.bindings) {
      checkEnum(binding.kind(), "kind of binding");
      checkIndex(binding.symbol(), program.symbols.size(), "symbol");
      checkIndex(binding.input(), inputs.size(), "input");
      checkIndex(binding.axis(), inputs[binding.input()]->shape.size(), "axis");
    }
    checkInstructions(program.argumentSizes);
  }

  void checkAllocated(std::uint32_t allocation) const {
    checkIndex(allocation, isAllocated.size(), "allocation");
    check(isAllocated[allocation], "a block is used before it is allocated");
  }

  bool hasValue(std::size_t weight) const {
    if (weight < file.weights.size())
      return !file.isBound || file.weights[weight]->data;
    return variant.prepare ? &program == variant.main.get()
                           : variant.derived[weight - file.weights.size()]->data != nullptr;
  }

  void checkBuffer(const Buffer &buffer) {
    checkEnum(buffer.space(), "space");
    checkSlot(buffer.offset());
    switch (buffer.space()) {
    case Space::Argument:
      return checkIndex(buffer.index(), program.arguments.size(), "argument");
    case Space::Weight:
      checkIndex(buffer.index(), usage.weights.size(), "weight");
      usage.weights[buffer.index()] = true;
      return check(hasValue(buffer.index()), "a weight has no value");
    case Space::Arena:
      checkIndex(buffer.index(), 1, "arena");
      return check(hasArena, "the arena is used before it is reserved");
    case Space::Allocation:
      return checkAllocated(buffer.index());
    }
  }

  void checkLaunch(const LaunchT &launch) {
    checkIndex(launch.kernel, usage.kernels.size(), "kernel");
    usage.kernels[launch.kernel] = true;
    check(launch.number == usage.launches.size(), "a launch has the wrong number");
    usage.launches.push_back({launch.label.c_str(), launch.location.c_str(), launch.kernel});
    for (const Buffer &buffer : launch.buffers)
      checkBuffer(buffer);
    checkSlots(launch.sizes);
    for (std::uint32_t slot : {launch.tasks, launch.work, launch.grain, launch.scratch})
      checkSlot(slot);
    check(launch.uses.empty() || launch.uses.size() == launch.buffers.size(), "a launch lacks the use of a buffer");
    for (const Use &use : launch.uses)
      checkSlot(use.bytes());
    if (launch.product)
      checkProduct(*launch.product, launch.buffers.size());
  }

  void checkProduct(const ProductT &product, std::size_t numBuffers) {
    check((product.dtype >= TJ_F16 && product.dtype <= TJ_F64) || product.dtype == TJ_BF16,
          "a product has an unknown type");
    const AttentionT *attention = product.attention.get();
    if (attention)
      checkSlots({attention->depth, attention->heads, attention->queryHeadStride, attention->keyHeadStride,
                  attention->valueHeadStride});
    for (const Matrices &operand : {product.lhs, product.rhs, attention ? attention->keys : product.rhs}) {
      checkIndex(operand.buffer(), numBuffers, "operand");
      checkSlots({operand.offset(), operand.batchStride(), operand.rowStride(), operand.columnStride()});
    }
    checkIndex(product.resultBuffer, numBuffers, "result");
    checkIndex(product.biasBuffer, numBuffers, "bias");
    checkSlots({product.batch, product.m, product.n, product.k, product.resultOffset, product.biasOffset});
    for (const WindowAxis &axis : product.windows)
      checkSlots({axis.extent(), axis.places(), axis.size(), axis.stride(), axis.dilation(), axis.before()});
  }

  void checkCustomCall(const CustomCallT &call) {
    check(!call.library.empty() && !call.symbol.empty(), "a custom call names no function");
    check(call.number == usage.customCalls.size(), "a custom call has the wrong number");
    usage.customCalls.push_back(&call);
    check(call.numInputs <= call.operands.size(), "a custom call lacks an input");
    for (const auto &operand : call.operands) {
      checkBuffer(operand->buffer);
      checkIndex(operand->dtype, runtime::kDTypes.size(), "element type");
      check(operand->shape.size() <= TJ_MAX_RANK, "a tensor has too many axes");
      checkSlots(operand->shape);
    }
    for (const auto &attribute : call.attributes)
      check(attribute->ints.empty() || attribute->floats.empty(), "an attribute has two kinds of value");
  }

  /// They may never run, so what they allocate does not count afterwards.
  void checkOptionalSteps(const std::vector<std::unique_ptr<StepT>> &steps) {
    auto before = std::pair(isAllocated, hasArena);
    checkSteps(steps);
    std::tie(isAllocated, hasArena) = std::move(before);
  }

  void checkSteps(const std::vector<std::unique_ptr<StepT>> &steps) {
    for (const auto &step : steps)
      checkAction(step->action);
  }

  void checkAction(const ActionUnion &action) {
    check(action.value != nullptr, "a step is of no known kind");
    switch (action.type) {
    case Action::Evaluate:
      return checkInstructions(action.AsEvaluate()->instructions);
    case Action::Reserve:
      hasArena = true;
      return checkSlot(action.AsReserve()->bytes);
    case Action::Allocate:
      checkIndex(action.AsAllocate()->allocation, isAllocated.size(), "allocation");
      isAllocated[action.AsAllocate()->allocation] = true;
      return checkSlot(action.AsAllocate()->bytes);
    case Action::Launch:
      return checkLaunch(*action.AsLaunch());
    case Action::Copy:
      checkBuffer(action.AsCopy()->source);
      checkBuffer(action.AsCopy()->destination);
      return checkSlot(action.AsCopy()->bytes);
    case Action::BindSymbol:
      checkIndex(action.AsBindSymbol()->symbol, program.symbols.size(), "symbol");
      return checkBuffer(action.AsBindSymbol()->source);
    case Action::Require:
      checkEnum(action.AsRequire()->relation, "relation");
      checkSlot(action.AsRequire()->lhs);
      return checkSlot(action.AsRequire()->rhs);
    case Action::While:
      checkSteps(action.AsWhile()->condition);
      checkBuffer(action.AsWhile()->flag);
      return checkOptionalSteps(action.AsWhile()->body);
    case Action::For:
      checkSlot(action.AsFor()->counter);
      checkSlot(action.AsFor()->rounds);
      return checkOptionalSteps(action.AsFor()->body);
    case Action::If:
      checkBuffer(action.AsIf()->flag);
      checkOptionalSteps(action.AsIf()->ifTrue);
      return checkOptionalSteps(action.AsIf()->ifFalse);
    case Action::Swap:
      for (std::uint32_t allocation : {action.AsSwap()->first, action.AsSwap()->second}) {
        checkAllocated(allocation);
        usage.swapped[allocation] = true;
      }
      return;
    case Action::Assert:
      checkEnum(action.AsAssert()->kind, "kind of assertion");
      return checkBuffer(action.AsAssert()->flag);
    case Action::CustomCall:
      return checkCustomCall(*action.AsCustomCall());
    case Action::NONE:
      return;
    }
  }

  const FileT &file;
  const VariantT &variant;
  const ProgramT &program;
  std::vector<bool> isAllocated;
  bool hasArena = false;
  Usage usage;
};

Usage validateVariant(const FileT &file, const VariantT &variant) {
  for (std::uint64_t entry : variant.kernels)
    check(entry < variant.code.size() && entry % kAlignment == 0, "a kernel is misaligned or lies outside the code");
  checkSizes(variant.derived);
  check(variant.prepare || variant.derived.empty() || !isForGpu(variant), "code for a GPU does not derive its weights");
  std::vector<bool> weightsToPrepare(file.weights.size());
  if (variant.prepare) {
    Usage preparing = ProgramValidator(file, variant, *variant.prepare).run({});
    check(preparing.customCalls.empty(), "a custom call prepares weights");
    weightsToPrepare = std::move(preparing.weights);
    check(variant.prepare->results.size() == variant.derived.size(), "the prepared weights are not those declared");
    for (const auto &result : variant.prepare->results)
      check(result->shape.empty(), "a prepared weight has a shape");
  }
  const auto &results = variant.main->results;
  check(results.size() == file.outputs.size(), "a program's results are not the file's outputs");
  for (std::size_t i = 0; i < results.size(); ++i)
    check(results[i]->shape.size() == file.outputs[i]->shape.size(), "a result has the wrong rank");
  Usage usage = ProgramValidator(file, variant, *variant.main).run(file.inputs);
  for (const CustomCallT *call : usage.customCalls)
    check(!call->isOnGpu || isForGpu(variant), "code for a CPU calls a function for a GPU");
  usage.weightsToPrepare = std::move(weightsToPrepare);
  return usage;
}

} // namespace

std::vector<Usage> validate(const FileT &file) {
  for (const Tensors *tensors : {&file.inputs, &file.outputs, &file.sources})
    checkTensors(*tensors);
  checkWeights(file);
  check(file.keys <= file.inputs.size(), "it has more random keys than inputs");
  check(!file.variants.empty(), "it holds no code");
  std::vector<Usage> usages;
  usages.reserve(file.variants.size());
  for (const auto &variant : file.variants)
    usages.push_back(validateVariant(file, *variant));
  return usages;
}

} // namespace tj::format
