// Moves between registers and memory.

#include "test/cuda/driver/ptx/Address.h"
#include "test/cuda/driver/ptx/Formats.h"

#include <algorithm>

namespace tj::driver {
namespace {

/// `mode` is the number of parts, and `offset` their width.
const Instruction *pack(const Instruction *in, uint64_t *r, Thread &) {
  uint64_t whole = 0;
  for (uint32_t i = 0; i < in->mode; ++i)
    whole |= (r[in->operands[i]] & ((uint64_t{1} << in->offset) - 1)) << i * in->offset;
  r[in->operands.back()] = whole;
  return in + 1;
}

const Instruction *unpack(const Instruction *in, uint64_t *r, Thread &) {
  uint64_t whole = r[in->operands.back()];
  for (uint32_t i = 0; i < in->mode; ++i)
    r[in->operands[i]] = whole >> i * in->offset;
  return in + 1;
}

std::array<Register, 6> registersOf(std::span<const Operand> items, Access access) {
  std::array<Register, 6> registers{};
  std::ranges::transform(items, registers.begin(),
                         access == Access::Write ? Statement::destination : Statement::source);
  return registers;
}

void decodeMove(Statement &s) {
  Type type = s.takeType();
  s.expectOperands(2);
  bool packs = s.operands[1].kind == Operand::List;
  if (!packs && s.operands[0].kind != Operand::List)
    return s.compute([](uint64_t a) { return a; });
  const Operand &list = s.operands[packs ? 1 : 0];
  uint32_t count = list.items.size() == 4 ? 4 : 2;
  auto registers = registersOf(Statement::itemsOf(list, count), packs ? Access::Read : Access::Write);
  registers.back() = packs ? Statement::destination(s.operands[0]) : Statement::source(s.operands[1]);
  s.emit(packs ? pack : unpack, registers, count).offset = type.bits / count;
}

void decodeAddressConversion(Statement &s) {
  s.require("u64");
  bool toSpace = s.take("to");
  uint64_t window = windowOf(s.takeSpace());
  s.expectOperands(2);
  s.operands.push_back({Operand::Constant, s.newRegister(toSpace ? -window : window)});
  s.compute([](uint64_t address, uint64_t shift) { return address + shift; });
}

template <class T, size_t Count> const Instruction *load(const Instruction *in, uint64_t *r, Thread &thread) {
  std::array<T, Count> values;
  std::memcpy(values.data(), locateOperand(*in, thread, sizeof values, Access::Read), sizeof values);
  for (size_t i = 0; i < Count; ++i)
    r[in->operands[i]] = toBits(values[i]);
  return in + 1;
}

template <class T, size_t Count> const Instruction *store(const Instruction *in, uint64_t *r, Thread &thread) {
  std::byte *bytes = locateOperand(*in, thread, sizeof(T) * Count, Access::Write);
  for (size_t i = 0; i < Count; ++i)
    std::memcpy(bytes + i * sizeof(T), &r[in->operands[i]], sizeof(T));
  return in + 1;
}

void decodeLoadOrStore(Statement &s) {
  bool loads = s.opcode == "ld";
  Space space = s.takeSpace();
  // Threads run one at a time, so orderings and cache hints change nothing.
  if (s.takeOneOf({"relaxed", loads ? "acquire" : "release"}))
    s.requireOneOf({"cta", "gpu", "sys"});
  else if (!s.take("volatile") && loads && space == Space::Global)
    s.take("nc");
  unsigned logCount = s.take("v2") ? 1 : s.take("v4") ? 2 : 0;
  Type type = s.takeType();
  if (type.bits << logCount > 128)
    reject("a vector has at most 128 bits");
  s.expectOperands(2);
  auto registers =
      registersOf(Statement::itemsOf(s.operands[loads ? 0 : 1], 1 << logCount), loads ? Access::Write : Access::Read);
  withInteger<8>(type.isFloat() ? Type{Type::Bits, type.bits} : type, [&]<class T>() {
    using U = std::make_unsigned_t<T>;
    constexpr std::array<Handler, 3> kLoads = {load<T, 1>, load<T, 2>, load<T, 4>};
    constexpr std::array<Handler, 3> kStores = {store<U, 1>, store<U, 2>, store<U, 4>};
    setAddress(s.emit((loads ? kLoads : kStores)[logCount], registers), space, s.operands[loads ? 1 : 0]);
  });
}

template <class T, class F> const Instruction *updateAtomically(const Instruction *in, uint64_t *r, Thread &thread) {
  std::byte *bytes = locateOperand(*in, thread, sizeof(T), Access::Write);
  T old;
  std::memcpy(&old, bytes, sizeof old);
  auto updated = static_cast<T>(F{}(old, fromBits<T>(r[in->operands[1]]), fromBits<T>(r[in->operands[2]])));
  std::memcpy(bytes, &updated, sizeof updated);
  r[in->operands[0]] = toBits(old);
  return in + 1;
}

float flushed(float value) { return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value; }

void decodeAtomic(Statement &s) {
  s.takeOneOf({"relaxed", "acquire", "release", "acq_rel"});
  s.takeOneOf({"cta", "gpu", "sys"});
  Space space = s.takeSpace();
  Type type = s.takeType();
  if (s.opcode == "red")
    s.operands.insert(s.operands.begin(), {Operand::InRegister, kDiscard});
  bool compares = s.take("cas");
  s.expectOperands(compares ? 4 : 3);
  auto emit = [&]<class T, class F>(T, F) {
    std::array<Register, 6> registers = {Statement::destination(s.operands[0]), Statement::source(s.operands[2]),
                                         Statement::source(s.operands.back())};
    setAddress(s.emit(updateAtomically<T, F>, registers), space, s.operands[1]);
  };
  if (type.isFloat()) {
    s.require("add");
    if (type == Type{Type::Float, 64})
      emit(0.0, [](double a, double b, double) { return a + b; });
    else if (type == Type{Type::Float, 32} && space == Space::Shared)
      emit(0.0F, [](float a, float b, float) { return a + b; });
    else if (type == Type{Type::Float, 32})
      emit(0.0F, [](float a, float b, float) { return flushed(flushed(a) + flushed(b)); });
    else if (type == Type{Type::Float, 16} && s.take("noftz"))
      emit(uint16_t{}, [](uint16_t a, uint16_t b, uint16_t) { return F16::write(F16::read(a) + F16::read(b)); });
    else
      reject("the instruction does not take this type");
    return;
  }
  withInteger(type, [&]<class T>() {
    if (compares)
      emit(T{}, [](T a, T b, T c) { return a == b ? c : a; });
    else if (s.take("exch"))
      emit(T{}, [](T, T b, T) { return b; });
    else if (s.take("add"))
      emit(T{}, [](T a, T b, T) { return toBits(a) + toBits(b); });
    else if (s.take("min"))
      emit(T{}, [](T a, T b, T) { return std::min(a, b); });
    else if (s.take("max"))
      emit(T{}, [](T a, T b, T) { return std::max(a, b); });
    else if (s.take("and"))
      emit(T{}, [](T a, T b, T) { return a & b; });
    else if (s.take("or"))
      emit(T{}, [](T a, T b, T) { return a | b; });
    else if (s.take("xor"))
      emit(T{}, [](T a, T b, T) { return a ^ b; });
    else
      reject("unknown atomic operation");
  });
}

// A cp.async is two instructions, one for each address. Its destination is poison until the thread waits for it.

const Instruction *readForCopy(const Instruction *in, uint64_t *r, Thread &thread) {
  auto size = fromBits<uint32_t>(r[in->operands[0]]), sourceSize = fromBits<uint32_t>(r[in->operands[1]]);
  if (sourceSize > size)
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a source of ", sourceSize, " bytes for a copy of ", size);
  Thread::Copy &copy = thread.copies.emplace_back(Thread::Copy{nullptr, {}, size, thread.committedGroups});
  uint64_t address = r[in->operands.back()] + in->offset;
  if (sourceSize == size || (sourceSize > 0 && address % size != 0))
    std::memcpy(copy.bytes.data(), locateOperand(*in, thread, size, Access::Read), size);
  else if (sourceSize > 0)
    std::memcpy(copy.bytes.data(), thread.machine->memory.at(address, sourceSize), sourceSize);
  return in + 1;
}

const Instruction *aimCopy(const Instruction *in, uint64_t *, Thread &thread) {
  Thread::Copy &copy = thread.copies.back();
  copy.destination = locateOperand(*in, thread, copy.size, Access::Write);
  poison({copy.destination, copy.size});
  return in + 1;
}

const Instruction *commitCopies(const Instruction *in, uint64_t *, Thread &thread) {
  ++thread.committedGroups;
  return in + 1;
}

/// Completes all committed groups but the last `mode`.
const Instruction *awaitCopies(const Instruction *in, uint64_t *, Thread &thread) {
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && thread.committedGroups - copy->group > in->mode; ++copy)
    std::memcpy(copy->destination, copy->bytes.data(), copy->size);
  thread.copies.erase(thread.copies.begin(), copy);
  return in + 1;
}

void decodeAsynchronousCopy(Statement &s) {
  s.require("async");
  if (s.take("commit_group")) {
    s.emit(commitCopies);
  } else if (s.take("wait_all")) {
    s.emit(commitCopies);
    s.emit(awaitCopies);
  } else if (s.take("wait_group")) {
    s.expectOperands(1);
    s.emit(awaitCopies, {}, s.constantOf(s.operands[0]));
  } else {
    bool anySize = s.requireOneOf({"ca", "cg"}) == 0;
    s.require("shared");
    s.require("global");
    s.expectOperands(s.operands.size() == 4 ? 4 : 3);
    if (uint64_t size = s.constantOf(s.operands[2]); size != 16 && !(anySize && (size == 4 || size == 8)))
      reject("cp.async cannot copy ", size, " bytes");
    setAddress(s.emit(readForCopy, {s.operands[2].reg, Statement::source(s.operands.back())}), Space::Global,
               s.operands[1]);
    setAddress(s.emit(aimCopy), Space::Shared, s.operands[0]);
  }
}

} // namespace

bool decodeMovement(Statement &s) {
  if (s.opcode == "mov") {
    decodeMove(s);
  } else if (s.opcode == "ld" || s.opcode == "st") {
    decodeLoadOrStore(s);
  } else if (s.opcode == "cvta") {
    decodeAddressConversion(s);
  } else if (s.opcode == "atom" || s.opcode == "red") {
    decodeAtomic(s);
  } else if (s.opcode == "cp") {
    decodeAsynchronousCopy(s);
  } else if (s.opcode == "membar" || s.opcode == "fence") {
    s.takeOneOf({"sc", "acq_rel"});
    s.requireOneOf({"cta", s.opcode == "fence" ? "gpu" : "gl", "sys"});
  } else {
    return false;
  }
  return true;
}

} // namespace tj::driver
