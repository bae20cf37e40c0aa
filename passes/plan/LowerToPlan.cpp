// Turns graphs of fusions into programs. A value takes over an existing buffer whenever nothing can see the old
// contents any more; otherwise it gets a new one, and a copy puts it where it must end up.
#include "ops/Error.h"
#include "passes/Passes.h"
#include "passes/plan/KernelBuilder.h"
#include "passes/plan/RoutineCall.h"

using namespace mlir;

namespace tj {
namespace {

bool isEmpty(Value value) { return elementCount(ir::shapeOf(value)) == 0; }

Operation *definitionOf(ir::FusionOp fusion, int result) {
  return fusion.getBody()->getTerminator()->getOperand(result).getDefiningOp();
}

/// Below this, copying a tensor takes less time than taking memory from the pool for it.
constexpr std::int64_t kBytesWorthSwapping = 2048;

/// Follows a block's result back through the ops that can work in place on a part of a tensor.
Value beforeUpdates(Region &region, unsigned place) {
  Value value = region.front().getTerminator()->getOperand(place);
  for (OpResult result; (result = dyn_cast<OpResult>(value)) && result.getParentRegion() == &region;) {
    Operation *op = result.getOwner();
    if (isa<ir::WhileOp>(op) || isUpdate(op))
      value = op->getOperand(result.getResultNumber());
    for (Region &inner : op->getRegions())
      if (Value source = value == result ? beforeUpdates(inner, result.getResultNumber()) : value;
          source.getParentRegion() != &inner)
        value = source;
    if (value == result)
      break;
  }
  return value;
}

/// Lowers one block: a graph's, or a loop's or an arm's, which sees its parent's values but writes only the buffers
/// that its results go to.
class BlockLowering {
public:
  BlockLowering(Block &block, OpBuilder &builder, DenseMap<Value, Placement> &placements, bool reusesBuffers);
  /// The block's yield leaves its values in `results`. A loop's carried values start there too.
  void run(ArrayRef<Placement> results = {});

private:
  struct Move {
    Value value;
    Placement source, target;
    /// The target's size may not be the value's, so it must take over the value's memory.
    bool resizes = false;
    bool swaps = false;
  };

  void lower(Operation *op);
  void lowerFusion(ir::FusionOp fusion);
  void lowerRoutine(ir::FusionOp fusion, Operation *routine);
  void lowerCustomCall(ir::CustomCallOp call);
  bool lowerAsAlias(ir::FusionOp fusion);
  Placement chooseTarget(ir::FusionOp fusion, const KernelBuilder &kernel, int result, ArrayRef<Placement> taken);
  void lowerWhile(ir::WhileOp loop);
  void lowerIf(ir::IfOp branch);
  Placement chooseTarget(ir::IfOp branch, OpResult result, ArrayRef<Placement> taken);
  void lowerRegion(Region &from, Region &to, ArrayRef<Placement> results);
  void setBoundSizes(Operation *op, ValueRange values);
  void lowerOutput(ir::OutputOp output);
  void finishMoves();
  void finishWriteBacks();

  void place(Value value, Placement placement);
  Placement allocate(Value like);
  void copy(Value value, const Placement &source, const Placement &target);
  Placement copyOf(Value value);
  Value denseBufferOf(Value value) { return (isDense(value) ? placements.at(value) : copyOf(value)).buffer; }
  /// Where the value must end up, if it is written back or yielded.
  const Placement *homeOf(Value value) const;
  bool isDense(Value value) const { return placements.at(value).strides == denseStrides(ir::shapeOf(value)); }
  /// True if this block may write the buffer, and nothing after the current op reads it.
  bool isFree(Value buffer) const { return writable.contains(buffer) && lastRead.lookup(buffer) <= position; }

