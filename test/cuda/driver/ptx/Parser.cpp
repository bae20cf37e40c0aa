// Reads a module's declarations and its control flow, and hands other statements to their decoders.

#include "test/cuda/driver/ptx/Lexer.h"
#include "test/cuda/driver/ptx/Statement.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

namespace tj::driver {
namespace {

const Instruction *jump(const Instruction *in, uint64_t *, Thread &) { return in + in->offset; }

template <bool Value> const Instruction *jumpIf(const Instruction *in, uint64_t *r, Thread &) {
  return fromBits<bool>(r[in->operands[0]]) == Value ? in + in->offset : in + 1;
}

/// The list holds `mode` jumps.
const Instruction *jumpByIndex(const Instruction *in, uint64_t *r, Thread &thread) {
  auto index = fromBits<uint32_t>(r[in->operands[0]]);
  if (index >= in->mode)
    fail(CUDA_ERROR_INVALID_PC, "target ", index, " of ", in->mode);
  const Program &program = thread.machine->program;
  return &program.code[program.lists[in->offset + index]];
}

/// Operand 0 is the callee's link register, which is 0 while it is not running.
const Instruction *enterFunction(const Instruction *in, uint64_t *r, Thread &) {
  if (r[in->operands[0]])
    fail(CUDA_ERROR_NOT_SUPPORTED, "the stand-in does not run recursive functions");
  r[in->operands[0]] = reinterpret_cast<uint64_t>(in + 1);
  return in + in->offset;
}

const Instruction *leaveFunction(const Instruction *in, uint64_t *r, Thread &) {
  return reinterpret_cast<const Instruction *>(std::exchange(r[in->operands[0]], 0));
}

/// Its operands are no registers, but positions in local memory and a size.
const Instruction *copyArgument(const Instruction *in, uint64_t *, Thread &thread) {
  std::memcpy(thread.local + in->operands[0], thread.local + in->operands[1], in->operands[2]);
  return in + 1;
}

const Instruction *endThread(const Instruction *, uint64_t *, Thread &thread) {
  thread.state = Thread::State::Ended;
  return nullptr;
}

const Instruction *trap(const Instruction *, uint64_t *, Thread &) { fail(CUDA_ERROR_LAUNCH_FAILED, "a trap"); }

class Parser {
public:
  Parser(Program &program, Memory &memory) : program(program), memory(memory), lexer(program.text) {
    program.registers.assign(kNumFixedRegisters, kPoison);
    static constexpr std::array<std::string_view, kLane + 1> kSpecial = {
        "%tid.x",   "%tid.y",   "%tid.z",    "%ntid.x",   "%ntid.y",   "%ntid.z", "%ctaid.x",
        "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid"};
    for (Register reg = 0; reg < kSpecial.size(); ++reg)
      declare(kSpecial[reg], {Operand::InRegister, reg, 32});
    declare("_", {Operand::InRegister, kDiscard});
    declare("WARP_SZ", constant(kWarpSize));
  }

  void parseModule() {
    try {
      parseHeader();
      while (!lexer.peek().empty())
        parseTopLevel();
      resolve(calls, functionStarts);
    } catch (const Error &error) {
      fail(error.code, "line ", lexer.line(), ": ", error.reason);
    }
  }

private:
  struct Scope {
    std::unordered_map<std::string_view, Operand> names;
    /// From `.reg .b32 %r<9>`: the count and the width. Each gets its place when first used.
    std::unordered_map<std::string_view, std::pair<uint64_t, uint8_t>> ranges;
  };

  struct Function {
    std::vector<Variable> results, parameters;
    Register link = 0;
  };

  using Places = std::unordered_map<std::string_view, size_t>;
  /// Instructions whose offset is to lead to a name.
  using References = std::vector<std::pair<size_t, std::string_view>>;

  void parseHeader() {
    lexer.expect(".version");
    if (std::string_view version = lexer.next(); version.size() != 3 || version < "7.0" || version > "8.0")
      fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "PTX ", version, " is not one of 7.0 to 8.0");
    for (std::string_view word : {".target", "sm_80", ".address_size", "64"})
      lexer.expect(word);
  }

  void parseTopLevel() {
    bool external = lexer.accept(".extern");
    if (!external && !lexer.accept(".visible"))
      lexer.accept(".weak");
    if (lexer.accept(".func"))
      parseFunction();
    else if (external)
      reject("external variables, and so dynamic shared memory, are not supported");
    else if (lexer.accept(".entry"))
      parseKernel();
    else
      parseDirective();
  }

