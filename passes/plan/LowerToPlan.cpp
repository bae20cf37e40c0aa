// Turns graphs of fusions into programs. A value takes over an existing buffer whenever nothing can see the old
// contents any more; otherwise it gets a new one, and a copy puts it where it must end up.
#include "ops/Error.h"
#include "passes/Passes.h"
#include "passes/plan/KernelBuilder.h"

using namespace mlir;

namespace tj {
namespace {

bool isEmpty(Value value) { return elementCount(ir::shapeOf(value)) == 0; }

/// Lowers one block: a graph's, or a loop's with its parent's values visible but never written.
class BlockLowering {
public:
  BlockLowering(Block &block, OpBuilder &builder, DenseMap<Value, Placement> &placements, bool reusesBuffers);
  void lowerGraph();
  void lowerLoop(ArrayRef<Placement> state);

private:
  struct Move {
    Value value;
    Placement target;
  };

  void lower(Operation *op);
  void lowerFusion(ir::FusionOp fusion);
  bool lowerAsAlias(ir::FusionOp fusion);
  Placement chooseTarget(ir::FusionOp fusion, const KernelBuilder &kernel, int result, ArrayRef<Placement> taken);
  void lowerWhile(ir::WhileOp loop);
  void lowerOutput(ir::OutputOp output);
  void finishMoves();

  void place(Value value, Placement placement);
  Placement allocate(Value like);
  void copy(Value value, const Placement &target);
  Placement copyOf(Value value);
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
  /// Write-backs or next carried values, which are done together when the block ends.
  std::vector<Move> moves;
  /// For a value that will be moved: the argument or carried value whose place it takes.
  DenseMap<Value, Value> replaces;
};

BlockLowering::BlockLowering(Block &block, OpBuilder &builder, DenseMap<Value, Placement> &placements,
                             bool reusesBuffers)
    : block(block), builder(builder), placements(placements), reusesBuffers(reusesBuffers) {
  int at = 0;
  for (Operation &op : block) {
    if (auto writeBack = dyn_cast<ir::WriteBackOp>(op)) {
      lastRead[writeBack.getValue()] = INT_MAX;
      replaces[writeBack.getValue()] = writeBack.getInput();
    } else {
      SmallVector<Value> read = ir::valuesReadBy(&op);
      // If the test ends the loop, the carried values are its results.
      if (isa<ir::TestOp>(op))
        llvm::append_range(read, block.getArguments());
      for (Value value : read)
        lastRead[value] = std::max(lastRead[value], isa<ir::OutputOp>(op) ? INT_MAX : at);
    }
    if (isa<ir::YieldOp>(op))
      for (auto [next, carried] : llvm::zip(op.getOperands(), block.getArguments()))
        replaces[next] = carried;
    ++at;
  }
}

void BlockLowering::place(Value value, Placement placement) {
  int last = std::max(lastRead.lookup(placement.buffer), lastRead.lookup(value));
  lastRead[placement.buffer] = last;
  placements[value] = std::move(placement);
}

Placement BlockLowering::allocate(Value like) {
  const TensorType &type = ir::typeOf(like);
  Value buffer =
      plan::AllocOp::create(builder, like.getLoc(), plan::BufferType::get(builder.getContext(), type), ir::SizeAttr());
  writable.insert(buffer);
  return {buffer, denseStrides(type.shape)};
}

void BlockLowering::copy(Value value, const Placement &target) {
  auto placementOf = [&](Value source) { return placements.at(source); };
  if (isEmpty(value) || value.getDefiningOp<ir::EmptyOp>())
    return;
  if (isDense(value) && target.strides == placements.at(value).strides)
    plan::CopyOp::create(builder, value.getLoc(), placements.at(value).buffer, target.buffer);
  else
    KernelBuilder(value, nullptr, placementOf).finish(builder, target);
}

Placement BlockLowering::copyOf(Value value) {
  Placement target = allocate(value);
  copy(value, target);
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
  auto suits = [&](Value previous) {
    const Placement &placement = placements.at(previous);
    return isFree(placement.buffer) && kernel.canOverwrite(result, placement) &&
           llvm::none_of(taken, [&](const Placement &other) { return other.buffer == placement.buffer; });
  };
  Value value = fusion.getResult(result);
  if (auto update = fusion.getBody()->getTerminator()->getOperand(result).getDefiningOp<ir::UpdateSliceOp>()) {
    Value whole = update->getOperand(0);
    if (whole.getParentBlock() == fusion.getBody())
      throw Error(ErrorKind::Value, "a fused slice update must change a stored tensor");
    return suits(whole) ? placements.at(whole) : copyOf(whole);
  }
  if (Value previous = replaces.lookup(value); previous && placements.contains(previous) && suits(previous))
    return placements.at(previous);
  if (reusesBuffers)
    for (Value operand : ir::valuesReadBy(fusion))
      if (operand.getType() == value.getType() && placements.at(operand).buffer.getDefiningOp<plan::AllocOp>() &&
          !replaces.contains(value) && suits(operand))
        return placements.at(operand);
  return allocate(value);
}

void BlockLowering::lowerFusion(ir::FusionOp fusion) {
  if (lowerAsAlias(fusion))
    return;
  if (llvm::all_of(fusion.getResults(), isEmpty)) {
    for (Value result : fusion.getResults())
      place(result, allocate(result));
    return;
  }
  auto placementOf = [&](Value source) { return placements.at(source); };
  KernelBuilder kernel(fusion.getBody()->getTerminator()->getOperands(), fusion.getBody(), placementOf);
  SmallVector<Placement> targets;
  for (OpResult result : fusion.getResults())
    targets.push_back(chooseTarget(fusion, kernel, static_cast<int>(result.getResultNumber()), targets));
  kernel.finish(builder, targets);
  for (auto [result, target] : llvm::zip(fusion.getResults(), targets))
    place(result, target);
}

void BlockLowering::lowerWhile(ir::WhileOp loop) {
  DenseMap<Value, int> readers;
  loop->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (auto found = placements.find(operand); found != placements.end())
        ++readers[found->second.buffer];
  });
  SmallVector<Placement> state;
  for (Value initial : loop.getInitial()) {
    Value buffer = placements.at(initial).buffer;
    state.push_back(isFree(buffer) && readers[buffer] == 1 && isDense(initial) ? placements.at(initial)
                                                                               : copyOf(initial));
  }
  auto steps = plan::WhileOp::create(builder, loop.getLoc());
  {
    OpBuilder::InsertionGuard guard(builder);
    builder.createBlock(&steps.getBodyRegion());
    BlockLowering(*loop.getBody(), builder, placements, reusesBuffers).lowerLoop(state);
  }
  for (auto [result, placement] : llvm::zip(loop.getResults(), state))
    place(result, placement);
}

