#include "passes/loops/Kernels.h"

#include "ops/Error.h"

using namespace mlir;

namespace tj::loops {

Size strideOfOperand(const KernelBody &body, Value operand, int index) {
  auto load = operand.getDefiningOp<plan::LoadOp>();
  if (std::optional<Size> stride = load && body.extents().size() >= 3 ? body.strideOf(load, index) : std::nullopt)
    return *stride;
  throw Error(ErrorKind::Value, "plan.contract needs two loads whose addresses are linear in m, n and k");
}

Geometry emitProduct(emit::Builder &b, const KernelShape &shape, ValueEmitter &values, SweepEmitter &sweeps,
                     ContractionEmitter emitContraction) {
  plan::ContractOp contract = shape.body().contraction();
  ArrayRef<Size> extents = shape.body().extents();
  int k = static_cast<int>(extents.size()) - 1, n = k - 1, m = n - 1;
  auto extent = [&](int index) { return Extent{extents[index], static_cast<std::int64_t>(shape.extent(index))}; };
  auto matrices = [&](Value operand, int row, int column, bool isPacked) {
    auto load = operand.getDefiningOp<plan::LoadOp>();
    auto stride = [&](int index) { return strideOfOperand(shape.body(), operand, index); };
    Size rowStride = stride(row), columnStride = isPacked ? 0 : stride(column);
    std::vector<Size> batchStrides(m);
    for (int index = 0; index < m; ++index)
      batchStrides[index] = stride(index);
    Size offset = atFirstStep(load.getAddress());
    emit::Ptr first = b.buffer(static_cast<int>(load.getBuffer()), ir::dtypeOf(load)) + values.evaluate(offset);
    return Matrices{first, batchStrides, rowStride, columnStride};
  };

  Matrices lhs = matrices(contract.getLhs(), m, k, false),
           rhs = matrices(contract.getRhs(), k, n, contract.getPacked());
  Contraction product{{}, extent(m), extent(n), extent(k), lhs, rhs, contract.getPacked()};
  for (int index = 0; index < m; ++index)
    product.batch.push_back(extent(index));
  auto epilogue = [&](const ResultRun &run) {
    // Scopes of their own, so that addresses add the column last.
    ValueEmitter::Scope batch(values, llvm::to_vector(llvm::seq(m)), run.batch);
    ValueEmitter::Scope row(values, m, run.row);
    emit::Width width = run.sums.width();
    ValueEmitter::Scope columns(values, n, run.column,
                                width.total() > 1 ? std::optional(Lanes{n, width, run.count}) : std::nullopt);
    values.define(contract, run.sums);
    sweeps.emitStores();
  };
  ContractionLaunch launch =
      emitContraction(b, product, [&](const Size &size) { return values.evaluate(size); }, epilogue);
  return {launch.tasks, launch.work, launch.grain, launch.scratchBytes};
}

static Geometry emitKernel(plan::KernelOp kernel, int numBuffers, const Target &target, KernelEmitter emitBody) {
  KernelShape shape(kernel, target);
  if (shape.body().effects().empty())
    throw Error(ErrorKind::Value, "kernel @" + kernel.getSymName().str() + " stores nothing");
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