  Block &block;
  OpBuilder &builder;
  DenseMap<Value, Placement> &placements;
  bool reusesBuffers;
  int position = 0;
  /// The position of the last op that reads a value or, for a buffer, any value in it.
  DenseMap<Value, int> lastRead;
  DenseSet<Value> writable;
  /// Write-backs that stand side by side, or the values of a yield, which are done together.
  std::vector<Move> moves;
  /// For a value that will be moved: the argument, or the parent's result, whose place it takes.
  DenseMap<Value, Value> replaces;
  DenseMap<Value, Placement> homes;
  /// For an input or a write-back: the caller may see what it put in the argument until just before this position, as
  /// an op may fail.
  DenseMap<Operation *, int> visibleUntil;
  /// The write-backs that are in `moves`, and the values that have been put in each argument since its last one.
  std::vector<ir::WriteBackOp> writeBacks;
  DenseMap<Value, SmallVector<Value>> residents;
};

BlockLowering::BlockLowering(Block &block, OpBuilder &builder, DenseMap<Value, Placement> &placements,
                             bool reusesBuffers)
    : block(block), builder(builder), placements(placements), reusesBuffers(reusesBuffers) {
  int at = 0, afterFailures = 0;
  DenseMap<Value, Operation *> latestWrite;
  for (Operation &op : block) {
    SmallVector<Value> read = ir::valuesReadBy(&op);
    if (auto back = dyn_cast<ir::WriteBackOp>(op)) {
      read = {back.getValue()};
      replaces[back.getValue()] = back.getInput();
      Operation *&latest = latestWrite.try_emplace(back.getInput(), back.getInput().getDefiningOp()).first->second;
      visibleUntil[std::exchange(latest, back)] = afterFailures;
      visibleUntil[back] = INT_MAX;
    } else if (isa<ir::TestOp>(op)) { // If it ends the loop, the carried values are the results.
      llvm::append_range(read, block.getArguments());
    } else if (isa<ir::YieldOp>(op)) {
      for (auto [value, result] : llvm::zip(op.getOperands(), block.getParentOp()->getResults()))
        if (value.getType() == result.getType())
          replaces[value] = result;
    } else if (!isa<ir::FusionOp>(op) && ir::mayFail(&op)) { // tj-prune has seen to it that a fusion is no danger.
      afterFailures = at + 1;
    }
    for (Value value : read) {
      lastRead[value] = std::max(lastRead[value], isa<ir::OutputOp>(op) ? INT_MAX : at);
      if (auto outer = placements.find(value); outer != placements.end())
        lastRead[outer->second.buffer] = at;
    }
    ++at;
  }
}

void BlockLowering::place(Value value, Placement placement) {
  int last = std::max(lastRead.lookup(placement.buffer), lastRead.lookup(value));
  lastRead[placement.buffer] = last;
  if (placement.buffer.getDefiningOp<plan::ArgumentOp>())
    residents[placement.buffer].push_back(value);
  placements[value] = std::move(placement);
}

const Placement *BlockLowering::homeOf(Value value) const {
  auto home = homes.find(replaces.lookup(value));
  return home == homes.end() ? nullptr : &home->second;
}

Placement BlockLowering::allocate(Value like) {
  const TensorType &type = ir::typeOf(like);
  Value buffer =
      plan::AllocOp::create(builder, like.getLoc(), plan::BufferType::get(builder.getContext(), type), ir::SizeAttr());
  writable.insert(buffer);
  return {buffer, denseStrides(type.shape)};
}

void BlockLowering::copy(Value value, const Placement &source, const Placement &target) {
  if (isEmpty(value) || value.getDefiningOp<ir::EmptyOp>())
    return;
  if (source.strides == denseStrides(ir::shapeOf(value)) && target.strides == source.strides)
    plan::CopyOp::create(builder, value.getLoc(), source.buffer, target.buffer);
  else
    KernelBuilder(value, nullptr, [&](Value) { return source; }).finish(builder, target);
}

Placement BlockLowering::copyOf(Value value) {
  Placement target = allocate(value);
  copy(value, placements.at(value), target);
  return target;
}

/// A fusion that only reshapes a dense tensor needs no kernel.
bool BlockLowering::lowerAsAlias(ir::FusionOp fusion) {
  SmallVector<Value> sources = ir::valuesReadBy(fusion);
  if (fusion.getNumResults() != 1 || sources.size() != 1 || !isDense(sources.front()) ||
      !llvm::all_of(fusion.getBody()->without_terminator(), llvm::IsaPred<ir::ReshapeOp>))
    return false;
  place(fusion.getResult(0), {placements.at(sources.front()).buffer, denseStrides(ir::shapeOf(fusion.getResult(0)))});
  return true;
}

Placement BlockLowering::chooseTarget(ir::FusionOp fusion, const KernelBuilder &kernel, int result,
                                      ArrayRef<Placement> taken) {
  auto suits = [&](const Placement &placement) {
    return isFree(placement.buffer) && kernel.canOverwrite(result, placement) &&
           llvm::none_of(taken, [&](const Placement &other) { return other.buffer == placement.buffer; });
  };
  Value value = fusion.getResult(result);
  if (Operation *update = definitionOf(fusion, result); isUpdate(update)) {
    Value whole = update->getOperand(0);
    if (whole.getParentBlock() == fusion.getBody())
      throw Error(ErrorKind::Value, "a fused update must change a stored tensor");
    return suits(placements.at(whole)) ? placements.at(whole) : copyOf(whole);
  }
  if (const Placement *home = homeOf(value); home && suits(*home))
    return *home;
  if (reusesBuffers)
    for (Value operand : ir::valuesReadBy(fusion))
      if (operand.getType() == value.getType() && placements.at(operand).buffer.getDefiningOp<plan::AllocOp>() &&
          !replaces.contains(value) && suits(placements.at(operand)))
        return placements.at(operand);
  return allocate(value);
}

void BlockLowering::lowerRoutine(ir::FusionOp fusion, Operation *routine) {
  if (!llvm::hasSingleElement(fusion.getBody()->without_terminator()))
    throw Error(ErrorKind::Value, routine->getName().getStringRef().str() + " must be alone in its fusion");
  SmallVector<Value> buffers;
  for (Value operand : routine->getOperands())
    buffers.push_back(denseBufferOf(operand));
  Placement target = allocate(fusion.getResult(0));
  buffers.push_back(target.buffer);
  createRoutineCall(builder, routine, buffers);
  place(fusion.getResult(0), target);
}

void BlockLowering::lowerCustomCall(ir::CustomCallOp call) {
  SmallVector<Value> buffers;
  for (Value input : call.getInputs())
    buffers.push_back(denseBufferOf(input));
  for (Value result : call.getResults()) {
    place(result, allocate(result));
    buffers.push_back(placements.at(result).buffer);
  }
  SmallVector<Type> types(call->getOperandTypes());
  llvm::append_range(types, call->getResultTypes());
  plan::CustomCallOp::create(builder, call.getLoc(), buffers, builder.getI64IntegerAttr(call->getNumOperands()),
                             builder.getTypeArrayAttr(types), call.getLibraryAttr(), call.getSymbolAttr(),
                             call.getGpuSymbolAttr(), call.getParametersAttr());
}

void BlockLowering::lowerFusion(ir::FusionOp fusion) {
  if (lowerAsAlias(fusion))
    return;
  Operation *first = definitionOf(fusion, 0);
  // Every index into an empty tensor is an error.
  if (llvm::all_of(fusion.getResults(), isEmpty) && ir::kindOf(first) != OpKind::Scatter) {
    for (Value result : fusion.getResults())
      place(result, allocate(result));
    return;
  }
  if (ir::kindOf(first) == OpKind::Routine)
    return lowerRoutine(fusion, first);
  auto placementOf = [&](Value source) { return placements.at(source); };
  KernelBuilder kernel(fusion.getBody()->getTerminator()->getOperands(), fusion.getBody(), placementOf);
  SmallVector<Placement> targets;
  for (OpResult result : fusion.getResults())
    targets.push_back(chooseTarget(fusion, kernel, static_cast<int>(result.getResultNumber()), targets));
  kernel.finish(builder, targets);
  for (auto [result, target] : llvm::zip(fusion.getResults(), targets))
    place(result, target);
}

void BlockLowering::lowerRegion(Region &from, Region &to, ArrayRef<Placement> results) {
  OpBuilder::InsertionGuard guard(builder);
  builder.createBlock(&to);
  BlockLowering(from.front(), builder, placements, reusesBuffers).run(results);
}

/// Gives the symbols that a loop or a branch binds the sizes of `values`, or 0 if there are none yet.
void BlockLowering::setBoundSizes(Operation *op, ValueRange values) {
  std::vector<Size> symbols = ir::sizesBoundBy(op), sizes(symbols.size());
  for (auto [result, value] : llvm::zip(op->getResults(), values))
    for (auto [declared, given] : llvm::zip(ir::shapeOf(result), ir::shapeOf(value)))
      if (auto symbol = llvm::find(symbols, declared); symbol != symbols.end())
        sizes[symbol - symbols.begin()] = given;
  if (!symbols.empty())
    plan::SetSizesOp::create(builder, op->getLoc(), symbols, sizes);
}

void BlockLowering::lowerWhile(ir::WhileOp loop) {
  DenseMap<Value, int> readers;
  loop->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (auto found = placements.find(operand); found != placements.end())
        ++readers[found->second.buffer];
  });
  setBoundSizes(loop, loop.getInitial());
  SmallVector<Placement> state;
  for (auto [initial, carried, result] :
       llvm::zip(loop.getInitial(), loop.getBody()->getArguments(), loop.getResults())) {
    const Placement start = placements.at(initial);
    // An argument's memory cannot be swapped, so a body that does not work in place would copy to it in each round.
    if (isFree(start.buffer) && readers[start.buffer] == 1 && isDense(initial) && !ir::hasBoundSize(result) &&
        (start.buffer.getDefiningOp<plan::AllocOp>() ||
         beforeUpdates(loop.getBodyRegion(), carried.getArgNumber()) == carried)) {
      state.push_back(start);
    } else {
      state.push_back(allocate(result));
      copy(initial, start, {state.back().buffer, denseStrides(ir::shapeOf(initial))});
    }
  }
  Operation *steps = loop.getCounterAttr()
                         ? plan::ForOp::create(builder, loop.getLoc(), loop.getCounterAttr(), loop.getRoundsAttr())
                         : plan::WhileOp::create(builder, loop.getLoc()).getOperation();
  lowerRegion(loop.getBodyRegion(), steps->getRegion(0), state);
  for (auto [result, placement] : llvm::zip(loop.getResults(), state))
    place(result, placement);
}

