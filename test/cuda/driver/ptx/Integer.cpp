// Integer arithmetic. It is done in uint64_t, which wraps, and readers drop the bits that they do not need.

#include "test/cuda/driver/ptx/Statement.h"

#include <algorithm>

namespace tj::driver {
namespace {

template <class T> uint64_t highProduct(T a, T b) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>;
  return static_cast<uint64_t>(Wide{a} * Wide{b} >> sizeof(T) * 8);
}

enum CarryMode : uint32_t { kSubtracts = 1, kReadsCarry = 2, kWritesCarry = 4 };

template <class T> const Instruction *addWithCarry(const Instruction *in, uint64_t *r, Thread &) {
  __uint128_t a = fromBits<T>(r[in->operands[1]]), b = fromBits<T>(r[in->operands[2]]);
  b += in->mode & kReadsCarry ? r[kCarry] & 1 : 0;
  __uint128_t result = in->mode & kSubtracts ? a - b : a + b;
  if (in->mode & kWritesCarry)
    r[kCarry] = result >> sizeof(T) * 8 & 1;
  r[in->operands[0]] = static_cast<uint64_t>(result);
  return in + 1;
}

void decodeSum(Statement &s) {
  uint32_t mode = (s.opcode.starts_with("sub") ? kSubtracts : 0) | (s.opcode.ends_with('c') ? kReadsCarry : 0) |
                  (s.take("cc") ? kWritesCarry : 0);
  withInteger(s.takeType(), [&]<class T>() {
    if (mode == 0)
      s.compute([](uint64_t a, uint64_t b) { return a + b; });
    else if (mode == kSubtracts)
      s.compute([](uint64_t a, uint64_t b) { return a - b; });
    else
      s.emitPlain(addWithCarry<std::make_unsigned_t<T>>, 2, mode);
  });
}

void decodeProduct(Statement &s) {
  bool high = s.requireOneOf({"lo", "hi", "wide"}) == 1;
  withInteger(s.takeType(), [&]<class T>() {
    if (s.opcode == "mul" && high)
      s.compute([](T a, T b) { return highProduct(a, b); });
    else if (s.opcode == "mul")
      s.compute([](T a, T b) { return toBits(a) * toBits(b); });
    else if (high)
      s.compute([](T a, T b, uint64_t c) { return highProduct(a, b) + c; });
    else
      s.compute([](T a, T b, uint64_t c) { return toBits(a) * toBits(b) + c; });
  });
}

template <class T> bool isMinusOne(T value) { return std::is_signed_v<T> && value == static_cast<T>(-1); }

} // namespace

bool decodeInteger(Statement &s) {
  auto typed = [&](auto function) { withInteger(s.takeType(), function); };
  if (s.opcode == "add" || s.opcode == "sub" || s.opcode == "addc" || s.opcode == "subc")
    decodeSum(s);
  else if (s.opcode == "mul" || s.opcode == "mad")
    decodeProduct(s);
  else if (s.opcode == "div") // Division by zero gives an unspecified value.
    typed([&]<class T>() {
      s.compute([](T a, T b) { return b == 0 ? kPoison : isMinusOne(b) ? -toBits(a) : toBits(a / b); });
    });
  else if (s.opcode == "rem")
    typed([&]<class T>() { s.compute([](T a, T b) { return b == 0 ? kPoison : isMinusOne(b) ? 0 : toBits(a % b); }); });
  else if (s.opcode == "neg")
    typed([&]<class T>() { s.compute([](uint64_t a) { return -a; }); });
  else if (s.opcode == "abs")
    typed([&]<class T>() { s.compute([](T a) { return a > 0 ? toBits(a) : -toBits(a); }); });
  else if (s.opcode == "min")
    typed([&]<class T>() { s.compute([](T a, T b) { return std::min(a, b); }); });
  else if (s.opcode == "max")
    typed([&]<class T>() { s.compute([](T a, T b) { return std::max(a, b); }); });
  else
    return false;
  return true;
}

} // namespace tj::driver
