// Translates the plan dialect, op by op, into the steps of runtime/format/Schema.fbs.
#include "compiler/FileWriter.h"

#include "compiler/SizeTable.h"
#include "dialects/plan/Plan.h"
#include "ops/Error.h"
#include "runtime/format/Container.h"
#include "tracejit/runtime.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tj::compiler {
namespace {

static_assert(static_cast<int>(DType::F64) == TJ_F64 && kMaxRank == TJ_MAX_RANK);
static_assert(static_cast<int>(Relation::LessEqual) == static_cast<int>(format::Relation::LessEqual));
static_assert(static_cast<int>(Assertion::Overflow) == static_cast<int>(format::Assertion::Overflow));

using Steps = std::vector<std::unique_ptr<format::StepT>>;

template <typename T> T &appendTo(std::vector<std::unique_ptr<T>> &tables) {
  return *tables.emplace_back(std::make_unique<T>());
}

/// "model.py:12", or nothing.
std::string lineOf(mlir::Operation *op) {
  std::vector<std::string> lines;
  op->getLoc()->walk([&](mlir::Location part) {
    if (auto place = mlir::dyn_cast<mlir::FileLineColLoc>(part))
      if (std::string line = place.getFilename().str() + ":" + std::to_string(place.getLine());
          !llvm::is_contained(lines, line))
        lines.push_back(std::move(line));
    return mlir::WalkResult::advance();
  });
  return llvm::join(lines, " or ");
}

void check(bool holds, mlir::Operation *op, const std::string &problem) {
  if (holds)
    return;
  std::string line = lineOf(op);
  throw Error(ErrorKind::Value,
              (line.empty() ? "" : line + ": ") + op->getName().getStringRef().str() + ": " + problem);
}

/// What the user said of each symbol.
class SymbolDeclarations {
public:
  explicit SymbolDeclarations(mlir::ModuleOp module) : estimates(module) {
    for (auto op : module.getOps<ir::SymbolOp>())
      if (std::optional<Symbol> symbol = op.getSymbol().asSymbol())
        declarations[*symbol] = op;
  }

  format::SymbolT describe(Symbol symbol) const {
    format::SymbolT result;
    result.name = Size(symbol).str();
    result.min = symbol.kind == Symbol::Kind::Extent ? 0 : INT64_MIN;
    result.max = INT64_MAX;
    result.opt = estimates.of(symbol);
    if (auto found = declarations.find(symbol); found != declarations.end()) {
      ir::SymbolOp op = found->second;
      result.name = op.getLabel().value_or(result.name).str();
      result.min = std::max(result.min, static_cast<std::int64_t>(op.getMin().value_or(result.min)));
      result.max = static_cast<std::int64_t>(op.getMax().value_or(result.max));
    }
    return result;
  }

  template <typename SizeOrType> std::string textOf(const SizeOrType &value) const {
    return value.str([&](Symbol symbol) { return describe(symbol).name; });
  }

  format::TensorT describe(std::optional<llvm::StringRef> label, DType dtype, const Shape &shape) const {
    format::TensorT tensor;
    tensor.name = label.value_or("").str();
    tensor.dtype = static_cast<std::uint8_t>(dtype);
    for (const Size &size : shape) {
      tensor.shape.push_back(size.isConstant() ? size.constant() : -1);
      tensor.sizeNames.push_back(textOf(size));
    }
    return tensor;
  }

  std::uint64_t typicalOf(const Size &size) const {
    return static_cast<std::uint64_t>(std::clamp(estimates.of(size), 0.0, 0x1p62));
  }

private:
  ir::SizeEstimates estimates;
  std::map<Symbol, ir::SymbolOp> declarations;
};

/// The code of the kernels that are launched, each once.
class CodeImage {
public:
  explicit CodeImage(const llvm::StringMap<Blob> &blobs) : blobs(blobs) {}

  std::uint32_t indexOf(plan::LaunchOp launch) {
    auto [place, isNew] = indices.try_emplace(launch.getKernel(), entries.size());
    if (isNew) {
      auto blob = blobs.find(launch.getKernel());
      check(blob != blobs.end(), launch, "there is no code for @" + launch.getKernel().str());
      bytes.resize(format::padded(bytes.size()));
      entries.push_back(bytes.size());
      llvm::append_range(bytes, blob->second);
    }
    return place->second;
  }

