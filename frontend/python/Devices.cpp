// Where Tensors are, and the runtime's settings for GPUs. _core.pyi describes each function.
#include "frontend/core/Streams.h"
#include "frontend/python/Builtins.h"
#include "frontend/python/Operands.h"

namespace tj::frontend {

static py::object moveTo(py::handle value, tj_device device) {
  const Operand operand = Operand::require(value, Flavor::Tensor);
  if (operand.kind != Operand::Kind::Tensor)
    throw py::type_error("expected a Tensor");
  Cell &cell = cellOf(operand.object);
  if (Recorder *recorder = Recorder::current())
    return recorder->record(
        [&] { return makeTensor(recorder->define(recorder->trace().moved(recorder->read(cell), device))); });
  Recorder::compute(cell, "another thread uses a value");
  return makeTensor(
      new Cell(cell.buffer.device == device && !cell.isShared() ? cell.buffer : copyUnlocked(cell.buffer, device)));
}

void addDevices(py::module_ &module) {
  module.def("move_to", moveTo);
  module.def("device_of", [](py::handle tensor) { return cellOf(requireTensor(tensor)).device(); });
  module.def("set_default_device", [](tj_device device) { package.defaultDevice = device; });
  module.def("implied_device", [] {
    const Recorder *recorder = Recorder::current();
    const bool isInsideOp = recorder && (recorder->settings().isEager || !recorder->composite.empty());
    return isInsideOp ? TJ_HOST : package.defaultDevice;
  });
  module.def("gpu_count", tj_get_gpu_count);
  module.def("current_stream",
             [](tj_device device) { return reinterpret_cast<std::uintptr_t>(currentStream(device)); });
  module.def("switch_stream", [](tj_device device, std::uintptr_t stream) {
    return reinterpret_cast<std::uintptr_t>(switchStream(device, reinterpret_cast<tj_stream>(stream)));
  });
  module.def("synchronize", [](tj_device device) {
    InterpreterLock lock;
    lock.release();
    throwIfFailed(tj_synchronize(device, currentStream(device)));
  });
  module.def(
      "pool_stats",
      [](tj_device device) {
        const tj_pool_stats stats = tj_device_get_stats(device);
        return py::make_tuple(stats.live_bytes, stats.retained_bytes, stats.system_allocations);
      },
      py::arg("device") = TJ_HOST);
  module.def("trim_pools", tj_pool_trim);
  module.def("get_auxiliary_streams", tj_get_auxiliary_streams);
  module.def("set_auxiliary_streams", [](std::int32_t count) { throwIfFailed(tj_set_auxiliary_streams(count)); });
  module.def("get_tactic_sources", tj_get_tactic_sources);
  module.def("set_tactic_sources", [](std::uint32_t sources) { throwIfFailed(tj_set_tactic_sources(sources)); });
  module.def("save_timings", [](const std::string &path) { throwIfFailed(tj_timing_cache_save(path.c_str())); });
  module.def("load_timings", [](const std::string &path) { throwIfFailed(tj_timing_cache_load(path.c_str())); });
  module.def("clear_timings", tj_timing_cache_clear);
}

} // namespace tj::frontend