Placement BlockLowering::chooseTarget(ir::IfOp branch, OpResult result, ArrayRef<Placement> taken) {
  auto suits = [&](const Placement &placement) {
    return isFree(placement.buffer) && !ir::hasBoundSize(result) &&
           llvm::none_of(taken, [&](const Placement &other) { return other.buffer == placement.buffer; });
  };
  // An arm that passes a value on, or changes a part of it, then copies nothing.
  for (Region &arm : branch->getRegions()) {
    Value source = beforeUpdates(arm, result.getResultNumber());
    if (placements.contains(source) && source.getType() == result.getType() && suits(placements.at(source)))
      return placements.at(source);
  }
  const Placement *home = homeOf(result);
  return home && suits(*home) ? *home : allocate(result);
}

void BlockLowering::lowerIf(ir::IfOp branch) {
  setBoundSizes(branch, {});
  SmallVector<Placement> results;
  for (OpResult result : branch.getResults())
    results.push_back(chooseTarget(branch, result, results));
  auto steps = plan::IfOp::create(builder, branch.getLoc(), placements.at(branch.getCondition()).buffer);
  for (auto [arm, lowered] : llvm::zip(branch->getRegions(), steps->getRegions()))
    lowerRegion(arm, lowered, results);
  for (auto [result, placement] : llvm::zip(branch.getResults(), results))
    place(result, placement);
}

