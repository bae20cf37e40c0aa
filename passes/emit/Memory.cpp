// Loads and stores: whole vectors, masked ones where masks are native, and otherwise pieces or single elements.
#include "passes/emit/Builder.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

namespace tj::emit {

namespace LLVM = mlir::LLVM;
using llvm::SmallVector;
using mlir::Value;

namespace {

/// Wider vectors go element by element in a loop, as straight code for them takes LLVM too long.
constexpr int kMaxUnrolledLanes = 16;
/// Up to this stride, loading the whole span and shuffling beats loading each element.
constexpr std::int64_t kMaxShuffledStride = 8;

DType storedAs(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

/// Drops a count that is known to cover the width.
Count simplify(const Count &count, Width width) {
  return count && count->constantInt().value_or(0) < width.total() ? count : std::nullopt;
}

bool canMask(const Ptr &ptr, Width width) { return width.lanes > 1 && ptr.builder->target().hasMasked(ptr.dtype); }

Val loadMasked(const Ptr &from, const Val &mask) {
  Builder &b = *from.builder;
  DType stored = storedAs(from.dtype);
  Value zero = b.constant(stored, 0, {mask.lanes()}).parts()[0];
  Value part = b.create<LLVM::MaskedLoadOp>(zero.getType(), from.address, mask.parts()[0], zero, byteWidth(stored));
  return cast(Val(b, stored, part), from.dtype);
}

void storeMasked(const Val &value, const Ptr &to, const Val &mask) {
  to.builder->create<LLVM::MaskedStoreOp>(cast(value, storedAs(to.dtype)).parts()[0], to.address, mask.parts()[0],
                                          byteWidth(to.dtype));
}

/// How many elements of one part are active: no count if all are known to be.
Count countOfPart(const Count &count, int lanes, int part) {
  return count && count->constantInt() ? simplify(*count - part * lanes, {lanes}) : count;
}

Val reverse(const Val &part) {
  SmallVector<std::int64_t> lanes(part.lanes());
  std::iota(lanes.rbegin(), lanes.rend(), 0);
  return pickLanes(part, part, lanes);
}

/// If so, and one of the elements exists, all can be read: memory is mapped by whole pages.
Val liesInOnePage(const Ptr &first, Width width) {
  constexpr std::int64_t kSmallestPage = 4096;
  return (first.number() & (kSmallestPage - 1)) <= kSmallestPage - std::int64_t{width.total()} * byteWidth(first.dtype);
}

/// Stores a known number of leading elements in plain pieces. AVX2's masked store takes AMD's cores a dozen cycles.
void storeInPieces(const Val &value, const Ptr &to, int count) {
  Val stored = cast(value, storedAs(to.dtype));
  for (int first = 0, lanes = value.lanes(); first < count; first += lanes) {
    while (lanes > count - first)
      lanes /= 2;
    Val part = stored.part(first / value.lanes());
    store(lanes == 1 ? extract(stored, first) : lanesOf(part, first % value.lanes(), lanes),
          to.as(stored.dtype()) + first);
  }
}

/// For scalars at an aligned address: how many of them move at once.
int scalarsPerAccess(const Ptr &ptr, Width width, const Count &count) {
  constexpr int kMaxBytes = 16;
  return ptr.isAligned && width.lanes == 1 && !count ? std::gcd(width.parts, kMaxBytes / byteWidth(ptr.dtype)) : 1;
}

Val loadAligned(const Ptr &from, int scalars, int atOnce) {
  Builder &b = *from.builder;
  DType stored = storedAs(from.dtype);
  Vals parts;
  for (int first = 0; first < scalars; first += atOnce) {
    Value loaded = b.create<LLVM::LoadOp>(b.typeOf(stored, atOnce), (from + first).address, atOnce * byteWidth(stored));
    for (int lane = 0; lane < atOnce; ++lane)
      parts.push_back(extract(Val(b, stored, loaded), lane));
  }
  return cast(join(parts), from.dtype);
}

void storeAligned(const Val &value, const Ptr &to, int atOnce) {
  Builder &b = *to.builder;
  Val stored = cast(value, storedAs(to.dtype));
  for (int first = 0; first < value.numParts(); first += atOnce)
    b.create<LLVM::StoreOp>(
        b.create<mlir::vector::FromElementsOp>(b.typeOf(stored.dtype(), atOnce), stored.parts().slice(first, atOnce)),
        (to + first).address, atOnce * byteWidth(to.dtype));
}

/// Scalars, each under its own condition.
Val loadScalarsWhere(const Val &mask, DType dtype, llvm::function_ref<Ptr(int)> locate) {
  Builder &b = mask.builder();
  Vals parts;
  for (int part = 0; part < mask.numParts(); ++part)
    parts.push_back(b.ifElse(
        mask.part(part), [&] { return Vals{load(locate(part))}; }, [&] { return Vals{b.constant(dtype, 0)}; })[0]);
  return join(parts);
}

bool unrolls(Width width, const Count &count) {
  return width.lanes == 1 || (!count && width.lanes <= kMaxUnrolledLanes);
}

Val activeElements(Builder &b, Width width, const Count &count) {
  return count ? min(*count, width.total()) : b.index(width.total());
}

/// Gives the address of the element with an index, which is a constant if the access `unrolls`.
using Locator = llvm::function_ref<Ptr(const Val &)>;

Val loadEach(Builder &b, DType dtype, Width width, const Count &count, Locator locate) {
  DType stored = storedAs(dtype);
  if (!unrolls(width, count)) {
    Ptr slot = spill(b.constant(stored, 0, width));
    b.forLoop(0, activeElements(b, width, count), 1,
              [&](const Val &i) { store(load(locate(i).as(stored)), slot + i); });
    return load(slot.as(dtype), width);
  }
  if (count)
    return loadScalarsWhere(b.iota(DType::I64, width) < *count, dtype, [&](int i) { return locate(b.index(i)); });
  SmallVector<Value> parts;
  for (int first = 0; first < width.total(); first += width.lanes) {
    SmallVector<Value> elements;
    for (int lane = 0; lane < width.lanes; ++lane)
      elements.push_back(load(locate(b.index(first + lane)).as(stored)).parts()[0]);
    parts.push_back(width.lanes == 1 ? elements[0]
                                     : b.create<mlir::vector::FromElementsOp>(b.typeOf(stored, width.lanes), elements));
  }
  return cast(Val(b, stored, parts), dtype);
}

void storeEach(const Val &value, const Count &count, Locator locate, Combiner combine = {}) {
  Builder &b = value.builder();
  Val stored = cast(value, storedAs(value.dtype()));
  auto put = [&](const Val &element, const Ptr &to) {
    if (combine)
      store(combine(load(to), cast(element, to.dtype)), to);
    else
      store(element, to.as(stored.dtype()));
  };
  if (unrolls(value.width(), count)) {
    for (int i = 0; i < value.width().total(); ++i)
      b.ifThen(count ? *count > i : b.constant(DType::Bool, 1), [&] { put(extract(stored, i), locate(b.index(i))); });
    return;
  }
  Ptr slot = spill(stored);
  b.forLoop(0, activeElements(b, value.width(), count), 1, [&](const Val &i) { put(load(slot + i), locate(i)); });
}

/// Lets a `Locator` read the elements of `offsets`.
std::function<Ptr(const Val &)> locateAt(const Ptr &base, const Val &offsets, const Count &count) {
  if (unrolls(offsets.width(), count))
    return [=](const Val &i) { return base + extract(offsets, static_cast<int>(i.constantInt().value_or(0))); };
  return [base, slot = spill(offsets)](const Val &i) { return base + load(slot + i); };
}

/// One vector of elements that lie a small positive `stride` apart. The last load is moved back to end with the span.
Val loadByShuffles(const Ptr &from, std::int64_t stride, int lanes, const Count &count) {
  const int group = stride == 1 ? lanes : shuffledLanes(from.dtype, lanes);
  const std::int64_t span = (group - 1) * stride + 1;
  const Count existing = count ? Count((min(*count, lanes) - 1) * stride + 1) : Count();
  Val result;
  for (std::int64_t done = 0; done < group;) {
    const std::int64_t start = std::min(done * stride, span - group),
                       end = llvm::divideCeilSigned(start + group, stride);
    Vals pieces;
    for (std::int64_t offset = start; offset < lanes * stride; offset += group * stride)
      pieces.push_back(load(from.as(storedAs(from.dtype)) + offset, {group}, existing ? *existing - offset : Count()));
    const Val window = concatenate(pieces);
    SmallVector<std::int64_t> picks;
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::int64_t own = lane % group;
      picks.push_back(own < done ? lane : own < end ? lanes + lane - own + own * stride - start : -1);
    }
    result = pickLanes(result.isNull() ? window : result, window, picks);
    done = end;
  }
  return cast(result, from.dtype);
}

Val loadWithoutMasks(const Ptr &from, Width width, const Val &count) {
  Builder &b = *from.builder;
  auto each = [&] { return Vals{loadEach(b, from.dtype, width, count, [&](const Val &i) { return from + i; })}; };
  auto whole = [&] {
    return Vals{select(b.firstLanes(count, width, from.dtype), load(from, width), b.constant(from.dtype, 0, width))};
  };
  return (width.lanes == 1 ? each() : b.ifElse((count > 0) & liesInOnePage(from, width), whole, each))[0];
}

} // namespace

Val Ptr::number() const {
  return {*builder, DType::I64, builder->create<LLVM::PtrToIntOp>(builder->typeOf(DType::I64), address).getResult()};
}

Ptr Ptr::operator+(const Operand &elements) const {
  Val offset = elements.resolve(*builder, DType::I64);
  assert(offset.width() == Width{});
  if (offset.constantInt() == 0)
    return *this;
  Value moved = builder->create<LLVM::GEPOp>(address.getType(), builder->typeOf(storedAs(dtype)), address,
                                             mlir::ValueRange(offset.parts()));
  return {builder, moved, dtype};
}

Ptr select(const Val &condition, const Ptr &ifTrue, const Ptr &ifFalse) {
  if (auto known = condition.constantInt())
    return *known != 0 ? ifTrue : ifFalse;
  Builder &b = condition.builder();
  return {&b, b.create<LLVM::SelectOp>(condition.parts()[0], ifTrue.address, ifFalse.address), ifTrue.dtype};
}

Val load(const Ptr &from, Width width, const Count &count) {
  Builder &b = *from.builder;
  Count active = simplify(count, width);
  if (int atOnce = scalarsPerAccess(from, width, active); atOnce > 1)
    return loadAligned(from, width.parts, atOnce);
  if (active && !canMask(from, width))
    return loadWithoutMasks(from, width, *active);
  Val mask = active ? b.firstLanes(*active, width, from.dtype) : Val();
  DType stored = storedAs(from.dtype);
  Vals parts;
  for (int part = 0; part < width.parts; ++part) {
    Ptr at = from + part * width.lanes;
    if (countOfPart(active, width.lanes, part)) {
      parts.push_back(loadMasked(at, mask.part(part)));
      continue;
    }
    Value loaded = b.create<LLVM::LoadOp>(b.typeOf(stored, width.lanes), at.address, byteWidth(stored));
    parts.push_back(cast(Val(b, stored, loaded), from.dtype));
  }
  return join(parts);
}

void store(const Val &value, const Ptr &to, const Count &count) {
  assert(value.dtype() == to.dtype);
  Builder &b = *to.builder;
  Width width = value.width();
  Count active = simplify(count, width);
  if (int atOnce = scalarsPerAccess(to, width, active); atOnce > 1) {
    storeAligned(value, to, atOnce);
    return;
  }
  if (auto known = active ? active->constantInt() : std::nullopt; known && width.lanes > 1 && !b.target().hasAvx512) {
    storeInPieces(value, to, static_cast<int>(std::max<std::int64_t>(*known, 0)));
    return;
  }
  if (active && !canMask(to, width)) {
    storeEach(value, active, [&](const Val &i) { return to + i; });
    return;
  }
  Val mask = active ? b.firstLanes(*active, width, to.dtype) : Val();
  for (int part = 0; part < width.parts; ++part) {
    Ptr at = to + part * width.lanes;
    if (countOfPart(active, width.lanes, part))
      storeMasked(value.part(part), at, mask.part(part));
    else
      b.create<LLVM::StoreOp>(cast(value.part(part), storedAs(to.dtype)).parts()[0], at.address, byteWidth(to.dtype));
  }
}

int shuffledLanes(DType dtype, int lanes) { return byteWidth(dtype) == 1 ? std::min(lanes, kShuffledBytes) : lanes; }

bool loadsByShuffles(std::int64_t stride, int lanes) {
  const std::int64_t most = std::min<std::int64_t>(kMaxShuffledStride, lanes / 2);
  return stride >= -most && stride <= most;
}

Val loadStrided(const Ptr &from, const Operand &stride, Width width, const Count &count) {
  Builder &b = *from.builder;
  Val step = stride.resolve(b, DType::I64);
  Count active = simplify(count, width);
  std::optional<std::int64_t> known = step.constantInt();
  if (known == 1)
    return load(from, width, active);
  if (known == 0 && !active)
    return broadcast(load(from), width);

  // Bytes that will be widened fill little of a register, so several parts share their shuffles.
  const int shared = std::gcd(width.parts, std::max(1, kShuffledBytes / (width.lanes * byteWidth(from.dtype))));
  if (known && !active && width.lanes > 1 && shared > 1 && loadsByShuffles(*known, width.lanes * shared)) {
    const Val wide = loadStrided(from.as(storedAs(from.dtype)), step, {width.lanes * shared, width.parts / shared});
    Vals parts;
    for (int part = 0; part < width.parts; ++part)
      parts.push_back(lanesOf(wide.part(part / shared), part % shared * width.lanes, width.lanes));
    return cast(join(parts), from.dtype);
  }

  const bool masksBackward = active && known == -1 && canMask(from, width);
  const bool allowsCount = !active || (known > 0 && canMask(from, width));
  if (!known || !(masksBackward || (allowsCount && loadsByShuffles(*known, width.lanes))))
    return loadEach(b, from.dtype, width, active, [&](const Val &i) { return from + i * step; });

  Val mask = masksBackward ? b.firstLanes(*active, width, from.dtype) : Val();
  Vals parts;
  for (int part = 0; part < width.parts; ++part) {
    Ptr lowest = from + *known * (part * width.lanes + (*known < 0 ? width.lanes - 1 : 0));
    Val ascending = masksBackward ? loadMasked(lowest, reverse(mask.part(part)))
                                  : loadByShuffles(lowest, std::abs(*known), width.lanes,
                                                   active ? *active - part * width.lanes : Count());
    parts.push_back(*known < 0 ? reverse(ascending) : ascending);
  }
  return join(parts);
}

Val loadWhere(const Val &mask, const Ptr &from, const Operand &stride, Width width, const Count &count) {
  Builder &b = *from.builder;
  Val step = stride.resolve(b, DType::I64), zero = b.constant(from.dtype, 0, width);
  auto all = [&] { return Vals{loadStrided(from, step, width, count)}; };
  if (mask.width() == Width{})
    return b.ifElse(mask, all, [&] { return Vals{zero}; })[0];
  Val active = simplify(count, width) ? mask & b.firstLanes(*count, width, from.dtype) : mask;
  if (width.lanes == 1)
    return loadScalarsWhere(active, from.dtype, [&](int i) { return from + step * i; });
  auto masked = [&] {
    Vals parts;
    for (int part = 0; part < width.parts; ++part)
      parts.push_back(loadMasked(from + part * width.lanes, active.part(part)));
    return Vals{join(parts)};
  };
  auto each = [&] {
    Ptr flags = spill(active), slot = spill(zero);
    b.forLoop(0, width.total(), 1,
              [&](const Val &i) { b.ifThen(load(flags + i), [&] { store(load(from + i * step), slot + i); }); });
    return Vals{load(slot, width)};
  };
  auto some = [&] {
    if (step.constantInt() != 1)
      return b.ifElse(any(~mask), each, all);
    if (canMask(from, width))
      return masked();
    return b.ifElse(
        liesInOnePage(from, width) | ~any(~active), [&] { return Vals{select(active, load(from, width), zero)}; },
        each);
  };
  // Even a masked load is slow if it reaches an unmapped page, so one that would read nothing is skipped.
  return b.ifElse(any(active), some, [&] { return Vals{zero}; })[0];
}

void storeStrided(const Val &value, const Ptr &to, const Operand &stride, const Count &count) {
  Val step = stride.resolve(*to.builder, DType::I64);
  Count active = simplify(count, value.width());
  if (step.constantInt() == 1) {
    store(value, to, active);
  } else if (step.constantInt() == -1 && !active && value.lanes() > 1) {
    for (int part = 0; part < value.numParts(); ++part)
      store(reverse(value.part(part)), to + (1 - (part + 1) * value.lanes()));
  } else {
    storeEach(value, active, [&](const Val &i) { return to + i * step; });
  }
}

Val gather(const Ptr &base, const Val &offsets, const Count &count) {
  Count active = simplify(count, offsets.width());
  return loadEach(*base.builder, base.dtype, offsets.width(), active, locateAt(base, offsets, active));
}

void scatter(const Val &value, const Ptr &base, const Val &offsets, const Count &count, Combiner combine) {
  Width width = commonWidth({value, offsets});
  Count active = simplify(count, width);
  storeEach(broadcast(value, width), active, locateAt(base, broadcast(offsets, width), active), combine);
}

Ptr spill(const Val &value) {
  Ptr slot = value.builder().stackSlot(value.dtype(), value.width().total());
  store(value, slot);
  return slot;
}

void prefetch(const Ptr &address, int level) {
  constexpr std::uint32_t kRead = 0, kData = 1;
  address.builder->create<LLVM::Prefetch>(address.address, kRead, static_cast<std::uint32_t>(4 - level), kData);
}

} // namespace tj::emit
