// Loops, branches and assertions over flat lists of Tensors. functional/control.py takes structures apart.
#include "frontend/core/Control.h"

#include "frontend/python/Builtins.h"
#include "frontend/python/Operands.h"

namespace tj::frontend {

static Body bodyOf(py::handle function) {
  return [function](const Cells &arguments) { return cellsOf(function(tensorsOf(arguments))); };
}

void addControl(py::module_ &module) {
  module.def("record_branch", [](py::handle condition, const py::sequence &arms) {
    return tensorsOf(recordBranch(requireRecorder(), cellOf(requireTensor(condition)),
                                  [&](int arm) { return cellsOf(arms[arm]()); }));
  });
  module.def("record_while", [](py::handle initial, py::handle test, py::handle body) {
    auto holds = [test](const Cells &carried) { return Cells{&cellOf(requireTensor(test(tensorsOf(carried))))}; };
    return tensorsOf(recordLoop(requireRecorder(), {cellsOf(initial), bodyOf(body), holds}));
  });
  module.def("record_scan", [](py::handle initial, py::handle scanned, py::handle length, bool reverse,
                               py::handle body) {
    Recorder &recorder = requireRecorder();
    Loop loop{.initial = cellsOf(initial), .body = bodyOf(body), .scanned = cellsOf(scanned), .isReversed = reverse};
    if (!length.is_none())
      loop.length = [&] { return recorder.newSize(parseSize(length, &recorder)); };
    return tensorsOf(recordLoop(recorder, loop));
  });
  module.def("record_assertion", [](py::handle condition, const std::string &message) {
    recordAssertion(requireRecorder(), cellOf(requireTensor(condition)), message);
  });
}

} // namespace tj::frontend
