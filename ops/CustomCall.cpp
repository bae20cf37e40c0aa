// `text` has the strings, each ended by a zero byte, and `sizes` the results' shapes. `axes` has each result's dtype
// and rank, and each attribute's kind and numbers; every list follows its length.
#include "ops/CustomCall.h"

#include <bit>

namespace tj {

Attrs CustomCall::pack() const {
  Attrs attrs{.bits = isPure};
  auto addText = [&](const std::string &text) { (attrs.text += text) += '\0'; };
  auto addNumbers = [&](const auto &numbers) {
    attrs.axes.push_back(std::ssize(numbers));
    for (auto number : numbers)
      attrs.axes.push_back(std::bit_cast<std::int64_t>(number));
  };
  for (const std::string *text : {&library, &symbol, &gpuSymbol})
    addText(*text);
  attrs.axes.push_back(std::ssize(results));
  for (const TensorType &type : results) {
    attrs.axes.insert(attrs.axes.end(), {static_cast<std::int64_t>(type.dtype), type.rank()});
    attrs.sizes.insert(attrs.sizes.end(), type.shape.begin(), type.shape.end());
  }
  attrs.axes.push_back(std::ssize(attributes));
  for (const auto &[name, value] : attributes) {
    addText(name);
    attrs.axes.push_back(static_cast<std::int64_t>(value.index()));
    if (const auto *integers = std::get_if<0>(&value))
      addNumbers(*integers);
    else if (const auto *floats = std::get_if<1>(&value))
      addNumbers(*floats);
    else
      addText(std::get<std::string>(value));
  }
  return attrs;
}

CustomCall CustomCall::unpack(const Attrs &attrs) {
  const char *text = attrs.text.data();
  auto number = attrs.axes.begin();
  auto size = attrs.sizes.begin();
  auto nextText = [&] {
    std::string taken(text);
    text += taken.size() + 1;
    return taken;
  };
  auto nextNumbers = [&]<typename T>(std::vector<T> numbers) {
    for (std::int64_t left = *number++; left > 0; --left)
      numbers.push_back(std::bit_cast<T>(*number++));
    return numbers;
  };
  CustomCall call{nextText(), nextText(), nextText(), attrs.bits != 0};
  call.results.resize(*number++);
  for (TensorType &type : call.results) {
    type.dtype = static_cast<DType>(*number++);
    type.shape.assign(size, size + *number);
    size += *number++;
  }
  for (std::int64_t left = *number++; left > 0; --left) {
    Attribute &value = call.attributes[nextText()];
    if (const std::int64_t kind = *number++; kind == 0)
      value = nextNumbers(std::vector<std::int64_t>());
    else if (kind == 1)
      value = nextNumbers(std::vector<double>());
    else
      value = nextText();
  }
  return call;
}

} // namespace tj
