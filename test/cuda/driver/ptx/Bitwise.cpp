// Logic, shifts and bit fields.

#include "test/cuda/driver/ptx/Statement.h"

#include <algorithm>
#include <bit>

namespace tj::driver {
namespace {

template <class T> constexpr uint32_t kWidth = sizeof(T) * 8;

uint64_t lowMask(uint32_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

template <class T> uint64_t shiftRight(T a, uint32_t count) {
  if (count >= kWidth<T>)
    return std::cmp_less(a, 0) ? ~uint64_t{0} : 0;
  return toBits(a >> count);
}

template <class T> uint64_t extractField(T a, uint8_t position, uint8_t length) {
  uint64_t field = shiftRight(a, position) & lowMask(length);
  bool negative = std::is_signed_v<T> && length > 0 && (shiftRight(a, position + length - 1) & 1);
  return negative ? field | ~lowMask(length) : field;
}

uint64_t insertField(uint64_t field, uint64_t into, uint8_t position, uint8_t length) {
  if (position >= 64)
    return into;
  uint64_t mask = lowMask(length) << position;
  return (into & ~mask) | (field << position & mask);
}

uint64_t concatenate(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

/// Each nibble of `selectors` picks a byte. Its top bit asks for that byte's sign instead.
uint32_t permuteBytes(uint64_t bytes, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    uint32_t byte = bytes >> (selectors & 7) * 8 & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << i * 8;
  }
  return result;
}

template <class T> uint64_t reverseBits(T a) {
  uint64_t result = 0;
  for (uint32_t i = 0; i < kWidth<T>; ++i)
    result = result << 1 | (toBits(a) >> i & 1);
  return result;
}

void decodeFunnelShift(Statement &s) {
  s.require("b32");
  bool left = s.requireOneOf({"l", "r"}) == 0, clamps = s.requireOneOf({"wrap", "clamp"}) == 1;
  s.emitPlain(
      [](const Instruction *in, uint64_t *r, Thread &) {
        uint64_t both = concatenate(r[in->operands[1]], r[in->operands[2]]);
        auto count = fromBits<uint32_t>(r[in->operands[3]]);
        count = in->mode & 2 ? std::min(count, 32U) : count % 32;
        r[in->operands[0]] = in->mode & 1 ? both << count >> 32 : both >> count;
        return in + 1;
      },
      3, (left ? 1 : 0) | (clamps ? 2 : 0));
}

} // namespace

bool decodeBitwise(Statement &s) {
  auto logical = [&](auto function) {
    s.requireOneOf({"pred", "b16", "b32", "b64"});
    s.compute(function);
  };
  auto typed = [&](auto function) { withInteger(s.takeType(), function); };
  auto wide = [&](auto function) { withInteger<32>(s.takeType(), function); };
  if (s.opcode == "and") {
    logical([](uint64_t a, uint64_t b) { return a & b; });
  } else if (s.opcode == "or") {
    logical([](uint64_t a, uint64_t b) { return a | b; });
  } else if (s.opcode == "xor") {
    logical([](uint64_t a, uint64_t b) { return a ^ b; });
  } else if (s.opcode == "not") {
    logical([](uint64_t a) { return ~a; });
  } else if (s.opcode == "shl") {
    s.requireOneOf({"b16", "b32", "b64"});
    s.compute([](uint64_t a, uint32_t count) { return count < 64 ? a << count : 0; });
  } else if (s.opcode == "shr") {
    typed([&]<class T>() { s.compute([](T a, uint32_t count) { return shiftRight(a, count); }); });
  } else if (s.opcode == "shf") {
    decodeFunnelShift(s);
  } else if (s.opcode == "bfe") {
    wide(
        [&]<class T>() { s.compute([](T a, uint8_t from, uint8_t length) { return extractField(a, from, length); }); });
  } else if (s.opcode == "bfi") {
    s.requireOneOf({"b32", "b64"});
    s.compute([](uint64_t a, uint64_t b, uint8_t from, uint8_t length) { return insertField(a, b, from, length); });
  } else if (s.opcode == "prmt") {
    s.require("b32");
    s.compute([](uint32_t a, uint32_t b, uint32_t selectors) { return permuteBytes(concatenate(a, b), selectors); });
  } else if (s.opcode == "clz") {
    wide([&]<class T>() { s.compute([](std::make_unsigned_t<T> a) { return std::countl_zero(a); }); });
  } else if (s.opcode == "popc") {
    wide([&]<class T>() { s.compute([](std::make_unsigned_t<T> a) { return std::popcount(a); }); });
  } else if (s.opcode == "brev") {
    wide([&]<class T>() { s.compute([](T a) { return reverseBits(a); }); });
  } else {
    return false;
  }
  return true;
}

} // namespace tj::driver
