#include "frontend/core/Ledger.h"

namespace tj::frontend {

using namespace std::chrono_literals;

// NumPy at its best, with data in the cache and BLAS on a few cores.
static constexpr Seconds kPerCall = 0.25us, kPerByte = 0.01ns, kPerInstruction = 0.02ns, kPerProductByte = 0.002ns;
// With less work than this by those figures, tracing loses for certain. A `Race` settles the closer cases.
static constexpr Seconds kWorkThatRepaysAnOp = 0.1us, kWorkThatRepaysAnElement = 0.4us, kWorkThatRepaysASplit = 5us;
static constexpr Seconds kCompilingAGraph = 20ms, kCompilingAnOp = 20us;

/// Short loops are left alone: skipping the body may make up for them, and they are soon over.
static constexpr std::int64_t kMaxElementAccesses = 256, kMaxCheapSplits = 32, kMaxCheapOps = 50000;
static constexpr Seconds kMaxCompiling = 5s;

static double countOf(const Trace &trace, const Shape &shape) {
  double count = 1;
  for (const Size &size : shape)
    count *= static_cast<double>(size.isConstant() ? size.constant() : trace.valueOf(size).value_or(1));
  return count;
}

/// Zero for what is not a call of NumPy's. It leaves out the overhead of the call.
static Seconds workOf(const Trace &trace, const Node &node) {
  const OpInfo &info = infoOf(node.op);
  if (info.kind == OpKind::Source || info.kind == OpKind::View || info.kind >= OpKind::Effect)
    return {};
  const bool isPiecewise = node.op == Op::UpdateSlice || node.op == Op::Gather || node.op == Op::Scatter;
  const TensorType &worked = isPiecewise ? trace.typeOf(node.operands.back()) : node.type;
  double elements = countOf(trace, worked.shape), bytes = elements * byteWidth(worked.dtype);
  if (node.op == Op::Matmul || node.op == Op::Conv)
    return kPerProductByte * bytes * countOf(trace, {trace.typeOf(node.operands[1]).shape.end()[-2]});
  for (ValueId operand : std::span(node.operands).subspan(isPiecewise)) {
    const Node &source = trace.graph.nodes()[operand];
    if (source.op != Op::Constant && source.op != Op::Broadcast)
      bytes += countOf(trace, source.type.shape) * byteWidth(source.type.dtype);
  }
  return kPerByte * bytes + kPerInstruction * elements * info.cost;
}

void Ledger::countTrace(const Trace &trace, bool wasCompiled) {
  opsComputed += trace.size();
  if (wasCompiled)
    compileEstimate += kCompilingAGraph + kCompilingAnOp * trace.size();
  LocationId location = kNoLocation;
  for (const Node &node : trace.graph.nodes()) {
    Seconds time = workOf(trace, node);
    work += time;
    estimate += time > 0s ? time + kPerCall : 0s;
    if (time > dearestTime && node.location != kNoLocation) {
      dearestTime = time;
      location = node.location;
    }
  }
  if (location != kNoLocation)
    dearest = trace.graph.locations()[location].str();
}

const char *Ledger::findWaste(const Trace &open) {
  if (elementAccesses >= std::max(nextAudit, kMaxElementAccesses)) {
    nextAudit = 2 * elementAccesses;
    Seconds allWork = work;
    for (const Node &node : open.graph.nodes())
      allWork += workOf(open, node);
    if (allWork < kWorkThatRepaysAnElement * elementAccesses)
      return "it works on single elements";
  }
  if (splits > kMaxCheapSplits && estimate < kWorkThatRepaysASplit * splits)
    return "it keeps reading values after little work";
  if (opsComputed > kMaxCheapOps && work < kWorkThatRepaysAnOp * opsComputed)
    return "it has too many small ops for one graph";
  if (compileEstimate > kMaxCompiling + estimate)
    return "it keeps making new graphs";
  return nullptr;
}

} // namespace tj::frontend
