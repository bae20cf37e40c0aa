// Joins the files of several targets and profiles into one.
#include "compiler/Compiler.h"
#include "ops/Error.h"
#include "passes/Target.h"
#include "runtime/format/Container.h"

#include <list>

namespace tj::compiler {

static std::vector<std::string> defaultTargets(const Graph &graph, const Options &options) {
  if (std::string named = targetNameOf(options); !named.empty())
    return {named};
  std::vector<std::string> names = {"avx512", "avx2"};
  if (!Target::lookUp("avx2").runsHere)
    names.emplace_back("x86-64");
  auto has = [&](auto isWanted) { return llvm::any_of(graph.nodes(), isWanted); };
  auto isProduct = [](const Node &node) { return node.op == Op::Matmul || node.op == Op::Conv; };
  if (has(isProduct) && has([](const Node &node) { return node.type.dtype == DType::I8; }))
    names.insert(names.end(), {"avx512-vnni", "avx2-vnni"});
  if (has([&](const Node &node) { return isProduct(node) && node.type.dtype == DType::BF16; }))
    names.emplace_back("avx512-bf16");
  return names;
}

static std::vector<const Target *> bestFirst(const std::vector<std::string> &names) {
  auto targets = llvm::map_to_vector(names, [](const std::string &name) { return &Target::lookUp(name); });
  llvm::sort(targets);
  std::vector<const Target *> distinct;
  for (const Target *target : targets)
    if (distinct.empty() || distinct.back()->nameInFiles != target->nameInFiles)
      distinct.push_back(target);
  return distinct;
}

std::vector<std::uint8_t> bundle(std::span<const Graph> profiles, const Options &options,
                                 const BundleOptions &contents) {
  constexpr std::size_t kMaxListingBytes = 2'000'000'000; // The metadata holds it, and has 31-bit offsets.
  if (contents.listing.size() > kMaxListingBytes)
    throw Error(ErrorKind::Value, "a file's listing and test cases take more than 2 GB; dump it with less input_data");
  std::vector<const Target *> targets =
      bestFirst(contents.targets.empty() ? defaultTargets(profiles.front(), options) : contents.targets);
  // The runtime saves only what it has loaded, and derives the weights by running code.
  const bool needsScaffold = llvm::none_of(targets, [](const Target *each) { return each->runsHere || each->isGpu; });
  if (needsScaffold)
    targets.push_back(&Target::lookUp("native"));

  format::FileT file;
  format::ContainerWriter writer;
  std::list<std::vector<std::uint8_t>> parts;
  for (const Target *target : targets) {
    for (const Graph &profile : profiles) {
      const format::ContainerReader reader(
          parts.emplace_back(compile(profile, {options.optLevel, options.strictMath, target->name})));
      format::FileT part = reader.metadata();
      std::unique_ptr<format::VariantT> variant = std::move(part.variants.front());
      variant->code = writer.addSection(reader.bytesOf(variant->code));
      variant->isScaffold = needsScaffold && target == targets.back();
      if (file.variants.empty()) {
        file = std::move(part);
        file.variants.clear();
      }
      file.variants.push_back(std::move(variant));
    }
  }
  file.listing = contents.listing;
  file.keys = contents.keys;
  file.isRefittable = contents.isRefittable;
  for (auto [source, name] : llvm::zip_equal(file.sources, contents.weightNames))
    source->name = name;
  std::vector<std::uint8_t> bytes;
  writer.write(file, [&](format::Bytes part) { llvm::append_range(bytes, part); });
  return bytes;
}

} // namespace tj::compiler
