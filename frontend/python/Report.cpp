// What tracejit.report learns of the graphs in a traced function's latest call.
#include "frontend/core/Compiling.h"
#include "frontend/python/Builtins.h"
#include "frontend/python/Function.h"
#include "ops/CustomCall.h"

namespace tj::frontend {

static std::string inspectProgram(const Program &program) {
  const compiler::SymbolValues sizes = program.sample ? program.sample->sizes() : compiler::SymbolValues();
  return whileCompiling([&] { return compiler::inspect(program.graph(), program.options(), sizes); });
}

static bool hasEffects(const Program &program) {
  return std::ranges::any_of(program.graph().nodes(), [](const Node &node) {
    return node.op == Op::CustomCall && !CustomCall::unpack(node.attrs).isPure;
  });
}

static std::vector<std::pair<std::uint64_t, double>> timeProgram(Program &program) {
  if (!program.sample)
    throw TraceError("the graph has not run");
  // Other threads may run the program meanwhile.
  const Sample sample = *program.sample;
  return sample.time(*Ref<Executable>(&program.executable()), program.device());
}

void addReport(py::module_ &module) {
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
