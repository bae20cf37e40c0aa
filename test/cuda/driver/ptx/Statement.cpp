#include "test/cuda/driver/ptx/Statement.h"

#include <algorithm>

namespace tj::driver {

std::optional<Type> Type::parse(std::string_view name) {
  static const std::map<std::string_view, Type> kTypes = {
      {"pred", {Predicate, 1}},      {"b8", {Bits, 8}},       {"b16", {Bits, 16}},
      {"b32", {Bits, 32}},           {"b64", {Bits, 64}},     {"u8", {Unsigned, 8}},
      {"u16", {Unsigned, 16}},       {"u32", {Unsigned, 32}}, {"u64", {Unsigned, 64}},
      {"s8", {Signed, 8}},           {"s16", {Signed, 16}},   {"s32", {Signed, 32}},
      {"s64", {Signed, 64}},         {"f16", {Float, 16}},    {"f32", {Float, 32}},
      {"f64", {Float, 64}},          {"bf16", {BFloat, 16}},  {"f16x2", {Float, 16, true}},
      {"bf16x2", {BFloat, 16, true}}};
  auto found = kTypes.find(name);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

Statement::Statement(Program &program, std::string_view mnemonic, uint32_t line)
    : program(program), opcode(mnemonic.substr(0, mnemonic.find('.'))), line(line) {
  for (mnemonic.remove_prefix(opcode.size()); !mnemonic.empty(); mnemonic.remove_prefix(modifiers.back().size() + 1))
    modifiers.push_back(mnemonic.substr(1, mnemonic.find('.', 1) - 1));
}

bool Statement::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::optional<unsigned> Statement::takeOneOf(std::initializer_list<std::string_view> choices) {
  for (const std::string_view &choice : choices)
    if (take(choice))
      return &choice - choices.begin();
  return std::nullopt;
}

unsigned Statement::requireOneOf(std::initializer_list<std::string_view> choices) {
  if (std::optional<unsigned> taken = takeOneOf(choices))
    return *taken;
  std::string names;
  for (std::string_view choice : choices)
    names.append(names.empty() ? "." : " or .").append(choice);
  reject(opcode, " needs ", names);
}

Type Statement::takeType() {
  for (std::string_view modifier : modifiers) {
    if (std::optional<Type> type = Type::parse(modifier)) {
      take(modifier);
      return *type;
    }
  }
  reject(opcode, " lacks a type");
}

Space Statement::takeSpace() {
  std::optional<unsigned> taken = takeOneOf({"shared", "local", "const", "param", "global"});
  return taken ? static_cast<Space>(*taken + 1) : Space::Generic;
}

void Statement::expectOperands(size_t count) const {
  if (operands.size() != count)
    reject(opcode, " takes ", count, " operands, not ", operands.size());
}

Register Statement::source(const Operand &operand) {
  if (operand.kind == Operand::Name)
    reject(operand.name, " is not declared");
  if (operand.kind != Operand::InRegister && operand.kind != Operand::Constant)
    reject("expected a register or a constant");
  return operand.reg;
}

Register Statement::destination(const Operand &operand) {
  Register reg = source(operand);
  if (operand.kind == Operand::Constant || reg < kDiscard)
    reject("the destination cannot be written");
  return reg;
}

std::span<const Operand> Statement::itemsOf(const Operand &operand, size_t count) {
  std::span<const Operand> items = operand.kind == Operand::List ? std::span(operand.items) : std::span(&operand, 1);
  if (items.size() != count)
    reject("expected a list of ", count, ", not of ", items.size());
  return items;
}

uint64_t Statement::constantOf(const Operand &operand) const {
  if (operand.kind != Operand::Constant)
    reject("expected a constant");
  return program.registers[operand.reg];
}

Register Statement::newRegister(uint64_t value) {
  program.registers.push_back(value);
  return program.registers.size() - 1;
}

Instruction &Statement::emit(Handler handler, std::array<Register, 6> registers, uint32_t mode) {
  return program.code.emplace_back(Instruction{handler, registers, 0, mode, line});
}

void Statement::emitPlain(Handler handler, size_t numSources, uint32_t mode) {
  expectOperands(numSources + 1);
  std::array<Register, 6> registers = {destination(operands[0])};
  for (size_t i = 1; i <= numSources; ++i)
    registers[i] = source(operands[i]);
  emit(handler, registers, mode);
}

} // namespace tj::driver
