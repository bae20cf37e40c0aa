// One parsed instruction, and the means to turn it into `Instruction`s.
#pragma once

#include "test/cuda/driver/ptx/Thread.h"

#include <cstring>
#include <optional>
#include <utility>

namespace tj::driver {

template <class... Parts> [[noreturn]] void reject(const Parts &...parts) { fail(CUDA_ERROR_INVALID_PTX, parts...); }

struct Type {
  enum Kind : uint8_t { Predicate, Bits, Unsigned, Signed, Float, BFloat };

  /// From a name such as "f32".
  static std::optional<Type> parse(std::string_view name);

  bool isFloat() const { return kind >= Float; }
  bool operator==(const Type &) const = default;

  Kind kind = Bits;
  /// Of one element.
  uint8_t bits = 0;
  /// Two elements in a register, as in f16x2.
  bool paired = false;
};

struct Operand {
  /// `Name` is a label or a function. `List` is {a, b}, (a, b) or a|b.
  enum Kind : uint8_t { InRegister, Constant, Address, List, Name };

  Kind kind = Name;
  /// The value, or the base of an address.
  Register reg = 0;
  /// The declared width of that register.
  uint8_t bits = 64;
  /// The space of the variable that it names, if any.
  Space space = Space::Generic;
  int64_t offset = 0;
  std::string_view name{};
  std::vector<Operand> items{};
};

template <class T> T fromBits(uint64_t bits) {
  if constexpr (std::is_same_v<T, bool>) {
    return bits & 1;
  } else {
    T value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
  }
}

/// Extends a signed value by its sign, as ld and cvt do into a wider register.
template <class T> uint64_t toBits(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(value); // NOLINT(bugprone-signed-char-misuse)
  } else {
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    return bits;
  }
}

/// A decoder takes the modifiers that it understands. The parser rejects a statement that has any left.
class Statement {
public:
  Statement(Program &program, std::string_view mnemonic, uint32_t line);

  bool take(std::string_view modifier);
  /// The position in `choices` of the modifier that was taken.
  std::optional<unsigned> takeOneOf(std::initializer_list<std::string_view> choices);
  unsigned requireOneOf(std::initializer_list<std::string_view> choices);
  void require(std::string_view modifier) { requireOneOf({modifier}); }
  /// The first type that is left.
  Type takeType();
  Space takeSpace();

  void expectOperands(size_t count) const;
  /// An operand's register. A constant has one too.
  static Register source(const Operand &operand);
  static Register destination(const Operand &operand);
  /// The `count` items of a list. One item needs no braces.
  static std::span<const Operand> itemsOf(const Operand &operand, size_t count);
  uint64_t constantOf(const Operand &operand) const;
  Register newRegister(uint64_t value = kPoison);

  /// The reference lasts until the next call.
  Instruction &emit(Handler handler, std::array<Register, 6> registers = {}, uint32_t mode = 0);
  /// For a statement of a destination and `numSources` sources.
  void emitPlain(Handler handler, size_t numSources, uint32_t mode = 0);

  /// Emits `destination = function(sources...)`, for a lambda without captures.
  template <class F> void compute(F) { computeAs<F>(&F::operator()); }

  Program &program;
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
  uint32_t line;

private:
  template <class F, class R, class... Sources> void computeAs(R (F::*)(Sources...) const) {
    emitPlain(
        [](const Instruction *in, uint64_t *r, Thread &) {
          [&]<size_t... I>(std::index_sequence<I...>) {
            r[in->operands[0]] = toBits(F{}(fromBits<Sources>(r[in->operands[I + 1]])...));
          }(std::index_sequence_for<Sources...>{});
          return in + 1;
        },
        sizeof...(Sources));
  }
};

/// Calls `function.operator()<T>()` with the C++ type of an integer of at least `MinBits` bits.
template <int MinBits = 16, class F> void withInteger(Type type, F function) {
  if (type.isFloat() || type.bits < MinBits)
    reject("the instruction does not take this type");
  auto withSign = [&]<class T>() {
    if constexpr (sizeof(T) * 8 >= MinBits)
      type.kind == Type::Signed ? function.template operator()<std::make_signed_t<T>>()
                                : function.template operator()<T>();
  };
  switch (type.bits) {
  case 8:
    return withSign.template operator()<uint8_t>();
  case 16:
    return withSign.template operator()<uint16_t>();
  case 32:
    return withSign.template operator()<uint32_t>();
  default:
    return withSign.template operator()<uint64_t>();
  }
}

/// Each of these emits a statement and returns true, or returns false if the opcode is not of its kind.
bool decodeInteger(Statement &statement);
bool decodeBitwise(Statement &statement);
bool decodeFloat(Statement &statement);
bool decodeComparison(Statement &statement);
bool decodeConversion(Statement &statement);
bool decodeMovement(Statement &statement);
bool decodeCollective(Statement &statement);

} // namespace tj::driver