  Blob bytes;
  std::vector<std::uint64_t> entries;

private:
  const llvm::StringMap<Blob> &blobs;
  llvm::StringMap<std::uint32_t> indices;
};

class ProgramWriter {
public:
  ProgramWriter(plan::ProgramOp source, const SymbolDeclarations &symbols, CodeImage &code, std::size_t sourceWeights,
                bool isForGpu)
      : source(source), symbols(symbols), code(code), sourceWeights(sourceWeights), isForGpu(isForGpu) {}

  std::unique_ptr<format::ProgramT> run() {
    writeArguments();
    // A call that its arguments doom fails before it changes anything, or lays out an arena with sizes that are wrong.
    llvm::SmallVector<mlir::Operation *> remaining;
    for (mlir::Operation &op : *source.getBody()) {
      if (isRequirementOnArguments(&op))
        writeOp(&op);
      else
        remaining.push_back(&op);
    }
    if (usesArena()) {
      format::ReserveT reserve;
      reserve.bytes = sizes.slotOf(source.getArena().value_or(0));
      add(reserve);
    }
    for (mlir::Operation *op : remaining)
      writeOp(op);
    flushSizes();
    program->slots = sizes.initialValues();
    listTemporaries();
    return std::move(program);
  }

private:
  bool isRequirementOnArguments(mlir::Operation *op) const {
    return llvm::isa<ir::RequireOp>(op) &&
           llvm::all_of(ir::attrsOf(op).sizes, [&](const Size &size) { return sizes.canEvaluate(size); });
  }

  bool usesArena() {
    return source
        .walk([](plan::AllocOp op) {
          return op.getOffset() ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
        })
        .wasInterrupted();
  }

  /// A use inside a loop lasts until the loop ends, as in the planner.
  void listTemporaries() {
    source.walk([&](plan::AllocOp op) {
      const std::optional<Size> offset = op.getOffset();
      if (!offset)
        return;
      format::TemporaryT &temporary = appendTo(program->temporaries);
      const TensorType &type = plan::contentsOf(op);
      temporary.type = symbols.textOf(type);
      temporary.offset = symbols.typicalOf(*offset);
      temporary.bytes = symbols.typicalOf(type.byteSize());
      temporary.firstLaunch = temporary.endLaunch = launchesAround.at(op).first;
      for (mlir::Operation *user : op->getUsers())
        temporary.endLaunch =
            std::max(temporary.endLaunch, launchesAround.lookup(op->getBlock()->findAncestorOpInBlock(*user)).second);
    });
  }

  std::uint32_t defineSymbol(Symbol symbol) {
    format::SymbolT &entry = appendTo(program->symbols) = symbols.describe(symbol);
    // The initial value stands for a stride that nothing depends on.
    entry.slot = sizes.define(symbol, std::min(std::max<std::int64_t>(0, entry.min), entry.max));
    return program->symbols.size() - 1;
  }

  void writeBindings(llvm::ArrayRef<plan::ArgumentOp> arguments) {
    std::map<Symbol, std::uint32_t> strideSymbols;
    for (std::uint32_t input = 0; input < arguments.size(); ++input)
      for (auto [axis, size] : llvm::enumerate(plan::contentsOf(plan::ArgumentOp(arguments[input])).shape))
        if (std::optional<Symbol> symbol = size.asSymbol(); symbol && !sizes.canEvaluate(size))
          program->bindings.emplace_back(format::BindingKind::Size, defineSymbol(*symbol), input, axis);
    // Any one stride may turn out not to matter, so each binds its symbol.
    for (std::uint32_t input = 0; input < arguments.size(); ++input) {
      for (auto [axis, stride] : llvm::enumerate(stridesOf(arguments[input]))) {
        std::optional<Symbol> symbol = stride.asSymbol();
        if (symbol && !sizes.canEvaluate(stride))
          strideSymbols[*symbol] = defineSymbol(*symbol);
        if (symbol && strideSymbols.contains(*symbol))
          program->bindings.emplace_back(format::BindingKind::Stride, strideSymbols[*symbol], input, axis);
      }
    }
  }

