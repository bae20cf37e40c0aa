// Lists a traced function's latest call, and compiles it for a file. The package names its operators.
#include "frontend/core/Compiling.h"
#include "frontend/core/HalfPrecision.h"
#include "frontend/python/Builtins.h"
#include "frontend/python/CustomCalls.h"
#include "frontend/python/Function.h"
#include "frontend/python/ProductHook.h"

namespace tj::frontend {

static void checkFitsAFile(const CallRecord &record) {
  auto refuse = [](const std::string &reason) { throw TraceError("cannot dump: " + reason); };
  if (record.dependence)
    refuse("the call is not one graph: " + record.dependence->str());
  if (!record.fileObstacle.empty())
    refuse(record.fileObstacle);
  for (const Effect &effect : record.segment->effects)
    if (effect.input >= 0)
      refuse(Event{effect.site, record.segment->inputs[effect.input].role == InputRole::Argument
                                    ? "an argument is changed"
                                    : "a captured Tensor is changed"}
                 .str());
  if (record.results.empty())
    refuse("the function returned no array");

  const Trace &trace = *record.segment->trace;
  if (auto call = std::ranges::find_if(trace.graph.nodes(), callsPython); call != trace.graph.nodes().end()) {
    const Location &place = trace.graph.locations().at(call->location);
    refuse(place.str() + ": " + place.composite +
           " calls a Python function, which a file cannot hold; define the op by a composite or in C");
  }
  for (const SymbolState &state : trace.symbols) {
    const SymbolInfo &info = trace.graph.symbols()[state.symbol.index];
    if (state.origin == SymbolOrigin::Layout && !info.name.empty() && info.min != info.max &&
        trace.resolve(Size(state.symbol)).isConstant())
      refuse(Event{state.replacedAt, "the dynamic axis '" + info.name + "' is fixed to " +
                                         std::to_string(state.value.value_or(0)) +
                                         ", by a comparison, an int(), a len() or an operand of that size"}
                 .str());
  }
}

static bool becomesWeight(const TraceInput &input) {
  return input.role != InputRole::Argument && input.role != InputRole::Number && input.role != InputRole::Key;
}

namespace {

/// A name, and the least, tuned and greatest size.
using Range = std::tuple<std::string, std::int64_t, std::int64_t, std::int64_t>;

/// One call on its way to a file. Nodes are named by their places in its trace.
class Dump {
public:
  explicit Dump(py::handle function)
      : record(latestCall(function)), options(stateOf(function).history->settings.compiler) {
    if (record->segment && record->segment->trace->device() != TJ_HOST)
      options.target = "cuda";
  }

  py::list marks() const {
    py::list marks;
    for (const Mark &mark : record->segment ? record->segment->trace->marks : std::vector<Mark>())
      marks.append(py::make_tuple(static_cast<int>(mark.kind), mark.node, mark.text));
    return marks;
  }

  py::tuple signature() const {
    checkFitsAFile(*record);
    return py::make_tuple(record->argumentNames, record->results.size(), record->resultKeys);
  }

  py::list list(const std::vector<std::size_t> &order) const {
    std::vector<ValueId> copies;
    const Graph graph = graphFor(record->argumentNames, order, std::vector<std::string>(order.size()), {}, copies);
    // A node that was dropped is a copy of an earlier one.
    std::vector<ValueId> origins(graph.nodes().size(), -1);
    for (auto node = static_cast<ValueId>(copies.size()); node-- > 0;)
      origins[copies[node]] = node;
    // One that was added serves the next.
    for (std::size_t i = origins.size(); i-- > 1;)
      origins[i - 1] = origins[i - 1] < 0 ? origins[i] : origins[i - 1];
    py::list ops;
    for (const compiler::ListedOp &op : whileCompiling([&] { return compiler::list(graph, options); }))
      ops.append(py::make_tuple(op.name, op.origin < 0 ? -1 : origins[op.origin], op.operands, describe(op, graph),
                                describe(op.results, graph)));
    return ops;
  }

