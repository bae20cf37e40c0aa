// What `ir`, `explain`, `stats`, `get_profile` and `report` tell of a traced function's latest call.
#include "frontend/core/Compiling.h"
#include "frontend/python/Builtins.h"
#include "frontend/python/Function.h"
#include "ops/CustomCall.h"

namespace tj::frontend {

/// `describe(program)` for each graph of the latest call.
template <typename Describe> static std::vector<std::string> describeGraphs(py::handle function, Describe describe) {
  Ref<CallRecord> record = latestCall(function);
  std::vector<std::string> texts;
  for (const Ref<Program> &program : record->programs)
    texts.push_back(whileCompiling([&] { return describe(*program); }));
  return texts;
}

static py::dict measure(py::handle function) {
  const FunctionState &state = stateOf(function);
  std::size_t kernels = 0, arenaBytes = 0;
  for (const Ref<Program> &program : state.latest ? state.latest->programs : std::vector<Ref<Program>>()) {
    kernels += program->executable().info().num_kernels;
    arenaBytes = std::max(arenaBytes, program->executable().arenaBytes());
  }
  return py::dict(py::arg("kernels") = kernels, py::arg("arena_bytes") = arenaBytes);
}

/// For each launch of the latest call's graphs: its graph and kernel, ops and line, calls and nanoseconds.
static py::list profile(py::handle function) {
  py::list launches;
  const Ref<CallRecord> record = latestCall(function);
  for (int graph = 0; const Ref<Program> &program : record->programs) {
    const tj_launch_info *launch = program->executable().info().launches;
    const std::vector<Location> &places = program->graph().locations();
    const auto caller = std::ranges::find_if(places, &Location::isCaller);
    for (const LaunchTime &time : program->times()) {
      const std::string line = *launch->location || caller == places.end() ? launch->location : caller->str();
      launches.append(py::make_tuple(graph, launch->kernel, launch->label, line, time.calls, time.nanoseconds));
      ++launch;
    }
    ++graph;
  }
  return launches;
}

static std::string inspectProgram(const Program &program) {
  const compiler::SymbolValues sizes = program.sample ? program.sample->sizes() : compiler::SymbolValues();
  return whileCompiling([&] { return compiler::inspect(program.graph(), program.options(), sizes); });
}

static bool hasEffects(const Program &program) {
  return std::ranges::any_of(program.graph().nodes(),
                             [](const Node &node) { return tj::hasEffects(node.op, node.attrs); });
}

static std::vector<std::pair<std::uint64_t, double>> timeProgram(Program &program) {
  if (!program.sample)
    throw TraceError("the graph has not run");
  // Other threads may run the program meanwhile.
  const Sample sample = *program.sample;
  return sample.time(*Ref<Executable>(&program.executable()), program.device());
}

void addReport(py::module_ &module) {
  module.def("print_graphs", [](py::handle function, int stage) {
    return describeGraphs(function, [&](const Program &program) {
      // The stage after the last is PTX: the assembly for a GPU, whatever the call ran on.
      compiler::Options options = program.options();
      if (stage > static_cast<int>(compiler::Stage::Asm))
        options.target = "cuda";
      return compiler::print(program.graph(), options,
                             std::min(static_cast<compiler::Stage>(stage), compiler::Stage::Asm));
    });
  });
  module.def("explain_graphs", [](py::handle function) {
    return describeGraphs(function,
                          [](const Program &program) { return compiler::explain(program.graph(), program.options()); });
  });
  module.def("measure", measure);
  module.def("profile", profile);
  module.def("compiles", [](py::handle function) { return stateOf(function).history->compiles; });
  module.def("notes", [](py::handle function) { return stateOf(function).history->notes(); });
  module.def("note", [](py::handle function, std::string line) { stateOf(function).history->note(std::move(line)); });
  module.def("kernels_compiled", compiler::kernelsCompiled);
  module.def("programs", [](py::handle function) { return latestCall(function)->programs; });
  module.def("want_samples", [](bool isWanted) { Sample::isWanted = isWanted; });
  py::class_<Program, Ref<Program>>(module, "Program")
      .def("inspect", inspectProgram)
      .def("outline", [](const Program &self) { return compiler::outline(self.graph(), self.options()); })
      .def("time", timeProgram)
      .def("drop_contents", [](Program &self) { self.sample ? self.sample->dropContents() : void(); })
      .def_property_readonly("has_contents",
                             [](const Program &self) { return self.sample && self.sample->hasContents(); })
      .def_property_readonly("has_effects", hasEffects)
      .def_property_readonly("device", &Program::device);
}

} // namespace tj::frontend