  static std::vector<Size> stridesOf(plan::ArgumentOp op) { return op.getStrides().value_or(std::vector<Size>()); }

  void writeArguments() {
    llvm::SmallVector<plan::ArgumentOp> arguments(source.getOps<plan::ArgumentOp>());
    writeBindings(arguments);
    for (plan::ArgumentOp op : arguments) {
      place(op, format::Space::Argument, program->arguments.size());
      format::ArgumentT &argument = appendTo(program->arguments);
      argument.shape = sizes.slotsOf(plan::contentsOf(op).shape);
      argument.strides = sizes.slotsOf(stridesOf(op));
    }
    program->argumentSizes = sizes.takePending();
  }

  void place(mlir::Value buffer, format::Space space, std::size_t index, const Size &offset = 0) {
    buffers[buffer] = format::Buffer(space, index, sizes.slotOf(offset));
  }

  void flushSizes() {
    format::EvaluateT evaluate;
    evaluate.instructions = sizes.takePending();
    if (!evaluate.instructions.empty())
      appendTo(*steps).action.Set(std::move(evaluate));
  }

  template <typename Action> void add(Action action) {
    flushSizes();
    appendTo(*steps).action.Set(std::move(action));
  }

  void writeOp(mlir::Operation *op) {
    const std::uint32_t launchesBefore = numLaunches;
    llvm::TypeSwitch<mlir::Operation *>(op)
        .Case([](plan::ArgumentOp) {})
        .Case<plan::WeightOp, plan::AllocOp, plan::ResultOp, plan::CopyOp, plan::BindSizeOp, plan::LaunchOp,
              plan::WhileOp, plan::ForOp, plan::IfOp, plan::SwapOp, plan::SetSizesOp, plan::AssertOp,
              plan::CustomCallOp, ir::RequireOp>([&](auto known) { write(known); })
        .Default([](mlir::Operation *other) { check(false, other, "this is not a step that a file can hold"); });
    launchesAround[op] = {launchesBefore, numLaunches};
  }

  void write(plan::WeightOp op) {
    place(op, format::Space::Weight, op.getNumber() + (op.getDerived() ? sourceWeights : 0));
  }

  void write(plan::AllocOp op) {
    if (std::optional<Size> offset = op.getOffset()) {
      check(source.getArena().has_value(), op, "the program has no arena");
      return place(op, format::Space::Arena, 0, *offset);
    }
    format::AllocateT allocate;
    allocate.allocation = program->allocationCount++;
    allocate.bytes = sizes.slotOf(plan::contentsOf(op).byteSize());
    place(op, format::Space::Allocation, allocate.allocation);
    add(allocate);
  }

  void write(plan::ResultOp op) {
    format::ResultT &result = appendTo(program->results);
    result.allocation = buffers.at(op.getBuffer()).index();
    if (source.getSymName() == "main")
      result.shape = sizes.slotsOf(op.getShape());
  }

  void write(plan::CopyOp op) {
    format::CopyT copy;
    copy.source = buffers.at(op.getSource());
    copy.destination = buffers.at(op.getTarget());
    copy.bytes = sizes.slotOf(plan::contentsOf(op.getSource()).byteSize());
    add(copy);
  }

  void write(plan::BindSizeOp op) {
    std::optional<Symbol> symbol = op.getSymbol().asSymbol();
    check(symbol.has_value(), op, "expected a bare symbol");
    format::BindSymbolT bind;
    bind.symbol = defineSymbol(symbol.value_or(Symbol()));
    bind.source = buffers.at(op.getBuffer());
    bind.location = lineOf(op);
    add(bind);
  }

  void write(ir::RequireOp op) {
    const Attrs &attrs = ir::attrsOf(op);
    format::RequireT require;
    require.relation = static_cast<format::Relation>(attrs.axes[0]);
    require.lhs = sizes.slotOf(attrs.sizes[0]);
    require.rhs = sizes.slotOf(attrs.sizes[1]);
    require.text =
        llvm::join_items(' ', symbols.textOf(attrs.sizes[0]),
                         llvm::StringRef(nameOf(static_cast<Relation>(attrs.axes[0]))), symbols.textOf(attrs.sizes[1]));
    require.location = lineOf(op);
    add(require);
  }

