// The checks run on every call, so all the wording is kept off their path.
#include "runtime/Arguments.h"

#include "runtime/Sizes.h"
#include "runtime/base/DTypes.h"

namespace tj::runtime {
namespace {

std::string listOf(std::size_t count, const auto &itemAt) {
  std::string text = "[";
  for (std::size_t i = 0; i < count; ++i)
    text += concat(i == 0 ? "" : ", ", itemAt(i));
  return text + "]";
}

/// A caller's tensor, beside its declaration.
struct Match {
  const char *role;
  std::size_t index;
  const format::TensorT &declared;
  const tj_tensor &given;

  std::size_t rank() const { return declared.shape.size(); }

  [[gnu::cold]] std::string name() const {
    return declared.name.empty() ? concat(role, " ", index) : concat(role, " '", declared.name, "'");
  }

  [[noreturn, gnu::cold]] void failType(tj_status status, std::string_view detail = {}) const {
    std::string found = isDType(given.dtype) ? kDTypes[given.dtype].name : concat("dtype ", given.dtype);
    bool hasShape = given.rank >= 0 && given.rank <= TJ_MAX_RANK && (given.shape || given.rank == 0);
    found += hasShape ? listOf(given.rank, [&](std::size_t axis) { return given.shape[axis]; })
                      : concat(" of rank ", given.rank);
    fail(status, name(), ": expected ", kDTypes[declared.dtype].name,
         listOf(rank(), [&](std::size_t axis) { return declared.sizeNames[axis]; }), detail, ", got ", found);
  }

  [[noreturn, gnu::cold]] void failSize(std::size_t axis, std::int64_t expected) const {
    failType(TJ_ERROR_SHAPE,
             declared.shape[axis] >= 0 ? "" : concat(" with ", declared.sizeNames[axis], " = ", expected));
  }

  [[noreturn, gnu::cold]] void failNull(const char *field) const {
    fail(TJ_ERROR_USAGE, name(), ": its ", field, " is null");
  }

  [[noreturn, gnu::cold]] void failDevice() const {
    fail(TJ_ERROR_USAGE, name(), ": it is on a GPU, but the graph was compiled for the CPU");
  }

  void checkKind(bool takesGpuMemory) const {
    if (given.device != TJ_HOST && !takesGpuMemory)
      failDevice();
    if (given.dtype != declared.dtype)
      failType(TJ_ERROR_DTYPE);
    if (static_cast<std::size_t>(given.rank) != rank())
      failType(TJ_ERROR_SHAPE);
    if (!given.shape && given.rank != 0)
      failNull("shape");
  }

  void checkSize(std::size_t axis, std::int64_t expected) const {
    if (given.shape[axis] != expected || expected < 0)
      failSize(axis, expected);
  }

  void checkAsWeight(bool takesGpuMemory) const {
    checkKind(takesGpuMemory);
    for (std::size_t axis = 0; axis < rank(); ++axis)
      checkSize(axis, declared.shape[axis]);
    if (!isEmpty())
      checkData();
  }

  bool isEmpty() const { return std::ranges::any_of(std::span(given.shape, rank()), std::logical_not()); }
  bool isAligned() const {
    return (reinterpret_cast<std::uintptr_t>(given.data) & (alignmentOf(declared.dtype) - 1)) == 0;
  }

  void checkData() const {
    if (!given.data)
      failNull("data");
  }

  void checkAlignment() const {
    if (!isAligned())
      fail(TJ_ERROR_LAYOUT, name(), ": its data is not aligned to ", alignmentOf(declared.dtype), " bytes");
  }

  std::int64_t stride(std::size_t axis) const {
    if (given.strides)
      return given.strides[axis];
    std::uint64_t product = 1;
    while (++axis < rank())
      product *= given.shape[axis];
    return static_cast<std::int64_t>(product);
  }

  bool isDense() const {
    if (!given.strides)
      return true;
    std::uint64_t expected = 1;
    for (std::size_t axis = rank(); axis-- > 0; expected *= given.shape[axis])
      if (given.shape[axis] != 1 && static_cast<std::uint64_t>(given.strides[axis]) != expected)
        return false;
    return true;
  }

  [[noreturn, gnu::cold]] void failStrides(const std::string &expected) const {
    fail(TJ_ERROR_LAYOUT, name(), ": expected ", expected, ", got strides ",
         listOf(rank(), [&](std::size_t axis) { return stride(axis); }));
  }

  void checkStrides(const std::vector<std::uint32_t> &expected, const std::int64_t *slots) const {
    if (expected.empty() && !isDense())
      failStrides("a dense array");
    for (std::size_t axis = 0; axis < expected.size(); ++axis)
      if (given.shape[axis] != 1 && stride(axis) != slots[expected[axis]])
        failStrides("strides " + listOf(rank(), [&](std::size_t i) { return slots[expected[i]]; }));
  }
};

} // namespace

void bindSizes(const format::FileT &file, const format::ProgramT &program, std::span<const tj_tensor> inputs,
               bool takesGpuMemory, std::int64_t *slots) {
  auto matchOf = [&](std::size_t index) { return Match{"argument", index, *file.inputs[index], inputs[index]}; };
  for (std::size_t i = 0; i < inputs.size(); ++i)
    matchOf(i).checkKind(takesGpuMemory);

  for (const format::Binding &binding : program.bindings) {
    const Match match = matchOf(binding.input());
    const format::SymbolT &symbol = *program.symbols[binding.symbol()];
    std::int64_t value = match.given.shape[binding.axis()];
    if (binding.kind() == format::BindingKind::Stride) {
      if (value == 1 || match.isEmpty())
        continue;
      value = match.stride(binding.axis());
    }
    if (!isInRange(symbol, value))
      failRange(concat(match.name(), ", axis ", binding.axis()), symbol, value);
    slots[symbol.slot] = value;
  }
  evaluate(program.argumentSizes, slots);

  for (std::size_t i = 0; i < inputs.size(); ++i)
    for (std::size_t axis = 0; std::uint32_t slot : program.arguments[i]->shape)
      matchOf(i).checkSize(axis++, slots[slot]);
}

void bindAddresses(const format::FileT &file, const format::ProgramT &program, std::span<const tj_tensor> inputs,
                   const std::int64_t *slots, void **addresses, std::vector<std::uint32_t> &irregular) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Match match{"argument", i, *file.inputs[i], inputs[i]};
    const format::ArgumentT &argument = *program.arguments[i];
    addresses[i] = match.given.data;
    if (match.isEmpty())
      continue;
    match.checkData();
    if (argument.strides.empty() && !match.declared.isWritten) {
      if (!match.isAligned() || !match.isDense())
        irregular.push_back(i);
    } else {
      match.checkAlignment();
      match.checkStrides(argument.strides, slots);
    }
  }
}

void checkSourceWeight(const format::FileT &file, std::size_t index, const tj_tensor &weight, bool takesGpuMemory) {
  const Match match{"weight", index, *file.sources[index], weight};
  match.checkAsWeight(takesGpuMemory);
  if (match.isEmpty())
    return;
  match.checkAlignment();
  match.checkStrides({}, nullptr);
}

void checkReplacement(const format::FileT &file, std::size_t index, const tj_tensor &weight) {
  Match{"weight", index, *file.sources[index], weight}.checkAsWeight(/*takesGpuMemory=*/true);
}

} // namespace tj::runtime
