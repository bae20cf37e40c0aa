#include "compiler/Inspection.h"

#include "compiler/Explain.h"
#include "passes/plan/KernelBody.h"
#include "runtime/format/CheckedFile.h"

#include "llvm/ADT/SetVector.h"

#include <set>

using namespace mlir;

namespace tj::compiler {
namespace {

namespace json = llvm::json;

json::Array linesOf(Operation *whole) {
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> lines;
  whole->walk([&](Operation *op) {
    if (std::string line = describe(op->getLoc()); !line.empty())
      lines.insert(line);
  });
  return json::Array(llvm::map_range(lines, jsonText));
}

json::Array innerOpsOf(Operation *whole) {
  json::Array names;
  whole->walk([&](Operation *op) {
    if (op != whole && ir::kindOf(op) != OpKind::Source && !isa<ir::YieldOp, ir::TestOp, ir::FusionOp>(op))
      names.push_back(op->getName().stripDialect().str());
  });
  return names;
}

json::Object describeCost(plan::ComputeOp compute, const ir::SizeEstimates &estimates) {
  const KernelBody body(*compute.getBody());
  auto countOf = [&](const IndexSet &indices) {
    double count = 1;
    for (int index : indices)
      count *= std::max(estimates.of(upperBoundOf(body.extents()[index])), 0.0);
    return count;
  };
  double operations = 0;
  std::map<std::pair<std::int64_t, bool>, double> traffic;
  for (Operation &op : body.block()) {
    if (auto product = dyn_cast<plan::ContractOp>(op)) {
      // Winograd's taps serve a whole square of results.
      const auto side = static_cast<double>(product.getWinograd().value_or(1));
      operations += 2 * countOf(body.freeIn(product.getLhs()) | body.freeIn(product.getRhs())) / (side * side);
    } else if (isa<plan::ReduceOp, plan::ScanOp>(op)) {
      operations += countOf(body.freeIn(op.getOperand(0)));
    } else if (ir::primitiveOf(&op) && op.getNumOperands() > 0) {
      operations += countOf(body.freeIn(&op)) * (ir::primitiveOf(&op) == Op::Fma ? 2 : 1);
    } else if (auto buffer = op.getAttrOfType<IntegerAttr>("buffer")) {
      const TensorType &contents = plan::contentsOf(compute.getBuffers()[buffer.getInt()]);
      const double whole = estimates.of(contents.byteSize());
      double &bytes = traffic[{buffer.getInt(), isa<plan::StoreOp>(op)}];
      bytes = isa<plan::AddressOp>(op) ? whole
                                       : std::min(whole, bytes + countOf(body.freeIn(&op)) * byteWidth(contents.dtype));
    }
  }
  return json::Object{{"lines", linesOf(compute)},
                      {"operations", operations},
                      {"bytes", llvm::sum_of(llvm::make_second_range(traffic))}};
}

} // namespace

json::Value jsonText(StringRef text) { return json::isUTF8(text) ? text.str() : json::fixUTF8(text); }

json::Array describeOps(ModuleOp module) {
  std::map<Symbol, std::string> symbolNames;
  for (auto symbol : module.getOps<ir::SymbolOp>())
    if (symbol.getLabelAttr())
      symbolNames[symbol.getSymbol().asSymbol().value_or(Symbol())] = symbol.getLabelAttr().str();
  json::Array ops;
  DenseMap<Operation *, std::size_t> places;
  for (Operation &op : *module.lookupSymbol<ir::GraphOp>("main").getBody()) {
    auto textOf = [&](StringRef attribute) {
      auto text = op.getAttrOfType<StringAttr>(attribute);
      return jsonText(text ? text.getValue() : "");
    };
    auto composite = dyn_cast<NameLoc>(op.getLoc());
    auto placeOf = [&](Value value) { return places.at(value.getDefiningOp()); };
    auto typeOf = [&](Value value) {
      return jsonText(ir::typeOf(value).str([&](Symbol symbol) { return symbolNames[symbol]; }));
    };
    places[&op] = ops.size();
    ops.push_back(json::Object{{"op", op.getName().stripDialect().str()},
                               {"label", textOf("label")},
                               {"composite", jsonText(composite ? composite.getName().getValue() : "")},
                               {"inner", innerOpsOf(&op)},
                               {"types", json::Array(llvm::map_range(op.getResults(), typeOf))},
                               {"reads", json::Array(llvm::map_range(ir::valuesReadBy(&op), placeOf))},
                               {"lines", linesOf(&op)},
                               {"reason", textOf("stored")}});
  }
  return ops;
}

json::Array describeCosts(ModuleOp module, const SymbolValues &sizes) {
  ir::SizeEstimates estimates(module);
  for (auto [symbol, value] : sizes)
    estimates.set(symbol, value);
  json::Array costs;
  module.lookupSymbol<plan::ProgramOp>("main").walk(
      [&](plan::ComputeOp compute) { costs.push_back(describeCost(compute, estimates)); });
  return costs;
}

void assumeSizes(ModuleOp module, const SymbolValues &sizes) {
  for (auto op : module.getOps<ir::SymbolOp>())
    if (auto known = sizes.find(op.getSymbol().asSymbol().value_or(Symbol())); known != sizes.end())
      op.setTypical(known->second);
}

json::Object describePlan(std::span<const std::uint8_t> bytes) {
  const format::CheckedFile file(bytes);
  const format::VariantT &variant = *file.metadata.variants.front();
  json::Array launches, temporaries;
  for (const tj_launch_info &launch : file.usages.front().launches)
    launches.push_back(json::Object{{"kernel", launch.kernel}, {"ops", jsonText(launch.label)}});
  for (const auto &temporary : variant.main->temporaries)
    temporaries.push_back(json::Object{{"type", jsonText(temporary->type)},
                                       {"offset", temporary->offset},
                                       {"bytes", temporary->bytes},
                                       {"first_launch", temporary->firstLaunch},
                                       {"end_launch", temporary->endLaunch}});
  return json::Object{
      {"target", variant.target}, {"launches", std::move(launches)}, {"temporaries", std::move(temporaries)}};
}

} // namespace tj::compiler
