#include "tools/tj-inspect/Printing.h"

#include "tools/Text.h"

#include <map>

namespace tj::tools {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string textOf(const Json &value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

std::string sizeOf(std::uint64_t bytes) {
  constexpr const char *kUnits[] = {"B", "kB", "MB", "GB", "TB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1000 && unit + 1 < std::size(kUnits); ++unit)
    value /= 1000;
  char text[32];
  std::snprintf(text, sizeof text, "%.*f %s", unit == 0 ? 0 : 1, value, kUnits[unit]);
  return text;
}

std::string typeOf(const Json &tensor) {
  std::vector<std::string> sizes;
  for (const Json &size : tensor["shape"])
    sizes.push_back(textOf(size));
  return textOf(tensor["dtype"]) + "[" + joined(sizes) + "]";
}

std::string rangesOf(const Json &variant) {
  std::vector<std::string> ranges;
  for (const Json &range : variant["ranges"])
    ranges.push_back(textOf(range["name"]) + "=" + textOf(range["min"]) + ":" + textOf(range["opt"]) + ":" +
                     (range["max"].is_null() ? "" : textOf(range["max"])));
  return ranges.empty() ? "fixed" : joined(ranges, " ");
}

/// A long cell pushes the rest of its own row, and not all the others.
void printTable(std::ostream &out, const std::string &title, Rows rows) {
  constexpr std::size_t kMaxWidth = 48;
  std::vector<std::size_t> widths(rows.empty() ? 0 : rows.front().size());
  for (auto &row : rows)
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::clamp((row[i] = printable(row[i])).size(), widths[i], kMaxWidth);
  out << '\n' << printable(title) << '\n';
  for (const auto &row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += "  " + row[i] + std::string(widths[i] - std::min(widths[i], row[i].size()), ' ');
    out << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

void printSignature(std::ostream &out, const Json &file) {
  Rows rows;
  for (const std::string role : {"input", "output"})
    for (const Json &tensor : file[role + "s"])
      rows.push_back({role, textOf(tensor["name"]), typeOf(tensor)});
  printTable(out, "Signature", rows);
}

void printTargets(std::ostream &out, const Json &file) {
  Rows rows = {{"target", "needs", "runs here", "sizes (min:opt:max)", "code", "kernels", "launches", "arena"}};
  for (const Json &variant : file["variants"]) {
    const Json &runs = variant["runs_here"];
    rows.push_back({textOf(variant["target"]), textOf(variant["needs"]),
                    runs.is_null() ? "with a GPU" : (runs.get<bool>() ? "yes" : "no"), rangesOf(variant),
                    sizeOf(variant["code_bytes"]), textOf(variant["kernels"]),
                    std::to_string(variant["launches"].size()), sizeOf(variant["memory"]["arena_bytes"])});
  }
  printTable(out, "Targets", rows);
  rows.clear();
  for (const Json &call : file["variants"].front()["custom_calls"])
    rows.push_back({textOf(call["symbol"]), textOf(call["library"])});
  if (!rows.empty())
    printTable(out, "Custom calls", rows);
}

void printWeights(std::ostream &out, const Json &file, bool listsEach) {
  std::map<std::uint64_t, std::uint64_t> sections;
  auto noteStored = [&](const Json &weight) {
    if (!weight["offset"].is_null())
      sections[weight["offset"]] = std::max<std::uint64_t>(sections[weight["offset"]], weight["bytes"]);
    return !weight["offset"].is_null();
  };
  std::uint64_t given = 0, stored = 0;
  Rows rows = {{"name", "type", "size", "stored"}};
  for (const Json &weight : file["weights"]) {
    given += weight["bytes"].get<std::uint64_t>();
    const char *otherwise = file["is_bound"].get<bool>() ? "folded, packed or unused" : "no";
    rows.push_back({textOf(weight["name"]).empty() ? "#" + std::to_string(rows.size() - 1) : textOf(weight["name"]),
                    typeOf(weight), sizeOf(weight["bytes"]), noteStored(weight) ? "as it is" : otherwise});
  }
  for (const Json &variant : file["variants"])
    std::ranges::for_each(variant["derived_weights"], noteStored);
  for (const auto &[offset, bytes] : sections)
    stored += bytes;
  printTable(out,
             "Weights: " + std::to_string(rows.size() - 1) + ", of " + sizeOf(given) + "; " + sizeOf(stored) +
                 " in the file",
             listsEach && rows.size() > 1 ? rows : Rows());
}

void printKernels(std::ostream &out, const Json &variant, const std::string &name) {
  Rows rows = {{"launch", "kernel", "line", "ops"}};
  for (const Json &launch : variant["launches"])
    rows.push_back(
        {std::to_string(rows.size() - 1), textOf(launch["kernel"]), textOf(launch["line"]), textOf(launch["ops"])});
  printTable(out, "Kernels of " + name, rows);
}

void printMemory(std::ostream &out, const Json &memory, const std::string &name) {
  Rows rows = {{"offset", "size", "from launch", "until launch", "type"}};
  for (const Json &each : memory["temporaries"])
    rows.push_back({textOf(each["offset"]), sizeOf(each["bytes"]), textOf(each["first_launch"]),
                    textOf(each["end_launch"]), textOf(each["type"])});
  printTable(out,
             "Memory of " + name + ": an arena of " + sizeOf(memory["arena_bytes"]) + ", and " +
                 textOf(memory["other_blocks"]) + " temporaries outside it",
             rows.size() > 1 ? rows : Rows());
}

} // namespace

void print(std::ostream &out, const Json &file, const Details &details) {
  out << "Graph file of " << sizeOf(file["bytes"]) << ", format " << file["format_version"]
      << (file["is_refittable"].get<bool>() ? ", refittable" : "")
      << (file["is_bound"].get<bool>() ? "" : ", without its weights")
      << (file.contains("is_verified") ? ", all checksums right" : "") << '\n';
  printSignature(out, file);
  printTargets(out, file);
  printWeights(out, file, details.weights);
  for (const Json &variant : file["variants"]) {
    const std::string name = textOf(variant["target"]) + ", profile " + textOf(variant["profile"]);
    if (details.kernels)
      printKernels(out, variant, name);
    if (details.memory)
      printMemory(out, variant["memory"], name);
  }
}

} // namespace tj::tools