  void parseKernel() {
    Kernel kernel;
    kernel.name = lexer.next();
    scopes.emplace_back();
    parameterBytes = 0;
    kernel.parameters = parseParameters(Space::Param);
    kernel.parameterBytes = parameterBytes;
    if (parameterBytes > 4096)
      reject("the parameters take ", parameterBytes, " bytes, but the limit is 4096");
    while (lexer.peek() != "{") {
      std::string_view directive = lexer.next();
      std::array<uint32_t, 3> values = {1, 1, 1};
      for (size_t i = 0; i == 0 || (i < 3 && lexer.accept(",")); ++i)
        values[i] = lexer.number();
      if (directive == ".maxntid")
        kernel.maxThreads = std::min(kernel.maxThreads, values[0] * values[1] * values[2]);
      else if (directive == ".reqntid")
        kernel.requiredBlock = values;
      else if (directive != ".minnctapersm" && directive != ".maxnreg")
        reject("unknown directive ", directive);
    }
    kernel.start = program.code.size();
    program.kernels.push_back(kernel);
    parseBody(std::nullopt);
    scopes.pop_back();
  }

  void parseFunction() {
    scopes.emplace_back();
    Function parsed;
    parsed.results = parseParameters(Space::Local);
    std::string_view name = lexer.next();
    parsed.parameters = parseParameters(Space::Local);
    parsed.link = program.registers.size();
    program.registers.push_back(0);
    lexer.accept(".noreturn");
    // Calls may have been emitted against a prototype, so the body uses the prototype's variables.
    const Function &function = functions.try_emplace(name, parsed).first->second;
    for (auto list : {&Function::results, &Function::parameters}) {
      if (!std::ranges::equal(parsed.*list, function.*list, {}, &Variable::size, &Variable::size))
        reject(name, " differs from its prototype");
      for (size_t i = 0; i < (parsed.*list).size(); ++i)
        scopes.back().names[(parsed.*list)[i].name] = addressOf((function.*list)[i]);
    }
    if (!lexer.accept(";")) {
      functionStarts[name] = program.code.size();
      parseBody(function.link);
    }
    scopes.pop_back();
  }

  std::vector<Variable> parseParameters(Space space) {
    std::vector<Variable> parameters;
    if (!lexer.accept("(") || lexer.accept(")"))
      return parameters;
    do {
      lexer.expect(".param");
      parameters.push_back(parseVariable(space));
    } while (lexer.accept(","));
    lexer.expect(")");
    return parameters;
  }

  void parseBody(std::optional<Register> linkRegister) {
    link = linkRegister;
    lexer.expect("{");
    parseBlock();
    Statement end(program, "ret", lexer.line());
    decodeControl(end);
    resolve(branches, labels);
    for (auto [position, label] : listedTargets)
      program.lists[position] = placeOf(label, labels);
    branches.clear();
    listedTargets.clear();
    labels.clear();
  }

  void parseBlock() {
    scopes.emplace_back();
    while (!lexer.accept("}")) {
      if (lexer.accept("{"))
        parseBlock();
      else if (lexer.peek().starts_with('.'))
        parseDirective();
      else
        parseStatement();
    }
    scopes.pop_back();
  }

  void parseDirective() {
    std::string_view directive = lexer.next();
    if (directive == ".reg")
      parseRegisters();
    else if (directive == ".pragma")
      lexer.next();
    else if (directive == ".local" || directive == ".param")
      parseVariable(Space::Local);
    else if (directive == ".shared")
      parseVariable(Space::Shared);
    else if (directive == ".const")
      parseVariable(Space::Const);
    else if (directive == ".global")
      parseVariable(Space::Global);
    else
      reject("unknown directive ", directive);
    lexer.expect(";");
  }

  uint8_t parseWidth() {
    std::string_view word = lexer.next();
    std::optional<Type> type = Type::parse(word.substr(1));
    if (!type)
      reject("unknown type ", word);
    return type->bits << type->paired;
  }

  void parseRegisters() {
    uint8_t bits = parseWidth();
    do {
      std::string_view name = lexer.next();
      if (lexer.accept("<")) {
        scopes.back().ranges[name] = {lexer.number(), bits};
        lexer.expect(">");
      } else {
        declare(name, freshRegister(bits));
      }
    } while (lexer.accept(","));
  }

  Variable parseVariable(Space space) {
    uint64_t alignment = lexer.accept(".align") ? lexer.number() : 0;
    uint64_t elementSize = parseWidth() / 8, size = elementSize;
    if (lexer.accept(".ptr")) {
      lexer.accept(".global");
      if (lexer.accept(".align"))
        lexer.number();
    }
    std::string_view name = lexer.next();
    for (; lexer.accept("["); lexer.expect("]"))
      size *= lexer.number();
    alignment = alignment ? alignment : elementSize;
    if (!std::has_single_bit(alignment) || (space != Space::Global && alignment + size > 1 << Variable::kOffsetBits))
      reject(name, " has an impossible size or alignment");

    Variable variable = place(name, space, size, alignment);
    declare(name, addressOf(variable));
    if (space == Space::Global || space == Space::Const) {
      std::byte *bytes =
          space == Space::Global ? memory.at(variable.address, size) : &program.constants[variable.position];
      std::fill_n(bytes, size, std::byte{0});
      if (lexer.accept("="))
        parseInitializer({bytes, size}, elementSize);
    }
    return variable;
  }