  void write(plan::LaunchOp op) {
    std::vector<Slot> geometry = sizes.slotsOf(op.getGeometry().value_or(std::vector<Size>()));
    check(geometry.size() == 4, op, "expected a geometry of tasks, work, grain and scratch");
    format::LaunchT launch;
    launch.kernel = code.indexOf(op);
    for (mlir::Value buffer : op.getBuffers())
      launch.buffers.push_back(buffers.at(buffer));
    launch.sizes = sizes.slotsOf(op.getSizes());
    launch.tasks = geometry[0];
    launch.work = geometry[1];
    launch.grain = geometry[2];
    launch.scratch = geometry[3];
    launch.location = lineOf(op);
    launch.label = op.getLabel().str();
    launch.number = numLaunches++;
    launch.canFail = op.getCanFail();
    if (op.getProduct())
      launch.product = productOf(op);
    for (auto [buffer, isWritten] : llvm::zip(op.getBuffers(), op.getWritten().value_or(llvm::ArrayRef<bool>()))) {
      const bool isInArena = buffers.at(buffer).space() == format::Space::Arena;
      launch.uses.emplace_back(sizes.slotOf(isInArena ? plan::contentsOf(buffer).byteSize() : 1), isWritten);
    }
    add(launch);
  }

  std::unique_ptr<format::ProductT> productOf(plan::LaunchOp op) {
    const std::vector<Slot> slots = sizes.slotsOf(op.getProduct().value_or(std::vector<Size>()));
    const llvm::ArrayRef<std::int64_t> places = op.getProductBuffers().value_or(llvm::ArrayRef<std::int64_t>());
    check(places.size() >= 2 && places.size() <= 4 && slots.size() == 10 + places.size(), op,
          "expected a product of two operands, four sizes, and at most a result and a bias");
    auto product = std::make_unique<format::ProductT>();
    const std::optional<DType> dtype = parseDType(op.getProductDtype().value_or(""));
    check(dtype.has_value(), op, "expected the dtype of the product's operands");
    product->dtype = static_cast<std::uint8_t>(*dtype);
    product->lhs = format::Matrices(places[0], slots[0], slots[1], slots[2], slots[3]);
    product->rhs = format::Matrices(places[1], slots[4], slots[5], slots[6], slots[7]);
    std::tie(product->batch, product->m, product->n, product->k) = std::tie(slots[8], slots[9], slots[10], slots[11]);
    product->isPlain = places.size() >= 3;
    if (product->isPlain)
      std::tie(product->resultBuffer, product->resultOffset) = std::tie(places[2], slots[12]);
    product->hasBias = places.size() == 4;
    if (product->hasBias)
      std::tie(product->biasBuffer, product->biasOffset) = std::tie(places[3], slots[13]);
    if (auto windows = op->getAttrOfType<ir::SizesAttr>("windows")) {
      const std::vector<Slot> all = sizes.slotsOf(windows.getValue());
      check(all.size() % 6 == 0, op, "expected six sizes for each axis of the windows");
      for (const Slot *axis = all.data(); axis != all.data() + all.size(); axis += 6)
        product->windows.emplace_back(axis[0], axis[1], axis[2], axis[3], axis[4], axis[5]);
    }
    if (auto attention = op->getAttrOfType<ir::SizesAttr>("attention")) {
      const std::vector<Size> &all = attention.getValue();
      check(all.size() == 11 && all.front().isConstant() && all.back().isConstant(), op,
            "expected the keys' buffer, nine sizes and the scale of an attention");
      const std::vector<Slot> own = sizes.slotsOf({all.begin() + 1, all.end() - 1});
      format::AttentionT &made = *(product->attention = std::make_unique<format::AttentionT>());
      made.keys = format::Matrices(all.front().constant(), own[0], own[1], own[2], own[3]);
      std::tie(made.depth, made.heads, made.queryHeadStride, made.keyHeadStride, made.valueHeadStride) =
          std::tie(own[4], own[5], own[6], own[7], own[8]);
      made.scale = std::bit_cast<float>(static_cast<std::uint32_t>(all.back().constant()));
    }
    return product;
  }

