#include "passes/cuda/LibraryProduct.h"

#include "passes/loops/Kernels.h"

using namespace mlir;

namespace tj::cuda {

/// The store, if all that the kernel does is to write the product densely in the type of its operands.
static plan::StoreOp plainStoreOf(const KernelBody &body) {
  auto store = body.effects().size() == 1 ? dyn_cast<plan::StoreOp>(body.effects().front()) : nullptr;
  if (!store || !KernelBody::isPlainAccess(store) || store.getCombiner())
    return nullptr;
  Value value = store.getValue();
  if (ir::dtypeOf(value) != ir::dtypeOf(body.contraction().getLhs()))
    return nullptr;
  if (Operation *rounding = ir::definedBy(value, Op::Cast))
    value = rounding->getOperand(0);
  Size stride = 1;
  for (int index = static_cast<int>(body.extents().size()) - 2; index >= 0; --index) {
    if (body.extents()[index] != 1 && body.strideOf(store, index) != stride)
      return nullptr;
    stride = stride * body.extents()[index];
  }
  return value == body.contraction().getResult() ? store : nullptr;
}

static void describeForLibrary(plan::LaunchOp launch, const KernelBody &body) {
  const int k = static_cast<int>(body.extents().size()) - 1, n = k - 1, m = n - 1;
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
  addMatrices(body.contraction().getLhs(), m, k);
  addMatrices(body.contraction().getRhs(), k, n);
  sizes.insert(sizes.end(),
               {m == 1 ? body.extents()[0] : Size(m == 0), body.extents()[m], body.extents()[n], body.extents()[k]});
  if (plan::StoreOp store = plainStoreOf(body)) {
    sizes.push_back(atFirstStep(store.getAddress()));
    buffers.push_back(static_cast<std::int64_t>(store.getBuffer()));
  }
  const std::vector<Size> arguments = launch.getSizes();
  for (Size &size : sizes)
    size = size.substitute([&](Symbol symbol) { return arguments.at(symbol.index); });
  launch.setProduct(sizes);
  launch.setProductBuffers(ArrayRef(buffers));
  launch.setProductDtype(nameOf(ir::dtypeOf(body.contraction().getLhs())));
}

void describeProducts(ModuleOp module) {
  DenseMap<StringAttr, std::unique_ptr<KernelBody>> products;
  for (auto kernel : module.getOps<plan::KernelOp>())
    if (llvm::any_of(kernel.getOps<plan::ContractOp>(), [](plan::ContractOp each) { return !each.getWindows(); }))
      products[kernel.getSymNameAttr()] = std::make_unique<KernelBody>(*kernel.getBody());
  for (auto program : module.getOps<plan::ProgramOp>())
    program.walk([&](plan::LaunchOp launch) {
      if (auto found = products.find(launch.getKernelAttr().getAttr()); found != products.end())
        describeForLibrary(launch, *found->second);
    });
}

} // namespace tj::cuda