  Variable place(std::string_view name, Space space, uint32_t size, uint32_t alignment) {
    if (space == Space::Global)
      return {name, space, program.globals.emplace_back(memory.allocate(size)), 0, size};
    uint32_t constantBytes = program.constants.size();
    uint32_t &used = space == Space::Shared  ? program.sharedBytes
                     : space == Space::Local ? program.localBytes
                     : space == Space::Param ? parameterBytes
                                             : constantBytes;
    uint32_t position = (used + alignment - 1) / alignment * alignment;
    used = position + size;
    if (program.sharedBytes > Program::kMaxSharedBytes || program.localBytes > 512 << 10 || constantBytes > 64 << 10)
      reject(name, " does not fit: the limits are 48 KiB of shared, 512 KiB of local and 64 KiB of constant memory");
    program.constants.resize(constantBytes);
    uint64_t address = (program.variables.size() << Variable::kOffsetBits) + alignment;
    return program.variables.emplace_back(Variable{name, space, address, position, size});
  }

  void parseInitializer(std::span<std::byte> bytes, size_t elementSize) {
    bool braced = lexer.accept("{");
    do {
      if (bytes.empty())
        reject("too many initial values");
      uint64_t value = lexer.number();
      std::memcpy(bytes.data(), &value, elementSize);
      bytes = bytes.subspan(elementSize);
    } while (braced && lexer.accept(","));
    if (braced)
      lexer.expect("}");
  }

  void parseStatement() {
    std::optional<size_t> guard;
    bool negated = false;
    if (lexer.accept("@")) {
      negated = lexer.accept("!");
      Register predicate = Statement::source(parseOperand());
      guard = program.code.size();
      program.code.push_back({negated ? jumpIf<true> : jumpIf<false>, {predicate}, 0, 0, lexer.line()});
    }
    std::string_view word = lexer.next();
    if (!guard && lexer.accept(":"))
      return parseLabel(word);

    Statement statement(program, word, lexer.line());
    statement.operands = parseOperands(";");
    if (!decodeControl(statement) && !decodeMovement(statement) && !decodeFloat(statement) &&
        !decodeInteger(statement) && !decodeBitwise(statement) && !decodeComparison(statement) &&
        !decodeConversion(statement) && !decodeCollective(statement))
      reject("unknown instruction ", word);
    if (!statement.modifiers.empty())
      reject("unknown modifier .", statement.modifiers[0], " in ", word);

    if (guard && statement.opcode == "bra") {
      // One conditional jump, instead of a jump over a jump.
      program.code.pop_back();
      program.code.back().run = negated ? jumpIf<false> : jumpIf<true>;
      branches.back().first = *guard;
    } else if (guard) {
      program.code[*guard].offset = program.code.size() - *guard;
    }
  }

  void parseLabel(std::string_view name) {
    if (!lexer.accept(".branchtargets")) {
      if (!labels.emplace(name, program.code.size()).second)
        reject(name, " is defined twice");
      return;
    }
    std::vector<Operand> targets = parseOperands(";");
    targetLists[name] = {program.lists.size(), targets.size()};
    for (const Operand &target : targets) {
      listedTargets.emplace_back(program.lists.size(), target.name);
      program.lists.push_back(0);
    }
  }

  std::vector<Operand> parseOperands(std::string_view end) {
    std::vector<Operand> operands;
    if (lexer.accept(end))
      return operands;
    do
      operands.push_back(parseOperand());
    while (lexer.accept(","));
    lexer.expect(end);
    return operands;
  }

  Operand parseOperand() {
    if (lexer.atNumber())
      return constant(lexer.number());
    if (lexer.accept("{"))
      return {.kind = Operand::List, .items = parseOperands("}")};
    if (lexer.accept("("))
      return {.kind = Operand::List, .items = parseOperands(")")};
    if (lexer.accept("[")) {
      Operand address = parseOperand();
      Statement::source(address);
      address.kind = Operand::Address;
      address.offset = lexer.accept("+") ? lexer.number() : 0;
      lexer.expect("]");
      return address;
    }
    Operand operand = lookUp(lexer.next());
    if (lexer.accept("|"))
      return {.kind = Operand::List, .items = {operand, lookUp(lexer.next())}};
    return operand;
  }

