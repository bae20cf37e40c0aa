#include "frontend/python/Autocast.h"

#include "frontend/python/Arrays.h"
#include "frontend/python/Builtins.h"

namespace tj::frontend {

Autocast &Autocast::current() {
  static thread_local Autocast settings;
  return settings;
}

DType Autocast::forElementwise(Op op, DType dtype) const {
  return isEnabled && isHalf(dtype) && hasTrait(op, Trait::Sensitive) ? high : dtype;
}

void addAutocast(py::module_ &module) {
  module.def("get_autocast", [] {
    const Autocast &settings = Autocast::current();
    return py::make_tuple(settings.isEnabled, dtypeObject(settings.low), dtypeObject(settings.high));
  });
  module.def("set_autocast", [](bool isEnabled, py::handle low, py::handle high) {
    Autocast::current() = {isEnabled, parseDType(low), parseDType(high)};
  });
}

} // namespace tj::frontend
