#include "runtime/Callee.h"

#include "runtime/base/Failure.h"

#include <dlfcn.h>
#include <unistd.h>

namespace tj::runtime {

[[noreturn]] static void failCall(tj_status status, const format::CustomCallT &step, const char *problem) {
  fail(status, step.location, step.location.empty() ? "" : ": ", step.symbol, ": ", problem);
}

/// A file that was moved to another machine finds its library there by name.
static void *openLibrary(const std::string &path) {
  const char *name = path.c_str();
  if (const char *slash = std::strrchr(name, '/'); slash && access(name, F_OK) != 0)
    name = slash + 1;
  return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

Callee::Callee(const format::CustomCallT &step) : step(step), attributes(step.attributes.size()) {
  void *library = openLibrary(step.library);
  function = reinterpret_cast<tj_custom_fn>(library ? dlsym(library, step.symbol.c_str()) : nullptr);
  if (!function) {
    const char *reason = dlerror();
    failCall(TJ_ERROR_UNSUPPORTED, step, reason ? reason : "its address is null");
  }
  for (tj_attribute *attribute = attributes.data(); const auto &given : step.attributes)
    *attribute++ = {given->name.c_str(), given->ints.size() + given->floats.size(), given->ints.data(),
                    given->floats.data(), given->text.c_str()};
}

Callee::Operands Callee::locate(void *const *const *spaces, const std::int64_t *slots) const {
  const std::size_t count = step.operands.size();
  Operands located{std::vector<tj_tensor>(count), std::vector<std::int64_t>(count * TJ_MAX_RANK)};
  for (std::size_t i = 0; i < count; ++i) {
    const format::OperandT &operand = *step.operands[i];
    std::int64_t *shape = &located.sizes[i * TJ_MAX_RANK];
    for (std::size_t axis = 0; axis < operand.shape.size(); ++axis)
      shape[axis] = slots[operand.shape[axis]];
    auto *block = static_cast<char *>(spaces[static_cast<int>(operand.buffer.space())][operand.buffer.index()]);
    located.tensors[i] = {block + slots[operand.buffer.offset()],
                          operand.dtype,
                          static_cast<std::int32_t>(operand.shape.size()),
                          shape,
                          nullptr,
                          TJ_HOST};
  }
  return located;
}

void Callee::invoke(std::span<tj_tensor> tensors, tj_device device, tj_stream stream) const {
  for (tj_tensor &tensor : tensors)
    tensor.device = device;
  char error[TJ_MAX_ERROR] = "it failed";
  const tj_call call{.inputs = tensors.data(),
                     .num_inputs = step.numInputs,
                     .outputs = tensors.data() + step.numInputs,
                     .num_outputs = tensors.size() - step.numInputs,
                     .attributes = attributes.data(),
                     .num_attributes = attributes.size(),
                     .device = device,
                     .stream = stream,
                     .error = error};
  if (function(&call) == 0)
    return;
  error[TJ_MAX_ERROR - 1] = '\0';
  failCall(TJ_ERROR_CUSTOM_CALL, step, error);
}

} // namespace tj::runtime