  void write(plan::SwapOp op) {
    format::SwapT swap;
    swap.first = buffers.at(op.getFirst()).index();
    swap.second = buffers.at(op.getSecond()).index();
    add(swap);
  }

  void write(plan::SetSizesOp op) { sizes.assign(op.getSymbols(), op.getValues()); }

  void write(plan::AssertOp op) {
    format::AssertT assertion;
    assertion.flag = buffers.at(op.getCondition());
    assertion.kind = static_cast<format::Assertion>(op.getKind());
    assertion.text = op.getText().str();
    assertion.location = lineOf(op);
    add(assertion);
  }

  void write(plan::CustomCallOp op) {
    format::CustomCallT call;
    call.isOnGpu = isForGpu && op.getGpuSymbol();
    call.library = op.getLibrary().str();
    call.symbol = (call.isOnGpu ? op.getGpuSymbolAttr() : op.getSymbolAttr()).str();
    check(!call.symbol.empty(), op, "it has only a function for GPUs, and the graph is for the CPU");
    for (mlir::NamedAttribute parameter : op.getParameters()) {
      format::AttributeT &attribute = appendTo(call.attributes);
      attribute.name = parameter.getName().str();
      llvm::TypeSwitch<mlir::Attribute>(parameter.getValue())
          .Case([&](mlir::DenseI64ArrayAttr values) { attribute.ints = values.asArrayRef(); })
          .Case([&](mlir::DenseF64ArrayAttr values) { attribute.floats = values.asArrayRef(); })
          .Case([&](mlir::StringAttr text) { attribute.text = text.str(); });
    }
    for (auto [buffer, type] : llvm::zip(op.getBuffers(), op.getTypes().getAsValueRange<mlir::TypeAttr>())) {
      const TensorType &tensor = mlir::cast<ir::ValueType>(type).getTensor();
      format::OperandT &operand = appendTo(call.operands);
      operand.buffer = buffers.at(buffer);
      operand.dtype = static_cast<std::uint8_t>(tensor.dtype);
      operand.shape = sizes.slotsOf(tensor.shape);
    }
    call.numInputs = op.getInputs();
    call.location = lineOf(op);
    call.number = numCustomCalls++;
    add(std::move(call));
  }

  Steps writeNested(llvm::iterator_range<mlir::Block::iterator> ops) {
    flushSizes();
    Steps nested;
    Steps *outer = std::exchange(steps, &nested);
    for (mlir::Operation &op : ops)
      writeOp(&op);
    flushSizes();
    steps = outer;
    return nested;
  }

  /// For steps that may not run.
  Steps writeInScope(llvm::iterator_range<mlir::Block::iterator> ops) {
    Steps nested;
    sizes.inScope([&] { nested = writeNested(ops); });
    return nested;
  }

  /// What was computed from a symbol before a loop or a branch is stale once that has changed the symbol.
  void forgetSizesChangedIn(mlir::Operation *op) {
    op->walk([&](plan::SetSizesOp set) {
      for (const Size &symbol : set.getSymbols())
        sizes.forgetUsesOf(symbol);
    });
  }

  void write(plan::WhileOp op) {
    forgetSizesChangedIn(op);
    format::WhileT loop;
    auto test = *op.getOps<plan::TestOp>().begin();
    // What the condition defines stays valid after the loop, as it runs last.
    loop.condition = writeNested({op.getBody()->begin(), test->getIterator()});
    loop.flag = buffers.at(test.getCondition());
    loop.body = writeInScope({std::next(test->getIterator()), op.getBody()->end()});
    add(std::move(loop));
  }

  void write(plan::ForOp op) {
    std::optional<Symbol> counter = op.getCounter().asSymbol();
    check(counter.has_value(), op, "expected a bare symbol");
    format::ForT loop;
    loop.rounds = sizes.slotOf(op.getRounds());
    loop.counter = sizes.define(counter.value_or(Symbol()), 0);
    forgetSizesChangedIn(op);
    loop.body = writeInScope(*op.getBody());
    add(std::move(loop));
  }