void BlockLowering::lowerOutput(ir::OutputOp output) {
  Value value = output.getValue(), buffer = placements.at(value).buffer;
  if (!buffer.getDefiningOp<plan::AllocOp>() || llvm::any_of(buffer.getUsers(), llvm::IsaPred<plan::ResultOp>))
    buffer = copyOf(value).buffer;
  plan::ResultOp::create(builder, output.getLoc(), buffer, ir::shapeOf(value), output.getLabelAttr());
}

void BlockLowering::finishMoves() {
  llvm::erase_if(moves, [](const Move &move) {
    return move.source.buffer == move.target.buffer && (move.resizes || move.source.strides == move.target.strides);
  });
  DenseSet<Value> targets;
  for (const Move &move : moves)
    targets.insert(move.target.buffer);
  // Only memory that this block took, or that a swap replaces, can be given away.
  DenseSet<Value> spare;
  for (Move &move : moves) {
    Size bytes = ir::typeOf(move.value).byteSize();
    auto alloc = move.source.buffer.getDefiningOp<plan::AllocOp>();
    bool isLocal = alloc && alloc->getBlock() == builder.getBlock();
    move.swaps = move.resizes || (move.target.buffer.getDefiningOp<plan::AllocOp>() &&
                                  (isLocal || targets.contains(move.source.buffer)) &&
                                  (!bytes.isConstant() || bytes.constant() >= kBytesWorthSwapping));
    if (isLocal)
      spare.insert(alloc);
    if (move.swaps)
      spare.insert(move.target.buffer);
  }
  for (Move &move : moves) // A value that is copied may lie where another is to go.
    if (move.swaps ? !spare.erase(move.source.buffer) : targets.contains(move.source.buffer))
      move.source = copyOf(move.value);

  for (const Move &move : moves)
    if (!move.swaps)
      copy(move.value, move.source, move.target);
  llvm::erase_if(moves, [](const Move &move) { return !move.swaps; });
  for (const Move &move : moves) {
    Value source = move.source.buffer;
    if (source != move.target.buffer)
      plan::SwapOp::create(builder, move.value.getLoc(), source, move.target.buffer);
    for (Move &other : moves)
      if (other.source.buffer == move.target.buffer)
        other.source.buffer = source;
  }
  moves.clear();
}

