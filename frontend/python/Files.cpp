// Graph files, once they are loaded.
#include "frontend/python/Builtins.h"
#include "frontend/python/Objects.h"
#include "ops/Error.h"

namespace tj::frontend {

/// `toArray(place, argument)` converts what is neither a Tensor nor a plain ndarray.
static py::list runFile(const Executable &executable, const py::tuple &arguments, py::handle toArray) {
  std::vector<Buffer> buffers(arguments.size());
  std::vector<const Buffer *> inputs;
  std::vector<py::object> converted;
  tj_device device = TJ_HOST;
  bool givesTensors = false;
  for (PyObject *argument : itemsOf(arguments)) {
    Buffer &buffer = buffers[inputs.size()];
    auto view = [&](py::handle array) {
      if (!isTensor(array))
        return viewNdarray(array, buffer, Flavor::Tensor);
      buffer = readOnHost(cellOf(array), "a loaded graph is run");
      return givesTensors = true;
    };
    if (!view(argument) && !view(converted.emplace_back(toArray(inputs.size(), py::handle(argument)))))
      throw Error(ErrorKind::Type, "input " + std::to_string(inputs.size()) + " has dtype " +
                                       std::string(py::str(converted.back().attr("dtype"))) + ", which no graph takes");
    inputs.push_back(&buffer);
    device = commonDevice(device, buffer.device);
  }
  if (Recorder *recorder = Recorder::current())
    recorder->noteDependence("a loaded graph is run");
  std::vector<Buffer> results;
  executable.run(inputs, results, {.device = device});

  py::list objects;
  for (Buffer &result : results) {
    if (!givesTensors) {
      objects.append(makeNdarray(result));
      continue;
    }
    Ref<Cell> cell = new Cell(std::move(result));
    if (Recorder *recorder = Recorder::current())
      recorder->adoptArray(*cell);
    objects.append(makeTensor(cell));
  }
  return objects;
}

static Ref<Executable> openFile(const py::bytes &source, bool isPath, const std::optional<std::string> &target,
                                bool verifies) {
  const std::string_view bytes = source;
  tj_load_options options = {};
  if (isPath) {
    options.path = bytes.data();
  } else {
    options.bytes = bytes.data();
    options.size = bytes.size();
  }
  options.target = target ? target->c_str() : nullptr;
  options.verifies_weights = verifies;
  return Executable::load(options);
}

static Ref<Executable> refit(const Executable &executable, const std::vector<std::string> &names,
                             const py::tuple &arrays) {
  std::vector<Buffer> values(arrays.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (isTensor(arrays[i]))
      values[i] = readOnHost(cellOf(arrays[i]), "a loaded graph is refitted").on(TJ_HOST);
    else if (!viewNdarray(arrays[i], values[i], Flavor::Tensor))
      throw Error(ErrorKind::Type, "weight '" + names.at(i) + "' has dtype " +
                                       std::string(py::str(arrays[i].attr("dtype"))) + ", which no graph takes");
  }
  return executable.refit(names, values);
}

static py::list describeProfiles(const Executable &executable) {
  py::list profiles;
  for (const tj_profile_info &profile : std::span(executable.info().profiles, executable.info().num_profiles)) {
    py::list ranges;
    for (const tj_range &range : std::span(profile.ranges, profile.num_ranges))
      ranges.append(py::make_tuple(range.name, range.min, range.opt, range.max));
    profiles.append(ranges);
  }
  return profiles;
}

static py::list describeTensors(std::span<const tj_tensor_info> tensors) {
  py::list described;
  for (const tj_tensor_info &tensor : tensors) {
    py::list shape;
    for (int axis = 0; axis < tensor.rank; ++axis)
      shape.append(tensor.shape[axis] < 0 ? py::object(py::str(tensor.size_names[axis]))
                                          : py::int_(tensor.shape[axis]));
    described.append(py::make_tuple(tensor.name, dtypeObject(static_cast<DType>(tensor.dtype)), py::tuple(shape),
                                    tensor.is_written != 0));
  }
  return described;
}

void addFiles(py::module_ &module) {
  py::class_<Executable, Ref<Executable>>(module, "Executable")
      .def_static("open", openFile)
      .def("run", runFile)
      .def("refit", refit)
      .def("save", &Executable::save)
      .def("serialize", [](const Executable &self) { return py::bytes(self.serialize()); })
      .def("head", [](const Executable &self, std::size_t bytes) { return py::bytes(self.serialize(bytes)); })
      .def_property_readonly("target", [](const Executable &self) { return self.info().target; })
      .def_property_readonly("profiles", describeProfiles)
      .def_property_readonly("is_refittable", [](const Executable &self) { return self.info().is_refittable != 0; })
      .def_property_readonly(
          "weights",
          [](const Executable &self) { return describeTensors({self.info().weights, self.info().num_weights}); })
      .def_property_readonly("listing", [](const Executable &self) { return self.info().listing; })
      .def_property_readonly(
          "inputs",
          [](const Executable &self) { return describeTensors({self.info().inputs, self.info().num_inputs}); })
      .def_property_readonly("outputs", [](const Executable &self) {
        return describeTensors({self.info().outputs, self.info().num_outputs});
      });
}

} // namespace tj::frontend
