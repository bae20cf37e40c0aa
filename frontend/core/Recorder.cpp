// The recording half of the recorder. Flush.cpp computes what it has recorded.
#include "frontend/core/Recorder.h"

#include "frontend/core/Limits.h"
#include "frontend/core/Ops.h"
#include "frontend/core/Region.h"
#include "frontend/core/Sharing.h"
#include "ops/Error.h"

namespace tj::frontend {

/// These bound the memory and compile time of a long unrolled loop.
static constexpr ValueId kMaxPendingNodes = 100000, kMaxNodesAfterACut = 5000;
static constexpr std::int64_t kMaxBytesHeld = 256 << 20;
static constexpr std::size_t kMaxRecentSnapshots = 256;
static constexpr std::uint32_t kNumbersOfALongLoop = 64;

thread_local Recorder *Recorder::active = nullptr;

/// Those of all threads.
static std::vector<Recorder *> &liveRecorders() {
  static auto &live = *new std::vector<Recorder *>();
  return live;
}

static SymbolInfo tunedFor(std::int64_t size) { return {.typical = typicalSize(size)}; }

Recorder::Recorder(std::shared_ptr<History> history) : history(std::move(history)), number(++recordingClock) {
  followsSites = !settings().isEager;
  beginTrace();
  open->graph.reserve(this->history->latestSize);
  liveRecorders().push_back(this);
}

Recorder::~Recorder() {
  std::erase(liveRecorders(), this);
  for (Cell *cell : pending)
    if (cell)
      cell->writer = nullptr;
}

void Recorder::finishReading(const Cell &cell) {
  auto found = std::ranges::find(liveRecorders(), cell.recording, &Recorder::serial);
  if (found == liveRecorders().end() || *found == active)
    return;
  Ref<Recorder> reader = *found;
  reader->waitUntilIdle();
  if (reader->inputOf.contains(&cell))
    reader->split("another thread uses an array");
}

void Recorder::keepOldValue(const Cell &cell) {
  for (Recorder *reader : liveRecorders()) {
    if (reader == active || reader->isFlushing)
      continue;
    if (auto input = reader->inputOf.extract(&cell)) {
      reader->inputs[input.mapped()].cell = new Cell(cell.buffer);
      reader->noteDependence("another thread changes a Tensor");
    }
  }
}

void Recorder::beginTrace() {
  open = new Trace;
  if (tape)
    tape->begin(*open);
  open->mustStayWhole = settings().forbidsReads || settings().capturesConstants;
  open->keepsFixedSizes = !settings().capturesConstants && !settings().isEager;
  currentEpoch = ++recordingClock;
  inputOf.clear();
  pinnedInputs.clear();
  bytesHeld = 0;
  writtenAt.clear();
  adoptedSizes.clear();
  sizesFromData.clear();
  placeCounts.clear();
}

void Recorder::splitIfTooLarge() {
  if (bytesHeld > kMaxBytesHeld)
    return split("the pending ops hold too much memory");
  // The body must run anyway once it is cut. So later parts are short, and each ends where the last one did: the rounds
  // of a loop then make equal graphs.
  ValueId limit = cutSite ? kMaxNodesAfterACut : kMaxPendingNodes;
  if (open->size() <= limit || (cutSite && cutSite != currentSite() && open->size() <= 2 * limit))
    return;
  cutSite = currentSite();
  split("too many ops are pending");
}

void Recorder::beginOp() {
  waitUntilIdle();
  isRetrying = false;
  if (!open->mustStayWhole && open->openRegions.empty())
    splitIfTooLarge();
  refuseIfTooLong(*open);
  if (!followsSites)
    return;
  Ref<Site> site = caller ? currentSiteWithin(callFrame) : currentSite();
  open->moveTo(site ? std::move(site) : caller, composite);
}

void Recorder::noteCaller() {
  const Ref<Site> site = currentSite();
  callFrame = currentFrame();
  caller = new Site;
  caller->file = site->file;
  caller->line = site->line;
  caller->isCaller = true;
}

std::uint64_t Recorder::nextPlace(std::uint64_t context) {
  std::size_t location = open->location() - kNoLocation;
  if (placeCounts.size() <= location)
    placeCounts.resize(location + 1);
  history->hasLongLoop |= placeCounts[location] > kNumbersOfALongLoop;
  Hash place;
  place.add(std::array<std::uint64_t, 4>{variant, open->locationKey(), placeCounts[location]++, context});
  return place.low;
}

void Recorder::mark(Mark::Kind kind, ValueId node, std::string_view text) {
  if (settings().capturesConstants)
    open->marks.push_back({kind, node, std::string(text)});
}

ValueId Recorder::addInput(TraceInput input, TensorType type, InputInfo info) {
  const tj_device device = input.cell->buffer.device;
  if (device != TJ_HOST)
    commonDevice(open->device(), device); // It throws before anything has changed.
  if (!input.cell->name.empty())
    mark(Mark::Kind::Name, open->size(), input.cell->name);
  input.isWeight &= settings().findsWeights;
  inputOf[input.cell.get()] = static_cast<int>(inputs.size());
  if (input.cell->isPinned)
    pinnedInputs.push_back(input.cell.get());
  ledger.isNumPyOnly &= input.role != InputRole::Captured && device == TJ_HOST;
  inputs.push_back(std::move(input));
  const ValueId value = open->graph.addInput(std::move(type), std::move(info));
  open->place(value, device);
  return value;
}

bool Recorder::isExposed(const Cell &cell) const {
  if (cell.hasMemory() && cell.buffer.storage->loans > 0)
    return true;
  return cell.isPinned &&
         std::ranges::any_of(reachable, [&](const Buffer &other) { return other.mayOverlap(cell.buffer); });
}

bool Recorder::overlapsAnotherInput(const Cell &cell) const {
  return std::ranges::any_of(
      pinnedInputs, [&](const Cell *other) { return other != &cell && other->buffer.mayOverlap(cell.buffer); });
}

void Recorder::addArgument(Cell &cell, int index, TensorType type, InputInfo info) {
  cell.recording = number;
  cell.regionsBefore = 0;
  cell.dynamicAxes = symbolicAxesOf(type);
  if (isExposed(cell))
    noteDependence("the body can also reach an argument's memory by another name");
  else
    addInput({&cell, InputRole::Argument, index}, std::move(type), std::move(info));
}

TensorType Recorder::symbolicType(const Buffer &buffer, std::uint32_t dynamicAxes) {
  TensorType type = buffer.type();
  for (int axis = 0; axis < buffer.rank(); ++axis) {
    if (std::int64_t size = buffer.shape[axis]; dynamicAxes >> axis & 1) {
      type.shape[axis] = open->addSymbol(Symbol::Kind::Extent, SymbolOrigin::Layout, size, tunedFor(size));
      adoptedSizes.try_emplace(size, type.shape[axis]);
    }
  }
  return type;
}

ValueId Recorder::import(Cell &cell) {
  const Buffer &buffer = cell.buffer;
  if (cell.isPinned)
    checkNoWriteIsPending(buffer);
  bool isOurs = cell.recording == number;
  std::uint32_t dynamicAxes = isOurs ? cell.dynamicAxes : changingAxes(buffer);
  TensorType type = symbolicType(buffer, dynamicAxes);
  InputInfo info;
  for (int axis = 0; !buffer.isDense() && axis < buffer.rank(); ++axis) {
    std::int64_t stride = buffer.strides[axis];
    bool isSymbol = dynamicAxes && stride != 0 && stride != 1;
    info.strides.push_back(isSymbol ? open->addSymbol(Symbol::Kind::Integer, SymbolOrigin::Layout, stride) : stride);
  }
  if (cell.madeAt >= number && !cell.isPinned)
    bytesHeld += buffer.count() * byteWidth(buffer.dtype);
  bool isWeight = !isOurs && cell.madeAt < number && !cell.isPinned && dynamicAxes == 0 && buffer.isDense();
  return addInput({&cell, isOurs ? InputRole::Intermediate : InputRole::Captured, -1, isWeight}, std::move(type),
                  std::move(info));
}

ValueId Recorder::valueIn(Cell &cell) {
  if (cell.writer == this)
    return cell.pendingValue;
  if (auto known = inputOf.find(&cell); known != inputOf.end())
    return open->graph.inputs()[known->second].value;
  compute(cell, "another thread uses a value");
  const ValueId input = isExposed(cell) ? snapshot(cell.buffer) : import(cell);
  if (tape)
    tape->noteImport(cell, input);
  return input;
}

std::vector<ValueId> Recorder::readAll(const Cells &cells, const Cells &more) {
  std::vector<ValueId> values;
  for (const Cells *part : {&cells, &more})
    for (const Ref<Cell> &cell : *part)
      values.push_back(read(*cell));
  return values;
}

ValueId Recorder::readAsLeaf(Cell &cell) {
  const ValueId held = valueIn(cell);
  if (auto input = inputOf.find(&cell); input != inputOf.end())
    inputs[input->second].isWeight = false; // It is about to be trained.
  return tape->single(cell, held);
}

TensorType Recorder::typeOf(Cell &cell) {
  if (cell.writer != this)
    compute(cell, "another thread uses a value");
  // An argument that another thread's call has claimed since is still an input.
  bool mayHaveSymbols = cell.recording == number ? cell.dynamicAxes != 0 && !isExposed(cell)
                                                 : !cell.isShared() || inputOf.contains(&cell);
  return cell.writer || mayHaveSymbols ? open->typeOf(read(cell)) : cell.buffer.type();
}

Shape Recorder::stridesOf(const Cell &cell) const {
  if (!cell.hasMemory() || cell.buffer.isDense())
    return {};
  if (auto input = inputOf.find(&cell); input != inputOf.end())
    return open->graph.inputs()[input->second].info.strides;
  return {cell.buffer.strides.begin(), cell.buffer.strides.end()};
}

void Recorder::setPending(Cell &cell, ValueId value) {
  cell.pendingValue = value;
  if (cell.writer == this)
    return;
  cell.writer = this;
  // Most temporaries are dead by the next op, so their slots are taken again.
  while (!pending.empty() && !pending.back())
    pending.pop_back();
  cell.pendingSlot = static_cast<int>(pending.size());
  pending.push_back(&cell);
}

void Recorder::dropPending(Cell &cell) {
  forget(cell);
  cell.writer = nullptr;
}

void Recorder::claim(Cell &cell) const {
  cell.recording = number;
  cell.regionsBefore = regionsBegun;
}

std::uint32_t Recorder::changingAxes(const Buffer &buffer) {
  if (settings().shapes == ShapePolicy::Static || settings().capturesConstants)
    return 0;
  std::uint32_t axes = 0;
  std::uint64_t place = nextPlace(kNumDTypes + buffer.rank());
  for (int axis = 0; axis < buffer.rank(); ++axis)
    axes |= static_cast<std::uint32_t>(history->keepsChanging(place + axis, buffer.shape[axis])) << axis;
  return axes;
}

void Recorder::adoptArray(Cell &cell) {
  beginOp();
  claim(cell);
  cell.dynamicAxes = changingAxes(cell.buffer);
}

Ref<Cell> Recorder::define(ValueId value) {
  Ref<Cell> cell = new Cell;
  claim(*cell);
  setPending(*cell, value);
  return cell;
}

Cells Recorder::defineAll(std::span<const ValueId> values) {
  Cells cells;
  for (ValueId value : values)
    cells.push_back(define(value));
  return cells;
}

void Recorder::write(Cell &cell, ValueId value) {
  settleDoubts(cell, *open);
  bool isSeenByOthers = isExposed(cell) || (cell.isPinned && overlapsAnotherInput(cell));
  if ((cell.writer || cell.hasMemory()) && !isExposed(cell) && read(cell) == value)
    return;
  if (cell.isShared() && !cell.isReadOnly) // Others hold its memory, so it cannot move.
    value = open->moved(value, cell.buffer.device);
  if (!open->openRegions.empty())
    open->openRegions.back()->beforeWriting(cell);
  else if (auto input = inputOf.find(&cell); input != inputOf.end())
    open->noteWrite(input->second, value);
  setPending(cell, value);
  if (cell.hasMemory())
    writtenAt.try_emplace(&cell, open->site());
  if (isSeenByOthers)
    split("a write goes to memory that has another name");
}

std::optional<std::string> Recorder::weightName(ValueId value) const {
  const Cell *named = nullptr;
  std::unordered_set<ValueId> seen{value};
  for (std::vector<ValueId> stack{value}; !stack.empty();) {
    const ValueId id = stack.back();
    stack.pop_back();
    const Node &node = open->graph.nodes()[id];
    if (node.op == Op::Carry || node.op == Op::IfResult || node.op == Op::CustomCall || node.op == Op::SizeValue ||
        !std::ranges::all_of(node.type.shape, [&](const Size &size) { return open->resolve(size).isConstant(); }) ||
        !std::ranges::all_of(node.attrs.sizes, [&](const Size &size) { return open->resolve(size).isConstant(); }))
      return std::nullopt;
    if (node.op == Op::Input) {
      const std::vector<Input> &all = open->graph.inputs();
      const TraceInput &input = inputs[std::ranges::lower_bound(all, id, {}, &Input::value) - all.begin()];
      if (input.role != InputRole::Captured && input.role != InputRole::Snapshot)
        return std::nullopt;
      if (!input.cell->name.empty() && (!named || input.cell->buffer.count() > named->buffer.count()))
        named = input.cell.get();
    }
    for (ValueId operand : node.operands)
      if (seen.insert(operand).second)
        stack.push_back(operand);
  }
  return named ? named->name : "";
}

bool Recorder::substitute(ValueId old, ValueId value) {
  if (!open->openRegions.empty() || open->graph.nodes()[old].op == Op::Input)
    return false;
  for (Cell *cell : pending)
    if (cell && cell->pendingValue == old && !cell->hasMemory())
      cell->pendingValue = value;
  return true;
}

void Recorder::checkNoWriteIsPending(const Buffer &memory) const {
  for (const auto &[cell, site] : writtenAt)
    if (inputOf.contains(cell) && cell->isPinned && cell->buffer.mayOverlap(memory))
      throw NeedsValues{"an array is read that shares memory with one that was written"};
}

ValueId Recorder::snapshot(const Buffer &array) {
  checkNoWriteIsPending(array);
  auto latest = snapshotAt.find(array.data);
  Ref<Cell> copy = latest == snapshotAt.end() ? nullptr : latest->second;
  bool isSteady = false;
  if (!copy || !copy->buffer.hasContentsOf(array)) {
    bytesCopied += array.count() * byteWidth(array.dtype);
    bool isReused = copy && bytesCopied > kMaxBytesHeld / 4;
    Hash type;
    type.add(std::span(reinterpret_cast<const std::uint64_t *>(array.shape.begin()), array.rank()));
    std::tie(copy, isSteady) = history->snapshot(nextPlace(type.low + static_cast<int>(array.dtype)), array, isReused);
    if (!isSteady)
      bytesHeld += array.count() * byteWidth(array.dtype);
    if (snapshotAt.size() > kMaxRecentSnapshots)
      snapshotAt.clear();
    snapshotAt[array.data] = copy;
    if (keepsSnapshots && !dependence)
      snapshots.emplace_back(array, copy);
  }
  if (auto known = inputOf.find(copy.get()); known != inputOf.end())
    return open->graph.inputs()[known->second].value;
  std::uint32_t dynamicAxes = settings().isEager ? 0 : changingAxes(array);
  return addInput({copy, InputRole::Snapshot, -1, isSteady && !settings().isEager && dynamicAxes == 0},
                  symbolicType(array, dynamicAxes));
}

ValueId Recorder::numberValue(Scalar value, const Shape &shape) {
  if (!history->keepsChanging(nextPlace(static_cast<std::uint64_t>(value.dtype)), value.bits))
    return constant(*open, value, shape);
  ValueId input = addInput({new Cell(Buffer::holding(value)), InputRole::Number}, {value.dtype, {}});
  return broadcastTo(*open, "constant", input, shape);
}

Size Recorder::numberSize(std::int64_t value, Symbol::Kind kind, std::int64_t context) {
  if (!history->keepsChanging(nextPlace(~static_cast<std::uint64_t>(context)), value))
    return value;
  Ref<Cell> cell = new Cell(Buffer::holding(Scalar::fromInt(DType::I64, value)));
  return open->bind(addInput({cell, InputRole::Number}, {DType::I64, {}}), kind, value);
}

Size Recorder::newSize(const Size &size) {
  if (!size.isConstant() || size.constant() < 2 || settings().shapes == ShapePolicy::Static)
    return size;
  return numberSize(size.constant(), Symbol::Kind::Extent, -2);
}

ValueId Recorder::drawKey(Generator &generator) {
  if (!open->openRegions.empty())
    throw TraceError("random numbers cannot be drawn inside a loop or a branch: draw them before it");
  return addInput({.cell = new Cell(generator.draw()), .role = InputRole::Key, .generator = &generator},
                  {DType::U64, {}});
}

Size Recorder::sizeFrom(ValueId tensor) {
  if (auto known = sizesFromData.find(tensor); known != sizesFromData.end())
    return known->second;
  // An op that had to split for a size is recorded again, and must then find the size known.
  std::optional<std::int64_t> value;
  for (std::size_t i = 0; isRetrying && i < inputs.size(); ++i)
    if (open->graph.inputs()[i].value == tensor)
      value = inputs[i].cell->buffer.firstElement().toInt();
  Size size = open->bind(cast(*open, reshape(*open, tensor, {}), DType::I64), Symbol::Kind::Integer, value);
  return sizesFromData[tensor] = size;
}

Size Recorder::adopt(const Size &size, Trace &origin) {
  if (size.isConstant() || &origin == open.get())
    return size;
  std::optional<std::int64_t> value = origin.valueOf(size);
  if (!value)
    throw TraceError("a size is used that was never computed: it is local to a loop, or its call failed");
  auto [entry, isNew] = adoptedSizes.try_emplace(*value);
  if (isNew) {
    Ref<Cell> cell = new Cell(Buffer::holding(Scalar::fromInt(DType::I64, *value)));
    entry->second = *value;
    if (open->openRegions.empty())
      entry->second = open->bind(addInput({cell, InputRole::Number}, {DType::I64, {}}),
                                 *value < 0 ? Symbol::Kind::Integer : Symbol::Kind::Extent, value, tunedFor(*value));
  }
  return entry->second;
}

} // namespace tj::frontend