/// For write-backs that other ops follow.
void BlockLowering::finishWriteBacks() {
  std::vector<ir::WriteBackOp> moved;
  for (auto [back, move] : llvm::zip(writeBacks, moves))
    if (move.source.buffer != move.target.buffer || move.source.strides != move.target.strides)
      moved.push_back(back);
  for (ir::WriteBackOp back : moved) {
    Value buffer = homes.at(back.getInput()).buffer;
    for (Value old : std::exchange(residents[buffer], {}))
      if (lastRead.lookup(old) >= position && placements.at(old).buffer == buffer)
        place(old, copyOf(old));
    lastRead[buffer] = 0;
  }
  for (Move &move : moves)
    move.source = placements.at(move.value);
  finishMoves();
  // The next change to the value can then be made where it must end up.
  for (ir::WriteBackOp back : moved)
    place(back.getValue(), homes.at(back.getInput()));
  for (ir::WriteBackOp back : std::exchange(writeBacks, {})) {
    int &last = lastRead[homes.at(back.getInput()).buffer];
    last = std::max(last, visibleUntil.at(back));
  }
}

void BlockLowering::lower(Operation *op) {
  auto bufferType = [&](Value value) { return plan::BufferType::get(builder.getContext(), ir::typeOf(value)); };
  auto bufferOf = [&](Value value) { return placements.at(value).buffer; };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ir::InputOp input) {
        bool written = visibleUntil.contains(input);
        place(input, {plan::ArgumentOp::create(builder, op->getLoc(), bufferType(input), input.getLabelAttr(),
                                               input.getStridesAttr(), written),
                      stridesOf(input)});
        if (!written)
          return;
        homes[input] = placements.at(input);
        writable.insert(bufferOf(input));
        lastRead[bufferOf(input)] = std::max(lastRead.lookup(input), visibleUntil.at(input));
      })
      .Case([&](ir::WeightOp weight) {
        place(weight, {plan::WeightOp::create(builder, op->getLoc(), bufferType(weight), weight.getDerived(),
                                              weight.getNumber(), weight.getLabelAttr()),
                       stridesOf(weight)});
      })
      .Case([&](ir::EmptyOp empty) { place(empty, allocate(empty)); })
      .Case([&](ir::FusionOp fusion) { lowerFusion(fusion); })
      .Case([&](ir::CustomCallOp call) { lowerCustomCall(call); })
      .Case([&](ir::WhileOp loop) { lowerWhile(loop); })
      .Case([&](ir::IfOp branch) { lowerIf(branch); })
      .Case([&](ir::AssertOp) {
        const Attrs &attrs = ir::attrsOf(op);
        plan::AssertOp::create(builder, op->getLoc(), bufferOf(op->getOperand(0)), attrs.bits, attrs.text);
      })
      .Case([&](ir::OutputOp output) { lowerOutput(output); })
      .Case([&](ir::TestOp test) { plan::TestOp::create(builder, op->getLoc(), bufferOf(test.getCondition())); })
      .Case([&](ir::RequireOp) { builder.clone(*op); })
      .Case([&](ir::BindSizeOp) {
        plan::BindSizeOp::create(builder, op->getLoc(), bufferOf(op->getOperand(0)), ir::attrsOf(op).sizes[0]);
      })
      .Case([&](ir::WriteBackOp back) {
        writeBacks.push_back(back);
        moves.push_back({back.getValue(), placements.at(back.getValue()), homes.at(back.getInput())});
      })
      .Case([&](ir::YieldOp yield) {
        for (auto [value, result] : llvm::zip(yield.getValues(), op->getParentOp()->getResults()))
          moves.push_back({value, placements.at(value), homes.at(result), value.getType() != result.getType()});
        finishMoves();
        setBoundSizes(op->getParentOp(), yield.getValues());
      })
      .Default([&](Operation *) {
        throw Error(ErrorKind::Value, op->getName().getStringRef().str() + " is in no fusion; run tj-fuse first");
      });
}

void BlockLowering::run(ArrayRef<Placement> results) {
  for (auto [result, placement] : llvm::zip(block.getParentOp()->getResults(), results)) {
    homes[result] = placement;
    writable.insert(placement.buffer);
  }
  for (auto [carried, placement] : llvm::zip(block.getArguments(), results))
    place(carried, placement);
  for (Operation &op : block) {
    if (!writeBacks.empty() && !isa<ir::WriteBackOp, ir::OutputOp>(op))
      finishWriteBacks();
    lower(&op);
    ++position;
  }
  finishMoves();
}

} // namespace

void lowerToPlan(ModuleOp module, const PassOptions &options) {
  for (auto graph : llvm::make_early_inc_range(module.getOps<ir::GraphOp>())) {
    OpBuilder builder(graph);
    auto program =
        plan::ProgramOp::create(builder, graph.getLoc(), graph.getSymNameAttr(), ir::SizeAttr(), StringAttr());
    builder.createBlock(&program.getBodyRegion());
    DenseMap<Value, Placement> placements;
    BlockLowering(*graph.getBody(), builder, placements, /*reusesBuffers=*/options.level >= 2).run();
    graph.erase();
  }
}

} // namespace tj
