#include "frontend/core/Trace.h"

#include <algorithm>

namespace tj::frontend {

static constexpr const char *kSizeFromData = "a size that depends on data is needed";

std::optional<bool> prove(Relation relation, const Size &lhs, const Size &rhs) {
  if (lhs.isConstant() && rhs.isConstant())
    return holds(relation, lhs.constant(), rhs.constant());
  Size margin = rhs - lhs;
  if (margin.isConstant())
    return holds(relation, 0, margin.constant());
  if (relation == Relation::LessEqual && margin.isKnownNonNegative())
    return true;
  if ((-margin - 1).isKnownNonNegative() || (margin - 1).isKnownNonNegative())
    return relation == Relation::NotEqual;
  return std::nullopt;
}

Trace &Trace::withoutSymbols() {
  static auto *const trace = new Ref<Trace>(new Trace);
  return **trace;
}

void Trace::moveTo(Ref<Site> site, std::string_view composite) {
  std::uint64_t key = site->id + (composite.empty() ? 0 : std::hash<std::string_view>()(composite));
  auto [entry, isNew] = locationIds.try_emplace(key);
  if (isNew)
    entry->second = graph.addLocation({site->file, site->line, std::string(composite), site->isCaller});
  currentLocation = entry->second;
  currentLocationKey = key;
  currentSite = std::move(site);
}

void Trace::followOperands(ValueId value) {
  isOnGpu.resize(size());
  isOnGpu[value] =
      std::ranges::any_of(graph.nodes()[value].operands, [&](ValueId operand) { return isOnGpu[operand]; });
}

tj_device Trace::deviceSince(ValueId first) const {
  for (ValueId value = first; value < std::ssize(isOnGpu); ++value)
    if (isOnGpu[value])
      return gpu;
  return TJ_HOST;
}

void Trace::place(ValueId value, tj_device device) {
  if (device == deviceOf(value))
    return;
  gpu = commonDevice(gpu, device);
  isOnGpu.resize(size());
  isOnGpu[value] = device != TJ_HOST;
  sizeHash.add(std::array<std::uint64_t, 2>{~static_cast<std::uint64_t>(value), static_cast<std::uint64_t>(device)});
}

ValueId Trace::moved(ValueId value, tj_device device) {
  if (device == deviceOf(value))
    return value;
  const ValueId copy = add(Op::Reshape, {value}, {.type = typeOf(value)});
  place(copy, device);
  return copy;
}

std::string Trace::describe(const TensorType &type) const {
  TensorType shown = type;
  for (Size &size : shown.shape)
    if (std::optional<std::int64_t> value = valueOf(size))
      size = *value;
  return shown.str();
}

Size Trace::addSymbol(Symbol::Kind kind, SymbolOrigin origin, std::optional<std::int64_t> value, SymbolInfo info) {
  Symbol symbol = graph.addSymbol(kind, std::move(info));
  symbols.push_back({symbol, origin, value});
  return Size(symbol);
}

Size Trace::bind(ValueId tensor, Symbol::Kind kind, std::optional<std::int64_t> value, SymbolInfo info) {
  Size size = addSymbol(kind, value ? SymbolOrigin::Number : SymbolOrigin::Data, value, std::move(info));
  if (openRegions.empty())
    symbols.back().source = tensor;
  add(Op::BindSize, {tensor}, {.sizes = {size}});
  return size;
}

Size Trace::resolve(const Size &size) const {
  if (size.isConstant() || !hasReplacements)
    return size;
  return size.substitute([&](Symbol symbol) {
    const std::optional<Size> &replacement = symbols[symbol.index].replacement;
    return replacement ? resolve(*replacement) : Size(symbol);
  });
}

std::optional<std::int64_t> Trace::valueOf(const Size &size) const {
  if (size.isConstant())
    return size.constant();
  bool isKnown = true;
  std::int64_t value = size.evaluate([&](Symbol symbol) {
    isKnown &= symbols[symbol.index].value.has_value();
    return symbols[symbol.index].value.value_or(1);
  });
  return isKnown ? std::optional(value) : std::nullopt;
}

void Trace::remember(Condition condition) {
  Hash key;
  key.add(std::array{static_cast<std::uint64_t>(condition.relation), condition.lhs.hash(), condition.rhs.hash()});
  // One that is checked inside a loop may never be reached.
  bool isInLoop = condition.position && !openRegions.empty();
  if (isInLoop ? knownConditions.contains(key) : !knownConditions.insert(key).second)
    return;
  if (condition.position)
    sizeHash.add(std::array{key.low, key.high, static_cast<std::uint64_t>(*condition.position)});
  conditions.push_back(std::move(condition));
}

void Trace::learnEquality(const Size &lhs, const Size &rhs) {
  std::vector<Symbol> involved;
  Size difference = lhs - rhs;
  difference.forEachSymbol([&](Symbol symbol) { involved.push_back(symbol); });
  auto replace = [&](Symbol symbol, const Size &by) {
    symbols[symbol.index].replacement = by;
    symbols[symbol.index].replacedAt = currentSite;
    sizeHash.add(std::array{static_cast<std::uint64_t>(symbol.index), by.hash()});
    hasReplacements = true;
  };

  if (involved.size() == 1 && difference.coefficientOf(involved[0])) {
    replace(involved[0], symbols[involved[0].index].value.value_or(0));
  } else if (involved.size() == 2) {
    Size first(involved[0]), second(involved[1]);
    if (difference != first - second && difference != second - first)
      return;
    // The survivor is one that an input's shape binds, and then one that the user named.
    auto rank = [&](Symbol symbol) {
      return std::tuple(symbols[symbol.index].origin, symbol.kind == Symbol::Kind::Integer,
                        graph.symbols()[symbol.index].name.empty(), symbol.index);
    };
    bool keepsFirst = rank(involved[0]) < rank(involved[1]);
    replace(involved[keepsFirst ? 1 : 0], keepsFirst ? first : second);
  }
}

bool Trace::decide(Relation relation, const Size &lhs, const Size &rhs) {
  Size left = resolve(lhs), right = resolve(rhs);
  if (std::optional<bool> answer = prove(relation, left, right))
    return *answer;
  std::optional<std::int64_t> leftValue = valueOf(left), rightValue = valueOf(right);
  if (!leftValue || !rightValue)
    throw NeedsValues{kSizeFromData};

  bool answer = holds(relation, *leftValue, *rightValue);
  if (relation == Relation::LessEqual) {
    remember({relation, answer ? left : right + 1, answer ? right : left, currentSite});
  } else if (*leftValue != *rightValue) {
    remember({Relation::NotEqual, left, right, currentSite});
  } else {
    remember({Relation::Equal, left, right, currentSite});
    learnEquality(left, right);
  }
  return answer;
}

bool Trace::expect(Relation relation, const Size &lhs, const Size &rhs) {
  bool isKnown = true, countsElements = false;
  for (const Size *size : {&lhs, &rhs}) {
    if (size->isConstant())
      continue;
    size->forEachSymbol([&](Symbol symbol) {
      isKnown &= symbols[symbol.index].value.has_value();
      countsElements |= !symbols[symbol.index].value && symbol.kind == Symbol::Kind::Extent;
    });
  }
  if (isKnown || (countsElements && !mustStayWhole && openRegions.empty()))
    return decide(relation, lhs, rhs);
  if (std::optional<bool> answer = prove(relation, resolve(lhs), resolve(rhs)))
    return *answer;
  requireOfData(relation, lhs, rhs);
  return true;
}

void Trace::requireOfData(Relation relation, const Size &lhs, const Size &rhs) {
  remember({relation, lhs, rhs, currentSite, size()});
}

std::int64_t Trace::fix(const Size &size) {
  std::optional<std::int64_t> value = valueOf(size);
  if (!value)
    throw NeedsValues{kSizeFromData};
  Size resolved = resolve(size);
  if (!keepsFixedSizes || resolved.isConstant()) {
    decide(Relation::Equal, size, *value);
  } else if (std::pair fixed(resolved, *value); std::ranges::find(fixedSizes, fixed) == fixedSizes.end()) {
    remember({Relation::Equal, resolved, *value, currentSite});
    fixedSizes.push_back(std::move(fixed));
  }
  return *value;
}

void Trace::noteWrite(int input, ValueId value) {
  writes.push_back({input, value, size()});
  sizeHash.add(std::array<std::uint64_t, 3>{static_cast<std::uint64_t>(input), static_cast<std::uint64_t>(value),
                                            static_cast<std::uint64_t>(size())});
}

bool Trace::mayFail() const {
  return std::ranges::any_of(graph.nodes(), tj::mayFail, &Node::op) ||
         std::ranges::any_of(conditions, [](const Condition &condition) { return condition.position.has_value(); });
}

Size Trace::recall(const Size &size) const {
  for (const auto &[symbolic, value] : fixedSizes)
    if (size == value && value > 1)
      return symbolic;
  return size;
}

void Trace::settleFixedSizes() {
  for (const auto &[size, value] : std::exchange(fixedSizes, {}))
    decide(Relation::Equal, size, value);
}

Hash Trace::hash() const {
  Hash result = graph.hash();
  result.add(std::array{sizeHash.low, sizeHash.high, static_cast<std::uint64_t>(abandoned.size())});
  return result;
}

} // namespace tj::frontend
