#include "frontend/python/CustomCalls.h"

#include "frontend/python/Operands.h"
#include "ops/CustomCall.h"
#include "ops/Error.h"

#include <dlfcn.h>

namespace tj::frontend {
namespace {

constexpr const char *kPythonSymbol = "tj_call_python";

Buffer bufferOver(const tj_tensor &tensor) {
  Buffer buffer;
  buffer.data = static_cast<char *>(tensor.data);
  buffer.dtype = static_cast<DType>(tensor.dtype);
  buffer.shape = Dims({tensor.shape, static_cast<std::size_t>(tensor.rank)});
  buffer.setDenseStrides();
  return buffer;
}

/// Python gets copies, as it may keep or change them.
void runPythonFunction(const tj_call &call) {
  py::list inputs, outputs;
  for (const tj_tensor &input : std::span(call.inputs, call.num_inputs))
    inputs.append(makeNdarray(bufferOver(input).denseCopy()));
  std::vector<Buffer> filled;
  for (const tj_tensor &output : std::span(call.outputs, call.num_outputs)) {
    const Buffer target = bufferOver(output);
    outputs.append(makeNdarray(filled.emplace_back(Buffer::allocate(target.dtype, target.shape))));
  }
  py::dict attributes;
  for (const auto &[name, count, ints, floats, text] : std::span(call.attributes, call.num_attributes))
    attributes[name] = count == 0 ? py::str(text)
                       : ints     ? py::cast(std::vector(ints, ints + count))
                                  : py::cast(std::vector(floats, floats + count));
  py::module_::import("tracejit._custom").attr("run_on_host")(inputs, outputs, attributes);
  for (std::size_t i = 0; i < filled.size(); ++i)
    bufferOver(call.outputs[i]).fillFrom(filled[i]);
}

std::vector<TensorType> parseResultTypes(Recorder &recorder, const py::sequence &results) {
  std::vector<TensorType> types;
  for (py::handle result : results) {
    TensorType type{parseDType(py::object(result[py::int_(1)])),
                    parseShape(py::object(result[py::int_(0)]), &recorder)};
    if (type.rank() > kMaxRank)
      throw Error(ErrorKind::Value, "an output has more than " + std::to_string(kMaxRank) + " axes");
    for (const Size &size : type.shape)
      if (!recorder.trace().expect(Relation::LessEqual, 0, size))
        throw Error(ErrorKind::Value, "an output has a negative size: " + recorder.trace().describe(type));
    types.push_back(std::move(type));
  }
  return types;
}

py::list recordCustomCall(const std::tuple<std::string, std::string, std::string> &target, const py::sequence &inputs,
                          const py::sequence &results, std::map<std::string, CustomCall::Attribute> attributes,
                          bool isPure, tj_device device) {
  const auto &[library, symbol, gpuSymbol] = target;
  CustomCall call{library, symbol, gpuSymbol, isPure, std::move(attributes)};
  Recorder &recorder = requireRecorder();
  return recorder.record([&] {
    call.results = parseResultTypes(recorder, results);
    std::vector<ValueId> operands;
    for (py::handle input : inputs)
      operands.push_back(recorder.read(cellOf(requireTensor(input))));
    Trace &trace = recorder.trace();
    const ValueId node = trace.add(Op::CustomCall, std::move(operands), call.pack());
    if (device != TJ_HOST)
      trace.place(node, device);
    py::list outputs;
    for (std::int64_t place = 0; place < std::ssize(call.results); ++place)
      outputs.append(makeTensor(recorder.define(trace.add(Op::CallResult, {node}, {.axes = {place}}))));
    return outputs;
  });
}

} // namespace

/// It leaves an exception set, for `Executable::run` to pass on.
extern "C" TJ_API int tj_call_python(const tj_call *call) { // NOLINT(readability-identifier-naming)
  const PyGILState_STATE lock = PyGILState_Ensure();
  Recorder *interrupted = Recorder::makeCurrent(nullptr);
  const int status = guardedStatus([&] { runPythonFunction(*call); });
  Recorder::makeCurrent(interrupted);
  PyGILState_Release(lock);
  return status;
}

bool callsPython(const Node &node) {
  return node.op == Op::CustomCall && CustomCall::unpack(node.attrs).symbol == kPythonSymbol;
}

void addCustomCalls(py::module_ &module) {
  Dl_info self{};
  dladdr(reinterpret_cast<void *>(tj_call_python), &self);
  module.attr("PYTHON_TARGET") = py::make_tuple(py::bytes(self.dli_fname), kPythonSymbol, "");
  module.def("custom_call", recordCustomCall);
  module.def("dtype_number", [](py::handle dtype) { return static_cast<int>(parseDType(dtype)); });
  module.def("numbered_dtype", [](int number) {
    if (number < 0 || number >= kNumDTypes)
      throw py::value_error("no dtype has the number " + std::to_string(number));
    return dtypeObject(static_cast<DType>(number));
  });
}

} // namespace tj::frontend
