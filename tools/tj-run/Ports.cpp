#include "tools/tj-run/Ports.h"

#include "tools/Text.h"
#include "tools/tj-run/Npz.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <sstream>

namespace tj::tools {

Ports::Ports(std::span<const tj_tensor_info> infos, std::string role) : infos(infos), role(std::move(role)) {
  for (const tj_tensor_info &info : infos)
    names.push_back(*info.name ? info.name : std::to_string(names.size()));
}

std::string Ports::describe(std::size_t index) const {
  const tj_tensor_info &info = infos[index];
  return names[index] + ": " + tj_dtype_name(info.dtype) + "[" + joined(std::span(info.size_names, info.rank)) + "]";
}

/// Both a name and a path may hold an equals sign.
std::pair<std::string, std::string> Ports::split(const std::string &item) const {
  const std::size_t first = item.find('=');
  for (std::size_t equals = first; equals != std::string::npos; equals = item.find('=', equals + 1))
    if (std::ranges::count(names, item.substr(0, equals)) != 0)
      return {item.substr(0, equals), item.substr(equals + 1)};
  if (std::error_code ignored; first == std::string::npos || std::filesystem::exists(item, ignored))
    return {"", item};
  return {item.substr(0, first), item.substr(first + 1)};
}

template <typename T> std::vector<std::optional<T>> Ports::place(std::vector<std::pair<std::string, T>> values) const {
  std::vector<std::optional<T>> placed(names.size());
  auto put = [&](const std::string &name, T &value) {
    const std::size_t index = name.empty() ? std::ranges::find_if(placed, std::logical_not()) - placed.begin()
                                           : std::ranges::find(names, name) - names.begin();
    if (index == names.size() && name.empty())
      throw std::runtime_error("there are too many " + role + "s: the graph has " + std::to_string(names.size()));
    if (index == names.size())
      throw std::runtime_error("the graph has no " + role + " '" + name + "'; it has " +
                               (names.empty() ? "none" : joined(names)));
    if (placed[index])
      throw std::runtime_error(role + " '" + name + "' is given twice");
    placed[index] = std::move(value);
  };
  for (bool isNamed : {true, false})
    for (auto &[name, value] : values)
      if (name.empty() != isNamed)
        put(name, value);
  return placed;
}

std::vector<std::optional<std::string>> Ports::assign(const std::vector<std::string> &items) const {
  std::vector<std::pair<std::string, std::string>> values;
  values.reserve(items.size());
  for (const std::string &item : items)
    values.push_back(split(item));
  return place(std::move(values));
}

Arrays Ports::read(const std::vector<std::string> &items) const {
  std::vector<std::pair<std::string, Array>> values;
  for (const std::string &item : items) {
    const auto [name, path] = split(item);
    std::vector<NamedArray> arrays = readArrays(path);
    if (name.empty()) {
      for (auto &[own, array] : arrays) { // NumPy calls the arrays that it is given by position arr_0, arr_1 and so on.
        const bool isPositional = own.starts_with("arr_") && std::ranges::count(names, own) == 0;
        values.emplace_back(isPositional ? "" : own, std::move(array));
      }
      continue;
    }
    const auto found = arrays.size() == 1 ? arrays.begin() : std::ranges::find(arrays, name, &NamedArray::name);
    if (found == arrays.end())
      throw std::runtime_error(std::string(path).append(": it has no array '").append(name).append("'"));
    values.emplace_back(name, std::move(found->array));
  }
  return place(std::move(values));
}

static tracejit::Shape parseSizes(const std::string &text) {
  tracejit::Shape shape;
  std::istringstream items(text);
  for (std::string item; std::getline(items, item, text.find(',') == std::string::npos ? 'x' : ',');)
    if (std::istringstream number(item); !(number >> shape.emplace_back()) || !number.eof() || shape.back() < 0)
      throw std::runtime_error("a shape looks like 8x3, not '" + text + "'");
  return shape;
}

void addRandomInputs(const tj_graph_info &info, const Ports &ports, const std::vector<std::string> &shapes,
                     bool fillsAll, std::uint64_t seed, Arrays &inputs) {
  std::mt19937_64 generator(seed);
  auto fill = [&](std::size_t i, tracejit::Shape shape) {
    if (inputs[i])
      throw std::runtime_error("input '" + ports.names[i] + "' has both a file and a shape");
    inputs[i] = Array::random(static_cast<tj_dtype>(ports.infos[i].dtype), std::move(shape), generator);
  };
  std::map<std::string, std::int64_t> sizes;
  for (const tj_range &range : std::span(info.profiles->ranges, info.profiles->num_ranges))
    sizes[range.name] = range.opt;
  for (std::size_t i = 0; const std::optional<std::string> &shape : ports.assign(shapes)) {
    if (shape)
      fill(i, parseSizes(*shape));
    if (const std::optional<Array> &given = inputs[i]; given && std::ssize(given->shape) == ports.infos[i].rank)
      for (int axis = 0; axis < ports.infos[i].rank; ++axis)
        sizes[ports.infos[i].size_names[axis]] = given->shape[axis];
    ++i;
  }
  for (std::size_t i = 0; fillsAll && i < inputs.size(); ++i) {
    if (inputs[i])
      continue;
    const tj_tensor_info &port = ports.infos[i];
    tracejit::Shape shape(port.shape, port.shape + port.rank);
    for (int axis = 0; axis < port.rank; ++axis) {
      if (shape[axis] < 0 && !sizes.contains(port.size_names[axis]))
        throw std::runtime_error("give --shape for " + ports.describe(i));
      shape[axis] = shape[axis] < 0 ? sizes[port.size_names[axis]] : shape[axis];
    }
    fill(i, std::move(shape));
  }
}

} // namespace tj::tools
