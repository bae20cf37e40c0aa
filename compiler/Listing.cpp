#include "compiler/Listing.h"

#include "dialects/tj/Tj.h"

using namespace mlir;

namespace tj::compiler {

std::vector<ListedOp> listOps(ModuleOp module) {
  std::vector<ListedOp> listed;
  DenseMap<Value, int> numbers;
  for (Operation &op : *module.lookupSymbol<ir::GraphOp>("main").getBody()) {
    ListedOp &entry = listed.emplace_back();
    entry.name = op.getName().stripDialect().str();
    if (auto node = op.getLoc()->findInstanceOf<OpaqueLoc>())
      entry.origin = static_cast<ValueId>(node.getUnderlyingLocation());
    if (ir::primitiveOf(&op))
      entry.attrs = ir::attrsOf(&op);
    for (Value operand : op.getNumRegions() > 0 ? ir::valuesReadBy(&op) : SmallVector<Value>(op.getOperands()))
      entry.operands.push_back(numbers.at(operand));
    for (Value result : op.getResults()) {
      numbers.try_emplace(result, numbers.size());
      entry.results.push_back(ir::typeOf(result));
    }
  }
  return listed;
}

} // namespace tj::compiler
