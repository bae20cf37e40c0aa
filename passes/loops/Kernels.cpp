#include "passes/loops/Kernels.h"

#include "ops/Error.h"
#include "passes/Interruption.h"

using namespace mlir;

namespace tj::loops {

Size strideOfOperand(const KernelBody &body, Value operand, int index) {
  auto load = operand.getDefiningOp<plan::LoadOp>();
  if (std::optional<Size> stride = load && body.rowIndex() >= 0 ? body.strideOf(load, index) : std::nullopt)
    return *stride;
  throw Error(ErrorKind::Value, "plan.contract needs two loads whose addresses are linear in m, n and k");
}

static Contraction describeProduct(emit::Builder &b, const KernelShape &shape, ValueEmitter &values) {
  const KernelBody &body = shape.body();
  plan::ContractOp contract = body.contraction();
  const int m = body.rowIndex(), n = m + 1, k = static_cast<int>(body.extents().size()) - 1;
  auto extent = [&](int index) {
    return Extent{body.extents()[index], static_cast<std::int64_t>(shape.extent(index))};
  };
  auto matrices = [&](Value operand, int row, int column, bool isPacked) {
    auto stride = [&](int index) { return strideOfOperand(body, operand, index); };
    Size rowStride = isPacked ? 0 : stride(row), columnStride = isPacked ? 0 : stride(column);
    std::vector<Size> batchStrides(m);
    for (int index = 0; index < m; ++index)
      batchStrides[index] = stride(index);
    auto load = operand.getDefiningOp<plan::LoadOp>();
    Size offset = atFirstStep(load.getAddress());
    emit::Ptr first = b.buffer(static_cast<int>(load.getBuffer()), ir::dtypeOf(load)) + values.evaluate(offset);
    return Matrices{first, batchStrides, rowStride, columnStride};
  };
  Contraction product{{}, extent(m), extent(n), extent(k), {}, {}, contract.getPacked()};
  for (int index = 0; index < m; ++index)
    product.batch.push_back(extent(index));
  if (!contract.getWindows())
    product.a = matrices(contract.getLhs(), m, k, false);
  product.b = matrices(contract.getRhs(), k, n, contract.getPacked());
  if (contract.getWindows())
    product.a = {product.b.first.as(ir::dtypeOf(contract.getLhs())), std::vector<Size>(m), 0, 1};
  product.hasSmallBytes = contract.getSmall();
  if (contract.getScales()) {
    product.groupRows = static_cast<int>(contract.getGroup().value_or(0));
    product.scales = matrices(contract.getScales(), k, n, true).first;
    product.hasNibbles = contract.getNibbles();
  }
  return product;
}

RunScope::RunScope(ValueEmitter &values, ArrayRef<emit::Val> batch, const emit::Val &row, const emit::Val &column,
                   const Lanes &lanes)
    : ofBatch(values, llvm::to_vector(llvm::seq<int>(batch.size())), batch),
      ofRow(values, static_cast<int>(batch.size()), row),
      ofColumns(values, lanes.index, column, lanes.width.total() > 1 ? std::optional(lanes) : std::nullopt) {}

void emitEpilogue(const KernelBody &body, ValueEmitter &values, SweepEmitter &sweeps, const ResultRun &run) {
  RunScope scope(values, run.batch, run.row, run.column,
                 {body.rowIndex() + 1, run.sums.width(), run.count, run.run, run.spacing});
  values.define(body.contraction(), run.sums);
  sweeps.emitStores();
}

Geometry emitProduct(emit::Builder &b, const KernelShape &shape, ValueEmitter &values, SweepEmitter &sweeps,
                     ContractionEmitter emitContraction) {
  const KernelBody &body = shape.body();
  plan::ContractOp contract = body.contraction();
  const int k = static_cast<int>(body.extents().size()) - 1, tap = k - 1;
  Contraction product = describeProduct(b, shape, values);

  auto loadRun = [&](const WindowRun &run) {
    ValueEmitter::Scope ofTap(values, tap, run.tap);
    RunScope scope(values, run.batch, run.row, run.offset, {k, run.width, run.count});
    return broadcast(sweeps.compute(contract.getLhs()), run.width);
  };
  const Windows windows{product.k.size.constant(), loadRun, static_cast<int>(contract.getWinograd().value_or(0))};
  if (contract.getWindows()) {
    product.k.size = product.k.size * body.extents()[tap];
    if (!product.k.size.isConstant() || product.k.size == 0)
      throw Error(ErrorKind::Value, "the windows of a plan.contract need constant extents other than 0");
    product.windows = &windows;
  }
  ContractionLaunch launch = emitContraction(
      b, product, [&](const Size &size) { return values.evaluate(size); },
      [&](const ResultRun &run) { emitEpilogue(body, values, sweeps, run); });
  return {launch.tasks, launch.work, launch.grain, launch.scratchBytes};
}

static Geometry emitKernel(plan::KernelOp kernel, int numBuffers, const Target &target, KernelEmitter emitBody) {
  KernelShape shape(kernel, target);
  if (shape.body().effects().empty())
    throw Error(ErrorKind::Value, "kernel @" + kernel.getSymName().str() + " stores nothing");
  if (shape.body().contraction() && shape.body().rowIndex() < 0)
    throw Error(ErrorKind::Value, "plan.contract needs indices for m, n and k");
  OpBuilder at(kernel);
  auto module = ModuleOp::create(at, kernel.getLoc(), kernel.getSymName());
  emit::Builder b(OpBuilder::atBlockEnd(module.getBody()), kernel.getLoc(), kernel.getSymName(), target,
                  {numBuffers, static_cast<int>(kernel.getTypical().size())});
  ValueEmitter values(b, shape.body());
  Geometry geometry;
  values.finish([&] { geometry = emitBody(b, shape, values); });
  return geometry;
}

void emitKernels(ModuleOp module, const Target &target, KernelEmitter emitBody) {
  DenseMap<StringAttr, SmallVector<plan::LaunchOp>> launches;
  for (auto program : module.getOps<plan::ProgramOp>())
    program.walk([&](plan::LaunchOp launch) { launches[launch.getKernelAttr().getAttr()].push_back(launch); });
  for (auto kernel : llvm::make_early_inc_range(module.getOps<plan::KernelOp>())) {
    stopIfAsked();
    SmallVector<bool> written;
    for (Operation &op : *kernel.getBody()) {
      if (auto buffer = op.getAttrOfType<IntegerAttr>("buffer")) {
        written.resize(std::max<std::size_t>(written.size(), buffer.getInt() + 1));
        written[buffer.getInt()] |= !isa<plan::LoadOp>(op);
      }
    }
    const int numBuffers = static_cast<int>(written.size());
    auto [tasks, work, grain, scratch] = emitKernel(kernel, numBuffers, target, emitBody);
    for (plan::LaunchOp launch : launches[kernel.getSymNameAttr()]) {
      std::vector<Size> geometry{tasks, work, grain, scratch}, sizes = launch.getSizes();
      for (Size &size : geometry)
        size = size.substitute([&](Symbol symbol) { return sizes.at(symbol.index); });
      launch.setGeometry(geometry);
      launch->eraseOperands(numBuffers, launch->getNumOperands() - numBuffers);
      if (target.isGpu) {
        launch.setCanFail(!kernel.getOps<plan::CheckIndexOp>().empty());
        launch.setWritten(ArrayRef(written));
      }
    }
    kernel.erase();
  }
}

} // namespace tj::loops
