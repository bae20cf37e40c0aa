// The instructions at which threads meet: barriers, shuffles, votes and the matrix instructions.

#include "test/cuda/driver/ptx/Address.h"
#include "test/cuda/driver/ptx/Formats.h"

namespace tj::driver {
namespace {

constexpr uint32_t kAllLanes = 0xffffffff;

enum class Group : uint8_t { MaskedLanes, Warp, Block };

/// The member mask, where there is one, is the last operand.
template <Group Of, Collective Complete> const Instruction *meet(const Instruction *in, uint64_t *r, Thread &thread) {
  thread.state = Of == Group::Block ? Thread::State::WaitsForBlock : Thread::State::WaitsForWarp;
  thread.at = in;
  thread.collective = Complete;
  thread.members = Of == Group::MaskedLanes ? fromBits<uint32_t>(r[in->operands.back()]) : kAllLanes;
  return nullptr;
}

template <class F> void forMembers(std::span<Thread> warp, uint32_t members, F function) {
  for (uint32_t lane = 0; lane < warp.size(); ++lane)
    if (members >> lane & 1)
      function(lane, warp[lane].registers);
}

void onlyWait(const Instruction &, std::span<Thread>, uint32_t) {}

enum BarrierReduction : uint32_t { kCount, kEvery, kSome };

void reduceAtBarrier(const Instruction &in, std::span<Thread> block, uint32_t) {
  size_t count = 0;
  for (const Thread &thread : block)
    count += fromBits<bool>(thread.registers[in.operands[1]]);
  for (const Thread &thread : block)
    thread.registers[in.operands[0]] = in.mode == kCount   ? count
                                       : in.mode == kEvery ? count == block.size()
                                                           : count > 0;
}

void decodeBarrier(Statement &s) {
  if (s.opcode == "bar" && s.take("warp")) {
    s.require("sync");
    s.expectOperands(1);
    s.emit(meet<Group::MaskedLanes, onlyWait>).operands.back() = Statement::source(s.operands[0]);
    return;
  }
  if (s.opcode == "barrier")
    s.take("aligned");
  bool reduces = s.requireOneOf({"sync", "red"}) == 1;
  s.expectOperands(reduces ? 3 : 1);
  if (s.constantOf(s.operands[reduces ? 1 : 0]) > 15)
    reject("barriers are numbered 0 to 15");
  if (reduces) {
    uint32_t reduction = s.requireOneOf({"popc", "and", "or"});
    s.require(reduction == kCount ? "u32" : "pred");
    s.emit(meet<Group::Block, reduceAtBarrier>,
           {Statement::destination(s.operands[0]), Statement::source(s.operands[2])}, reduction);
  } else {
    s.emit(meet<Group::Block, onlyWait>);
  }
}

enum ShuffleMode : uint32_t { kUp, kDown, kButterfly, kIndexed };

void shuffle(const Instruction &in, std::span<Thread> warp, uint32_t members) {
  auto [result, inRangeResult, value, laneOperand, limits, mask] = in.operands;
  std::array<uint64_t, kWarpSize> offered;
  offered.fill(kPoison);
  forMembers(warp, members, [&](uint32_t lane, const uint64_t *r) { offered[lane] = r[value]; });
  forMembers(warp, members, [&](int lane, uint64_t *r) {
    int b = r[laneOperand] & 31, clamp = r[limits] & 31, segment = r[limits] >> 8 & 31;
    int first = lane & segment, bound = first | (clamp & ~segment);
    int from = in.mode == kUp          ? lane - b
               : in.mode == kDown      ? lane + b
               : in.mode == kButterfly ? lane ^ b
                                       : first | (b & ~segment);
    bool inRange = in.mode == kUp ? from >= bound : from <= bound;
    r[result] = offered[inRange ? from : lane];
    r[inRangeResult] = inRange;
    ++warp[lane].machine->statistics.shuffles;
  });
}

void decodeShuffle(Statement &s) {
  s.require("sync");
  s.require("b32");
  s.expectOperands(5);
  std::span<const Operand> results = Statement::itemsOf(s.operands[0], s.operands[0].kind == Operand::List ? 2 : 1);
  s.emit(meet<Group::MaskedLanes, shuffle>,
         {Statement::destination(results[0]), results.size() == 2 ? Statement::destination(results[1]) : kDiscard,
          Statement::source(s.operands[1]), Statement::source(s.operands[2]), Statement::source(s.operands[3]),
          Statement::source(s.operands[4])},
         s.requireOneOf({"up", "down", "bfly", "idx"}));
}

enum VoteMode : uint32_t { kBallot, kAll, kAny, kUniform };

void vote(const Instruction &in, std::span<Thread> warp, uint32_t members) {
  uint32_t ballot = 0;
  forMembers(warp, members, [&](uint32_t lane, const uint64_t *r) { ballot |= (r[in.operands[1]] & 1) << lane; });
  bool all = ballot == members, any = ballot != 0;
  uint32_t result = in.mode == kBallot ? ballot : in.mode == kAll ? all : in.mode == kAny ? any : all || !any;
  forMembers(warp, members, [&](uint32_t, uint64_t *r) { r[in.operands[0]] = result; });
}

void decodeVote(Statement &s) {
  s.require("sync");
  uint32_t mode = s.requireOneOf({"ballot", "all", "any", "uni"});
  s.require(mode == kBallot ? "b32" : "pred");
  s.emitPlain(meet<Group::MaskedLanes, vote>, 2, mode);
  std::array<Register, 6> &registers = s.program.code.back().operands;
  registers.back() = registers[2];
}

/// Lanes 8m to 8m + 7 give the addresses of matrix m's rows. Each four lanes in turn get a row, or a column.
template <size_t Count, bool Transposes> void loadMatrices(const Instruction &in, std::span<Thread> warp, uint32_t) {
  std::array<std::array<uint16_t, 8>, Count * 8> rows;
  for (size_t row = 0; row < rows.size(); ++row)
    std::memcpy(rows[row].data(), locateOperand(in, warp[row], 16, Access::Read), 16);
  for (size_t matrix = 0; matrix < Count; ++matrix) {
    for (size_t lane = 0; lane < kWarpSize; ++lane) {
      auto element = [&](size_t i) -> uint32_t {
        size_t major = lane / 4, minor = lane % 4 * 2 + i;
        return Transposes ? rows[matrix * 8 + minor][major] : rows[matrix * 8 + major][minor];
      };
      warp[lane].registers[in.operands[matrix]] = element(0) | element(1) << 16;
    }
  }
}

template <size_t Count> Handler matrixLoader(bool transposes) {
  return transposes ? meet<Group::Warp, loadMatrices<Count, true>> : meet<Group::Warp, loadMatrices<Count, false>>;
}

void decodeMatrixLoad(Statement &s) {
  for (std::string_view modifier : {"sync", "aligned", "m8n8", "b16"})
    s.require(modifier);
  unsigned logCount = s.requireOneOf({"x1", "x2", "x4"});
  s.expectOperands(2);
  Instruction &in = s.emit(std::array{matrixLoader<1>, matrixLoader<2>, matrixLoader<4>}[logCount](s.take("trans")));
  for (size_t i = 0; const Operand &item : Statement::itemsOf(s.operands[0], 1 << logCount))
    in.operands[i++] = Statement::destination(item);
  setAddress(in, s.take("shared") ? Space::Shared : Space::Generic, s.operands[1]);
}

template <class Format> struct HalfProduct {
  using Value = double;
  static constexpr size_t kBits = 16;
  static Value readA(uint64_t bits) { return Format::read(bits); }
  static Value readB(uint64_t bits) { return Format::read(bits); }
  static Value readSum(uint64_t bits) { return F32::read(bits); }
  static uint64_t writeSum(Value sum) { return F32::write(static_cast<float>(sum)); }
};

/// Unsigned by signed bytes. The sums wrap.
struct ByteProduct {
  using Value = uint32_t;
  static constexpr size_t kBits = 8;
  static Value readA(uint64_t bits) { return fromBits<uint8_t>(bits); }
  static Value readB(uint64_t bits) { return static_cast<Value>(fromBits<int8_t>(bits)); }
  static Value readSum(uint64_t bits) { return fromBits<Value>(bits); }
  static uint64_t writeSum(Value sum) { return sum; }
};

/// D = A B + C, for 16 rows of A and 8 columns of B, each of 32 bytes. The list holds 4 registers of D, 4 of A, 2 of B
/// and 4 of C.
template <class Product> void multiplyMatrices(const Instruction &in, std::span<Thread> warp, uint32_t) {
  using Value = Product::Value;
  constexpr size_t kInRegister = 32 / Product::kBits, kDepth = 8 * kInRegister;
  const Machine &machine = *warp[0].machine;
  const Register *d = &machine.program.lists[in.offset], *a = d + 4, *b = a + 4, *c = b + 2;
  std::array<std::array<Value, kDepth>, 16> rowsOfA;
  std::array<std::array<Value, kDepth>, 8> columnsOfB;
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    const uint64_t *r = warp[lane].registers;
    for (size_t field = 0; field < kInRegister; ++field) {
      size_t k = lane % 4 * kInRegister + field, shift = field * Product::kBits;
      for (size_t i = 0; i < 4; ++i)
        rowsOfA[lane / 4 + i % 2 * 8][k + i / 2 * kDepth / 2] = Product::readA(r[a[i]] >> shift);
      for (size_t i = 0; i < 2; ++i)
        columnsOfB[lane / 4][k + i * kDepth / 2] = Product::readB(r[b[i]] >> shift);
    }
  }
  for (size_t lane = 0; lane < kWarpSize; ++lane) {
    uint64_t *r = warp[lane].registers;
    std::array<Value, 4> sums;
    for (size_t i = 0; i < 4; ++i) {
      sums[i] = Product::readSum(r[c[i]]);
      for (size_t k = 0; k < kDepth; ++k)
        sums[i] += rowsOfA[lane / 4 + i / 2 * 8][k] * columnsOfB[lane % 4 * 2 + i % 2][k];
    }
    for (size_t i = 0; i < 4; ++i)
      r[d[i]] = Product::writeSum(sums[i]);
  }
  machine.statistics.matrixMultiplies += kWarpSize;
}

Handler takeMatrixTypes(Statement &s) {
  auto are = [&](std::initializer_list<std::string_view> modifiers) {
    return std::ranges::equal(s.modifiers, modifiers);
  };
  const Handler handler =
      are({"m16n8k16", "f32", "f16", "f16", "f32"})     ? meet<Group::Warp, multiplyMatrices<HalfProduct<F16>>>
      : are({"m16n8k16", "f32", "bf16", "bf16", "f32"}) ? meet<Group::Warp, multiplyMatrices<HalfProduct<BF16>>>
      : are({"m16n8k32", "s32", "u8", "s8", "s32"})     ? meet<Group::Warp, multiplyMatrices<ByteProduct>>
                                                        : nullptr;
  if (!handler)
    reject("mma has an unknown shape or types");
  s.modifiers.clear();
  return handler;
}

void decodeMatrixMultiply(Statement &s) {
  for (std::string_view modifier : {"sync", "aligned", "row", "col"})
    s.require(modifier);
  s.expectOperands(4);
  s.emit(takeMatrixTypes(s)).offset = s.program.lists.size();
  for (size_t i = 0; i < 4; ++i)
    for (const Operand &item : Statement::itemsOf(s.operands[i], i == 2 ? 2 : 4))
      s.program.lists.push_back(i == 0 ? Statement::destination(item) : Statement::source(item));
}

} // namespace

bool decodeCollective(Statement &s) {
  if (s.opcode == "bar" || s.opcode == "barrier")
    decodeBarrier(s);
  else if (s.opcode == "shfl")
    decodeShuffle(s);
  else if (s.opcode == "vote")
    decodeVote(s);
  else if (s.opcode == "ldmatrix")
    decodeMatrixLoad(s);
  else if (s.opcode == "mma")
    decodeMatrixMultiply(s);
  else
    return false;
  return true;
}

} // namespace tj::driver