  /// The named sizes that the file will bind.
  std::vector<Range> axes() const {
    const Trace &trace = *record->segment->trace;
    std::vector<Range> ranges;
    for (const SymbolState &state : trace.symbols)
      if (const SymbolInfo &info = trace.graph.symbols()[state.symbol.index];
          state.origin == SymbolOrigin::Layout && !info.name.empty() && !state.replacement)
        ranges.emplace_back(info.name, info.min, info.typical, info.max);
    return ranges;
  }

  std::vector<ValueId> weightNodes() const {
    std::vector<ValueId> nodes;
    for (std::size_t i = 0; const TraceInput &input : record->segment->inputs)
      if (const ValueId node = record->segment->trace->graph.inputs()[i++].value; becomesWeight(input))
        nodes.push_back(node);
    return nodes;
  }

  /// For each weight: its names among `tensors`, or else the one that the user gave it. Refuses if the body has read
  /// the value of any Tensor that has a name.
  std::vector<std::vector<std::string>> namesForRefit(const py::dict &tensors) const {
    std::unordered_map<const Cell *, std::vector<std::string>> given;
    for (auto [name, tensor] : tensors)
      given[&cellOf(requireTensor(tensor))].push_back(name.cast<std::string>());
    for (const auto &[cell, read] : record->constantsRead)
      if (given.contains(cell) || !read.name.empty())
        throw TraceError("cannot dump: " + read.event.str() + ", so a refit of '" +
                         (given.contains(cell) ? given[cell].front() : read.name) + "' would not reach that use");
    std::vector<std::vector<std::string>> names;
    for (const TraceInput &input : record->segment->inputs)
      if (becomesWeight(input) && names.emplace_back(given[input.cell.get()]).empty() && input.cell->hasOwnName)
        names.back().push_back(input.cell->name);
    return names;
  }

  Ref<Executable> compile(const std::vector<std::string> &argumentNames, const std::vector<std::size_t> &order,
                          const std::vector<std::string> &outputNames, const std::string &listing) const {
    std::vector<Graph> graphs;
    for (const std::vector<Range> &ranges : profiles) {
      std::vector<SymbolInfo> profile;
      profile.reserve(ranges.size());
      for (const auto &[name, min, opt, max] : ranges)
        profile.push_back({name, min, max, opt});
      std::vector<ValueId> copies;
      graphs.push_back(graphFor(argumentNames, order, outputNames, profile, copies));
    }
    std::vector<Buffer> weights = currentWeights();
    const auto keys = std::ranges::count(record->segment->inputs, InputRole::Key, &TraceInput::role);
    const std::vector<std::uint8_t> bytes = whileCompiling([&] {
      return compiler::bundle(graphs, options,
                              {targets, listing, static_cast<std::uint32_t>(keys), weightNames, isRefittable});
    });
    Ref<Executable> executable = Executable::load(bytes);
    return weights.empty() ? executable : executable->bind(std::move(weights));
  }

  std::int64_t weightBytes() const {
    std::int64_t bytes = 0;
    for (const Buffer &weight : currentWeights())
      bytes += weight.count() * byteWidth(weight.dtype);
    return bytes;
  }

  bool halvesPrecision = false, isRefittable = false;
  std::vector<std::string> targets, weightNames;
  std::vector<std::vector<Range>> profiles;

private:
  /// `order` has the place among the call's results of each output.
  Graph graphFor(const std::vector<std::string> &argumentNames, const std::vector<std::size_t> &order,
                 const std::vector<std::string> &outputNames, std::span<const SymbolInfo> profile,
                 std::vector<ValueId> &copies) const {
    checkFitsAFile(*record);
    assert(argumentNames.size() == record->argumentNames.size());
    std::vector<Output> outputs;
    outputs.reserve(order.size());
    for (std::size_t i = 0; i < order.size(); ++i)
      outputs.push_back({record->results.at(order[i]), outputNames.at(i)});
    Graph graph =
        specializeForFile(*record->segment->trace, record->segment->inputs, outputs, argumentNames, profile, copies);
    return halvesPrecision ? toHalfPrecision(graph, copies) : graph;
  }

