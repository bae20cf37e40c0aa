#include "passes/cuda/LibraryProduct.h"

#include "passes/loops/Kernels.h"

#include <bit>

using namespace mlir;

namespace tj::cuda {

/// All that a kernel does with its product, if that is no more than a library does.
struct PlainEpilogue {
  /// It writes densely, in the type of the operands.
  plan::StoreOp store;
  /// Of a row that is added first; or null.
  plan::LoadOp bias;
};

static plan::LoadOp asBias(const KernelBody &body, Value value) {
  const int column = body.rowIndex() + 1;
  auto load = value.getDefiningOp<plan::LoadOp>();
  return load && KernelBody::isPlainAccess(load) && body.freeIn(value) == IndexSet{column} &&
                 body.strideOf(load, column) == 1 && !body.contraction().getWindows() &&
                 ir::dtypeOf(value) != DType::F64
             ? load
             : nullptr;
}

static std::optional<PlainEpilogue> plainEpilogueOf(const KernelBody &body) {
  auto store = body.effects().size() == 1 ? dyn_cast<plan::StoreOp>(body.effects().front()) : nullptr;
  // A convolution's groups lie within its rows.
  if (!store || (body.contraction().getWindows() && body.rowIndex() > 0) || !KernelBody::isPlainAccess(store) ||
      store.getCombiner())
    return std::nullopt;
  Value value = store.getValue();
  if (ir::dtypeOf(value) != ir::dtypeOf(body.contraction().getLhs()))
    return std::nullopt;
  plan::LoadOp bias;
  if (Operation *sum = ir::definedBy(value, Op::Add)) {
    const int side = asBias(body, sum->getOperand(0)) ? 0 : 1;
    bias = asBias(body, sum->getOperand(side));
    value = bias ? sum->getOperand(1 - side) : value;
  }
  if (Operation *rounding = ir::definedBy(value, Op::Cast))
    value = rounding->getOperand(0);
  Size stride = 1;
  for (int index = body.rowIndex() + 1; index >= 0; --index) {
    if (body.extents()[index] != 1 && body.strideOf(store, index) != stride)
      return std::nullopt;
    stride = stride * body.extents()[index];
  }
  return value == body.contraction().getResult() ? std::optional(PlainEpilogue{store, bias}) : std::nullopt;
}

/// In terms of the launch's program.
static std::vector<Size> asLaunched(plan::LaunchOp launch, std::vector<Size> sizes) {
  const std::vector<Size> arguments = launch.getSizes();
  for (Size &size : sizes)
    size = size.substitute([&](Symbol symbol) { return arguments.at(symbol.index); });
  return sizes;
}

/// The factor, if the logits are just a multiple of the scores.
static std::optional<double> scaleOf(Value logits) {
  Operation *op = logits.getDefiningOp();
  if (isa<plan::ContractOp>(op))
    return 1;
  if (isa<ir::CastOp>(op) && isFloat(ir::dtypeOf(logits)))
    return scaleOf(op->getOperand(0));
  if (!isa<ir::MulOp, ir::DivOp>(op))
    return std::nullopt;
  const bool isFirst = isa<ir::MulOp>(op) && ir::constantOf(op->getOperand(0));
  const std::optional<Scalar> factor = ir::constantOf(op->getOperand(isFirst ? 0 : 1));
  const std::optional<double> rest = scaleOf(op->getOperand(isFirst ? 1 : 0));
  if (!factor || !rest)
    return std::nullopt;
  return isa<ir::MulOp>(op) ? *rest * factor->toDouble() : *rest / factor->toDouble();
}

/// The launch gets `attention` too: the keys' buffer, offset and three strides; the depth and the heads; the strides
/// between heads of the queries, keys and values; and the bits of the float32 scale.
static void describeAttention(plan::LaunchOp launch, const KernelBody &body) {
  plan::ContractOp weighted = body.contraction(), scores = *body.block().getOps<plan::ContractOp>().begin();
  const int m = body.rowIndex(), n = m + 1, key = m + 2, depth = m + 3;
  const std::optional<double> scale = scaleOf(weighted.getLhs());
  bool isDescribed = scale && m <= 2 && !weighted.getDropsNan();
  std::vector<Size> headStrides;
  auto matricesOf = [&](Value operand, int row, int column) {
    auto load = operand.getDefiningOp<plan::LoadOp>();
    auto strideOf = [&](int index) {
      const std::optional<Size> stride = index < 0 ? Size() : body.strideOf(load, index);
      isDescribed &= stride.has_value();
      return stride.value_or(0);
    };
    headStrides.push_back(strideOf(m - 1));
    return std::vector<Size>{static_cast<std::int64_t>(load.getBuffer()), atFirstStep(load.getAddress()),
                             strideOf(m - 2), strideOf(row), strideOf(column)};
  };
  // A batch of 0 leaves it to the kernel.
  std::vector<Size> queries(5), values(5), own;
  if (isDescribed) {
    queries = matricesOf(scores.getLhs(), m, depth);
    own = matricesOf(scores.getRhs(), key, depth);
    values = matricesOf(weighted.getRhs(), key, n);
    own.insert(own.end(), {body.extents()[depth], m > 0 ? body.extents()[m - 1] : 1});
    llvm::append_range(own, headStrides);
    own.emplace_back(std::bit_cast<std::uint32_t>(static_cast<float>(scale.value_or(1))));
    launch->setAttr("attention", ir::SizesAttr::get(launch.getContext(), asLaunched(launch, own)));
  }
  std::vector<Size> sizes(queries.begin() + 1, queries.end());
  sizes.insert(sizes.end(), values.begin() + 1, values.end());
  sizes.insert(sizes.end(), {isDescribed ? elementCount(body.extents().take_front(m)) : 0, body.extents()[m],
                             body.extents()[n], body.extents()[key]});
  launch.setProduct(asLaunched(launch, sizes));
  launch.setProductBuffers(ArrayRef{queries[0].constant(), values[0].constant()});
  launch.setProductDtype(nameOf(ir::dtypeOf(weighted.getRhs())));
}

static void describeForLibrary(plan::LaunchOp launch, const KernelBody &body) {
  const int k = static_cast<int>(body.extents().size()) - 1, m = body.rowIndex(), n = m + 1;
  const bool hasWindows = body.contraction().getWindows();
  std::vector<Size> sizes;
  SmallVector<std::int64_t> buffers;
  auto addMatrices = [&](Value operand, int row, int column) {
    auto load = operand.getDefiningOp<plan::LoadOp>();
    auto strideOf = [&](int index) { return loops::strideOfOperand(body, operand, index); };
    const Size rowStride = strideOf(row), columnStride = strideOf(column);
    // A library has one batch axis. With several, a batch of 0 leaves the product to the kernel.
    sizes.insert(sizes.end(), {atFirstStep(load.getAddress()), m == 1 ? strideOf(0) : 0, rowStride, columnStride});
    buffers.push_back(static_cast<std::int64_t>(load.getBuffer()));
  };
  if (hasWindows) {
    sizes.resize(4);
    buffers.push_back(static_cast<std::int64_t>(body.contraction().getLhs().getDefiningOp<plan::LoadOp>().getBuffer()));
  } else {
    addMatrices(body.contraction().getLhs(), m, k);
  }
  addMatrices(body.contraction().getRhs(), k, n);
  const bool isDescribed = m <= 1 && hasWindows == launch->hasAttr("windows");
  sizes.insert(sizes.end(), {isDescribed ? elementCount(body.extents().take_front(m)) : 0, body.extents()[m],
                             body.extents()[n], elementCount(body.extents().drop_front(n + 1))});
  auto addPlace = [&](auto access) {
    sizes.push_back(atFirstStep(access.getAddress()));
    buffers.push_back(static_cast<std::int64_t>(access.getBuffer()));
  };
  if (const std::optional<PlainEpilogue> epilogue = plainEpilogueOf(body)) {
    addPlace(epilogue->store);
    if (epilogue->bias)
      addPlace(epilogue->bias);
  }
  launch.setProduct(asLaunched(launch, sizes));
  launch.setProductBuffers(ArrayRef(buffers));
  launch.setProductDtype(nameOf(ir::dtypeOf(body.contraction().getLhs())));
}

void describeProducts(ModuleOp module) {
  DenseMap<StringAttr, std::unique_ptr<KernelBody>> products;
  for (auto kernel : module.getOps<plan::KernelOp>())
    if (llvm::any_of(kernel.getOps<plan::ContractOp>(), [](plan::ContractOp op) { return isFloat(ir::dtypeOf(op)); }))
      products[kernel.getSymNameAttr()] = std::make_unique<KernelBody>(*kernel.getBody());
  for (auto program : module.getOps<plan::ProgramOp>())
    program.walk([&](plan::LaunchOp launch) {
      if (auto found = products.find(launch.getKernelAttr().getAttr()); found != products.end())
        (found->second->contraction().getSoftmax() ? describeAttention : describeForLibrary)(launch, *found->second);
    });
}

} // namespace tj::cuda