  Operand lookUp(std::string_view name) {
    std::string_view prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
    for (size_t depth = scopes.size(); depth-- > 0;) {
      Scope &scope = scopes[depth];
      if (auto found = scope.names.find(name); found != scope.names.end())
        return found->second;
      if (auto range = scope.ranges.find(prefix); range != scope.ranges.end() && prefix != name)
        if (auto [count, bits] = range->second; std::strtoull(name.data() + prefix.size(), nullptr, 10) < count)
          return scope.names[name] = freshRegister(bits);
    }
    return {.kind = Operand::Name, .name = name};
  }

  void declare(std::string_view name, Operand operand) {
    if (!scopes.back().names.emplace(name, std::move(operand)).second)
      reject(name, " is declared twice");
  }

  Operand freshRegister(uint8_t bits) {
    program.registers.push_back(kPoison);
    return {Operand::InRegister, static_cast<Register>(program.registers.size() - 1), bits};
  }

  Operand constant(uint64_t value) {
    auto [entry, isNew] = constantRegisters.try_emplace(value, program.registers.size());
    if (isNew)
      program.registers.push_back(value);
    return {Operand::Constant, entry->second};
  }

  Operand addressOf(const Variable &variable) {
    Operand operand = constant(variable.address);
    operand.space = variable.space;
    return operand;
  }

  bool decodeControl(Statement &s) {
    if (s.opcode == "bra") {
      s.take("uni");
      s.expectOperands(1);
      branches.emplace_back(program.code.size(), s.operands[0].name);
      s.emit(jump);
    } else if (s.opcode == "brx") {
      s.require("idx");
      s.take("uni");
      s.expectOperands(2);
      auto list = targetLists.find(s.operands[1].name);
      if (list == targetLists.end())
        reject(s.operands[1].name, " is not a list of branch targets");
      s.emit(jumpByIndex, {Statement::source(s.operands[0])}, list->second.second).offset = list->second.first;
    } else if (s.opcode == "call") {
      decodeCall(s);
    } else if (s.opcode == "ret" && link) {
      s.emit(leaveFunction, {*link});
    } else if (s.opcode == "ret" || s.opcode == "exit") {
      s.emit(endThread);
    } else if (s.opcode == "trap") {
      s.emit(trap);
    } else {
      return false;
    }
    return true;
  }

  void decodeCall(Statement &s) {
    s.take("uni");
    const Operand none{Operand::List};
    if (s.operands.empty() || s.operands[0].kind != Operand::List)
      s.operands.insert(s.operands.begin(), none);
    if (s.operands.size() == 2)
      s.operands.push_back(none);
    if (s.operands.size() != 3 || !functions.contains(s.operands[1].name))
      reject("only a direct call of a declared function is supported");
    const Function &callee = functions.at(s.operands[1].name);
    auto copy = [&](const Operand &list, const std::vector<Variable> &formals, bool intoCallee) {
      std::span<const Operand> actuals = Statement::itemsOf(list, formals.size());
      for (size_t i = 0; i < formals.size(); ++i) {
        if (actuals[i].space != Space::Local)
          reject("arguments and results must be .param variables");
        const Variable &actual = program.variables[s.constantOf(actuals[i]) >> Variable::kOffsetBits];
        if (actual.size != formals[i].size)
          reject(actual.name, " is not of the size of ", formals[i].name);
        auto [to, from] = intoCallee ? std::pair(&formals[i], &actual) : std::pair(&actual, &formals[i]);
        s.emit(copyArgument, {to->position, from->position, actual.size});
      }
    };
    copy(s.operands[2], callee.parameters, true);
    calls.emplace_back(program.code.size(), s.operands[1].name);
    s.emit(enterFunction, {callee.link});
    copy(s.operands[0], callee.results, false);
  }

  static size_t placeOf(std::string_view name, const Places &places) {
    auto found = places.find(name);
    if (found == places.end())
      reject(name, " is used but never defined");
    return found->second;
  }

  void resolve(const References &references, const Places &places) {
    for (auto [position, name] : references)
      program.code[position].offset = placeOf(name, places) - position;
  }

  Program &program;
  Memory &memory;
  Lexer lexer;
  std::vector<Scope> scopes{1};
  std::unordered_map<uint64_t, Register> constantRegisters;
  std::unordered_map<std::string_view, Function> functions;
  /// Where each list starts in `Program::lists`, and its length.
  std::unordered_map<std::string_view, std::pair<size_t, size_t>> targetLists;
  Places labels, functionStarts;
  References branches, calls, listedTargets;
  uint32_t parameterBytes = 0;
  /// Of the function being read, unless that is a kernel.
  std::optional<Register> link;
};

} // namespace

Program::Program(std::string ptx, Memory &memory) : text(std::move(ptx)) { Parser(*this, memory).parseModule(); }

} // namespace tj::driver