  std::vector<Buffer> currentWeights() const {
    const Segment &segment = *record->segment;
    std::vector<Buffer> weights;
    for (std::size_t i = 0; i < segment.inputs.size(); ++i) {
      const TraceInput &input = segment.inputs[i];
      if (!becomesWeight(input))
        continue;
      Recorder::compute(*input.cell, "a function is dumped");
      const Buffer &weight = input.cell->buffer;
      if (weight.type() != segment.trace->typeOf(segment.trace->graph.inputs()[i].value))
        throw TraceError("cannot dump: a captured Tensor has changed its type since the latest call");
      weights.push_back(weight.isDense() ? weight.on(TJ_HOST) : weight.copyTo(TJ_HOST));
    }
    return weights;
  }

  static py::list describe(const std::vector<Size> &sizes, const Graph &graph) {
    auto nameOf = [&](Symbol symbol) {
      const std::string &name = graph.symbols()[symbol.index].name;
      return name.empty() ? Size(symbol).str() : name;
    };
    py::list described;
    for (const Size &size : sizes)
      described.append(size.isConstant() ? py::object(py::int_(size.constant())) : py::str(size.str(nameOf)));
    return described;
  }

  static py::list describe(const std::vector<TensorType> &types, const Graph &graph) {
    py::list described;
    for (const TensorType &type : types)
      described.append(py::make_tuple(py::str(dtypeObject(type.dtype)), describe(type.shape, graph)));
    return described;
  }

  static py::dict describe(const compiler::ListedOp &op, const Graph &graph) {
    py::dict params;
    if (!op.attrs.axes.empty())
      params["axes"] = op.attrs.axes;
    if (!op.attrs.sizes.empty())
      params["sizes"] = describe(op.attrs.sizes, graph);
    if (std::optional<Op> primitive = parseOp(op.name); primitive && isPointwise(*primitive))
      params["mode"] = op.name;
    if (op.name == "constant")
      params["value"] = makeNumPyScalar(Buffer::holding({op.results[0].dtype, op.attrs.bits})).attr("item")();
    return params;
  }

  Ref<CallRecord> record;
  compiler::Options options;
};

void setName(py::handle tensor, const std::string &name, bool isOwn) {
  if (!isTensor(tensor))
    throw py::type_error("expected a Tensor");
  Cell &cell = cellOf(tensor);
  cell.name = name;
  cell.hasOwnName = isOwn && !name.empty();
  if (cell.writer)
    cell.writer->mark(Mark::Kind::Name, cell.pendingValue, name);
}

} // namespace

void addDump(py::module_ &module) {
  module.def("set_name", setName);
  module.def("is_naming", [] {
    const Recorder *recorder = Recorder::current();
    return recorder && (recorder->settings().capturesConstants || productHook(*recorder));
  });
  module.def("set_scope", [](std::string_view scope) {
    if (Recorder *recorder = Recorder::current())
      recorder->mark(Mark::Kind::Scope, recorder->trace().size(), scope);
  });
  py::class_<Dump>(module, "Dump")
      .def(py::init<py::handle>())
      .def_readwrite("halves_precision", &Dump::halvesPrecision)
      .def_readwrite("is_refittable", &Dump::isRefittable)
      .def_readwrite("targets", &Dump::targets)
      .def_readwrite("weight_names", &Dump::weightNames)
      .def_readwrite("profiles", &Dump::profiles)
      .def("axes", &Dump::axes)
      .def("names_for_refit", &Dump::namesForRefit)
      .def("weight_nodes", &Dump::weightNodes)
      .def("marks", &Dump::marks)
      .def("signature", &Dump::signature)
      .def("weight_bytes", &Dump::weightBytes)
      .def("list", &Dump::list)
      .def("compile", &Dump::compile);
}

} // namespace tj::frontend
