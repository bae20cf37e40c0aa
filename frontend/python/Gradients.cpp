// Recordings of gradients, and the rules of composites. autodiff/ builds on them.
#include "frontend/core/gradient/Recording.h"
#include "frontend/python/Builtins.h"
#include "frontend/python/Operands.h"

namespace tj::frontend {

static Tape *openTape() { return Recorder::current() ? Recorder::current()->tape.get() : nullptr; }

static py::list withGradient(py::handle inputs, py::handle outputs, const py::object &rule, bool alwaysRuns,
                             bool keepsOutputs) {
  auto apply = [rule](const Cells &given, const Cells &results, const Cells &gradients) {
    Cells found;
    for (py::handle each : rule(tensorsOf(given), tensorsOf(results), tensorsOf(gradients)))
      found.push_back(each.is_none() ? nullptr : &cellOf(requireTensor(each)));
    return found;
  };
  return tensorsOf(openTape() ? withOwnRule(*Recorder::current(), cellsOf(inputs), cellsOf(outputs),
                                            {{}, {}, apply, alwaysRuns, keepsOutputs})
                              : cellsOf(outputs));
}

void addGradients(py::module_ &module) {
  py::class_<GradientRecording>(module, "GradientRecording")
      .def(py::init<>())
      .def("attach", [](GradientRecording &self, py::handle tensor) { self.attach(cellOf(requireTensor(tensor))); })
      .def("differentiate",
           [](GradientRecording &self, py::handle results, py::handle weights, bool refusesReads) {
             return tensorsOf(self.differentiate(cellsOf(results), cellsOf(weights), refusesReads));
           })
      .def("end", &GradientRecording::end);
  module.def("records_gradients", [] { return openTape() != nullptr; });
  module.def("with_gradient", withGradient);
  module.def("again", [](py::handle tensor) {
    Recorder &recorder = requireRecorder();
    return recorder.record([&] {
      return makeTensor(
          recorder.define(recorder.trace().add(Op::Again, {recorder.read(cellOf(requireTensor(tensor)))})));
    });
  });
  module.def("call_excused", [](py::handle function, const py::args &arguments) {
    const std::shared_ptr<Tape> tape = openTape() ? Recorder::current()->tape : nullptr;
    if (tape)
      ++tape->excuses;
    auto leave = [](Tape *excused) { --excused->excuses; };
    const std::unique_ptr<Tape, decltype(leave)> scope(tape.get());
    return function(*arguments);
  });
}

} // namespace tj::frontend