void BlockLowering::lowerOutput(ir::OutputOp output) {
  Value value = output.getValue(), buffer = placements.at(value).buffer;
  if (!buffer.getDefiningOp<plan::AllocOp>() || llvm::any_of(buffer.getUsers(), llvm::IsaPred<plan::ResultOp>))
    buffer = copyOf(value).buffer;
  plan::ResultOp::create(builder, output.getLoc(), buffer, ir::shapeOf(value), output.getLabelAttr());
}

void BlockLowering::finishMoves() {
  llvm::erase_if(moves, [&](const Move &move) {
    const Placement &now = placements.at(move.value);
    return now.buffer == move.target.buffer && now.strides == move.target.strides;
  });
  DenseSet<Value> targets;
  for (const Move &move : moves)
    targets.insert(move.target.buffer);
  // As in a swap, a value may lie where another is to go.
  for (const Move &move : moves)
    if (targets.contains(placements.at(move.value).buffer))
      place(move.value, copyOf(move.value));
  for (const Move &move : moves)
    copy(move.value, move.target);
}

void BlockLowering::lower(Operation *op) {
  auto bufferType = [&](Value value) { return plan::BufferType::get(builder.getContext(), ir::typeOf(value)); };
  auto bufferOf = [&](Value value) { return placements.at(value).buffer; };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ir::InputOp input) {
        bool written = llvm::any_of(input->getUsers(), [&](Operation *user) {
          return isa<ir::WriteBackOp>(user) && cast<ir::WriteBackOp>(user).getInput() == input;
        });
        place(input, {plan::ArgumentOp::create(builder, op->getLoc(), bufferType(input), input.getLabelAttr(),
                                               input.getStridesAttr(), written),
                      stridesOf(input)});
        if (written)
          writable.insert(bufferOf(input));
      })
      .Case([&](ir::WeightOp weight) {
        place(weight, {plan::WeightOp::create(builder, op->getLoc(), bufferType(weight), weight.getDerived(),
                                              weight.getNumber(), weight.getLabelAttr()),
                       stridesOf(weight)});
      })
      .Case([&](ir::EmptyOp empty) { place(empty, allocate(empty)); })
      .Case([&](ir::FusionOp fusion) { lowerFusion(fusion); })
      .Case([&](ir::WhileOp loop) { lowerWhile(loop); })
      .Case([&](ir::OutputOp output) { lowerOutput(output); })
      .Case([&](ir::TestOp test) { plan::TestOp::create(builder, op->getLoc(), bufferOf(test.getCondition())); })
      .Case([&](ir::RequireOp) { builder.clone(*op); })
      .Case([&](ir::BindSizeOp) {
        plan::BindSizeOp::create(builder, op->getLoc(), bufferOf(op->getOperand(0)), ir::attrsOf(op).sizes[0]);
      })
      .Case([&](ir::WriteBackOp back) { moves.push_back({back.getValue(), placements.at(back.getInput())}); })
      .Case([&](ir::YieldOp yield) {
        for (auto [next, carried] : llvm::zip(yield.getValues(), block.getArguments()))
          moves.push_back({next, placements.at(carried)});
      })
      .Default([&](Operation *) {
        throw Error(ErrorKind::Value, op->getName().getStringRef().str() + " is in no fusion; run tj-fuse first");
      });
}

void BlockLowering::lowerGraph() {
  for (Operation &op : block) {
    lower(&op);
    ++position;
  }
  finishMoves();
}

void BlockLowering::lowerLoop(ArrayRef<Placement> state) {
  for (auto [carried, placement] : llvm::zip(block.getArguments(), state)) {
    place(carried, placement);
    writable.insert(placement.buffer);
  }
  lowerGraph();
}

} // namespace

void lowerToPlan(ModuleOp module, const PassOptions &options) {
  for (auto graph : llvm::make_early_inc_range(module.getOps<ir::GraphOp>())) {
    OpBuilder builder(graph);
    auto program =
        plan::ProgramOp::create(builder, graph.getLoc(), graph.getSymNameAttr(), ir::SizeAttr(), StringAttr());
    builder.createBlock(&program.getBodyRegion());
    DenseMap<Value, Placement> placements;
    BlockLowering(*graph.getBody(), builder, placements, /*reusesBuffers=*/options.level >= 2).lowerGraph();
    graph.erase();
  }
}

} // namespace tj