  void write(plan::IfOp op) {
    forgetSizesChangedIn(op);
    format::IfT branch;
    branch.flag = buffers.at(op.getCondition());
    branch.ifTrue = writeInScope(op.getThenRegion().front());
    branch.ifFalse = writeInScope(op.getElseRegion().front());
    add(std::move(branch));
  }

  plan::ProgramOp source;
  const SymbolDeclarations &symbols;
  CodeImage &code;
  std::size_t sourceWeights;
  bool isForGpu;

  std::unique_ptr<format::ProgramT> program = std::make_unique<format::ProgramT>();
  Steps *steps = &program->steps;
  std::uint32_t numLaunches = 0, numCustomCalls = 0;
  SizeTable sizes;
  llvm::DenseMap<mlir::Value, format::Buffer> buffers;
  /// How many launches there are before a step, and up to its end.
  llvm::DenseMap<mlir::Operation *, std::pair<std::uint32_t, std::uint32_t>> launchesAround;
};

void describeSignature(plan::ProgramOp main, const SymbolDeclarations &symbols, format::FileT &file) {
  for (auto op : main.getOps<plan::ArgumentOp>()) {
    const TensorType &type = plan::contentsOf(op);
    (appendTo(file.inputs) = symbols.describe(op.getLabel(), type.dtype, type.shape)).isWritten = op.getWritten();
  }
  for (auto op : main.getOps<plan::ResultOp>())
    appendTo(file.outputs) = symbols.describe(op.getLabel(), plan::contentsOf(op.getBuffer()).dtype, op.getShape());
}

void describeWeights(plan::ProgramOp main, plan::ProgramOp prepare, const SymbolDeclarations &symbols,
                     format::FileT &file, format::VariantT &variant) {
  auto addWeight = [&](auto &weights, mlir::Operation *op, const TensorType &type) {
    check(isStatic(type.shape), op, "a weight must have a static shape");
    appendTo(weights).size = type.byteSize().constant();
  };
  std::map<std::uint64_t, plan::WeightOp> sources;
  for (auto op : main.getOps<plan::WeightOp>())
    if (!op.getDerived())
      sources.emplace(op.getNumber(), op);
  for (auto [number, op] : sources) {
    check(number == file.sources.size(), op, "source weight " + std::to_string(file.sources.size()) + " is missing");
    plan::WeightOp weight = op;
    const TensorType &type = plan::contentsOf(weight);
    appendTo(file.sources) = symbols.describe(weight.getLabel(), type.dtype, type.shape);
    addWeight(file.weights, weight, type);
  }
  if (prepare)
    for (auto op : prepare.getOps<plan::ResultOp>())
      addWeight(variant.derived, op, plan::contentsOf(op.getBuffer()));
}

} // namespace

std::vector<std::uint8_t> writeFile(mlir::ModuleOp module, const Target &target, const llvm::StringMap<Blob> &code) {
  auto main = module.lookupSymbol<plan::ProgramOp>("main");
  auto prepare = module.lookupSymbol<plan::ProgramOp>("prepare");
  check(main != nullptr, module, "there is no plan.program @main");
  const SymbolDeclarations symbols(module);

  format::FileT file;
  describeSignature(main, symbols, file);
  format::VariantT &variant = appendTo(file.variants);
  describeWeights(main, prepare, symbols, file, variant);

  CodeImage image(code);
  variant.target = target.nameInFiles;
  variant.cpu = target.level;
  variant.main = ProgramWriter(main, symbols, image, file.sources.size(), target.isGpu).run();
  if (prepare)
    variant.prepare = ProgramWriter(prepare, symbols, image, file.sources.size(), target.isGpu).run();

  format::ContainerWriter container;
  variant.kernels = image.entries;
  variant.code = container.addSection(image.bytes);
  std::vector<std::uint8_t> bytes;
  container.write(file, [&](format::Bytes part) { llvm::append_range(bytes, part); });
  return bytes;
}

} // namespace tj::compiler
