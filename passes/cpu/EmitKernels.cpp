// Replaces each `plan.kernel` with a module that holds its loops, and tells its launches how to share it out.
#include "ops/Error.h"
#include "passes/Passes.h"
#include "passes/cpu/Contraction.h"
#include "passes/cpu/LoopEmitter.h"

using namespace mlir;

namespace tj::cpu {

static Geometry emitProduct(emit::Builder &b, const KernelShape &shape, ValueEmitter &values, LoopEmitter &loops) {
  plan::ContractOp contract = shape.body().contraction();
  ArrayRef<Size> extents = shape.body().extents();
  int k = static_cast<int>(extents.size()) - 1, n = k - 1, m = n - 1;
  auto extent = [&](int index) { return Extent{extents[index], static_cast<std::int64_t>(shape.extent(index))}; };
  auto matrices = [&](Value operand, int row, int column, bool isPacked) {
    auto load = operand.getDefiningOp<plan::LoadOp>();
    auto stride = [&](int index) {
      if (std::optional<Size> step = load && m >= 0 ? shape.body().strideOf(load, index) : std::nullopt)
        return *step;
      throw Error(ErrorKind::Value, "plan.contract needs two loads whose addresses are linear in m, n and k");
    };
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
    loops.emitStores();
  };
  ContractionLaunch launch =
      emitContraction(b, product, [&](const Size &size) { return values.evaluate(size); }, epilogue);
  return {launch.tasks, launch.work, launch.grain, launch.scratchBytes};
}

static Geometry emitKernel(plan::KernelOp kernel, const Target &target) {
  KernelShape shape(kernel, target);
  if (shape.body().effects().empty())
    throw Error(ErrorKind::Value, "kernel @" + kernel.getSymName().str() + " stores nothing");
  OpBuilder at(kernel);
  auto module = ModuleOp::create(at, kernel.getLoc(), kernel.getSymName());
  emit::Builder b(OpBuilder::atBlockEnd(module.getBody()), kernel.getLoc(), kernel.getSymName(), target);
  // A map's inner loop steps all its operands by one index already, and for a stencil the search is most of the
  // compile.
  if (!shape.body().contraction() && kernel.getOps<plan::ReduceOp>().empty())
    b.function().setPassthroughAttr(at.getStrArrayAttr(StringRef(kAddressesAreFinal)));
  ValueEmitter values(b, shape.body());
  LoopEmitter loops(b, shape, values);
  Geometry geometry;
  values.finish(
      [&] { geometry = shape.body().contraction() ? emitProduct(b, shape, values, loops) : loops.emitTasks(); });
  return geometry;
}

} // namespace tj::cpu

void tj::emitForCpu(ModuleOp module, const PassOptions &options) {
  DenseMap<StringAttr, cpu::Geometry> geometries;
  for (auto kernel : llvm::make_early_inc_range(module.getOps<plan::KernelOp>())) {
    geometries[kernel.getSymNameAttr()] = cpu::emitKernel(kernel, Target::lookUp(options.target));
    kernel.erase();
  }
  for (auto program : module.getOps<plan::ProgramOp>())
    program.walk([&](plan::LaunchOp launch) {
      auto found = geometries.find(launch.getKernelAttr().getAttr());
      if (found == geometries.end())
        return;
      const auto &[tasks, work, grain, scratch] = found->second;
      std::vector<Size> geometry{tasks, work, grain, scratch}, sizes = launch.getSizes();
      for (Size &size : geometry)
        size = size.substitute([&](Symbol symbol) { return sizes.at(symbol.index); });
      launch.setGeometry(geometry);
    });
}
