#include "frontend/python/ProductHook.h"

#include "frontend/python/Builtins.h"
#include "frontend/python/Operands.h"

namespace tj::frontend {
namespace {

/// While it lives, it is this thread's hook.
class HookScope {
public:
  HookScope(const Recorder &recorder, py::handle hook)
      : recorder(&recorder), hook(hook), outer(std::exchange(innermost, this)) {}
  HookScope(const HookScope &) = delete;
  HookScope &operator=(const HookScope &) = delete;
  ~HookScope() { innermost = outer; }

  static py::handle hookOf(const Recorder &recorder) {
    return innermost && innermost->recorder == &recorder ? innermost->hook : py::handle();
  }

private:
  static inline thread_local const HookScope *innermost = nullptr;

  const Recorder *recorder;
  py::handle hook;
  const HookScope *outer;
};

} // namespace

static ValueId nodeOf(Recorder &recorder, py::handle tensor) { return recorder.read(cellOf(requireTensor(tensor))); }

py::handle productHook(const Recorder &recorder) { return HookScope::hookOf(recorder); }

py::object offerProduct(const Recorder &recorder, py::handle a, py::handle b, py::handle multiply) {
  const py::handle hook = productHook(recorder);
  if (!hook)
    return py::none();
  const HookScope unhooked(recorder, {});
  return hook(a, b, multiply);
}

void addProductHook(py::module_ &module) {
  module.def("call_with_product_hook", [](py::handle hook, py::handle function) {
    const HookScope hooked(requireRecorder(), hook);
    return function();
  });
  module.def("offer_product", [](py::handle a, py::handle b, py::handle multiply) {
    return offerProduct(requireRecorder(), a, b, multiply);
  });
  module.def("weight_name", [](py::handle tensor) {
    Recorder &recorder = requireRecorder();
    return recorder.ask([&] { return recorder.weightName(nodeOf(recorder, tensor)); });
  });
  module.def("substitute", [](py::handle tensor, py::handle replacement) {
    Recorder &recorder = requireRecorder();
    return recorder.ask([&] { return recorder.substitute(nodeOf(recorder, tensor), nodeOf(recorder, replacement)); });
  });
  module.def("value_id", [](py::handle tensor) {
    Recorder &recorder = requireRecorder();
    return recorder.ask([&] { return std::pair(recorder.epoch(), nodeOf(recorder, tensor)); });
  });
}

} // namespace tj::frontend
