// tj-inspect: shows what a graph file holds, and runs none of it.
#include "runtime/base/Failure.h"
#include "runtime/base/Files.h"
#include "tools/Text.h"
#include "tools/tj-inspect/Printing.h"

#include <CLI/CLI.hpp>

namespace tj::tools {

static Json inspect(const std::string &path, bool verifies) {
  const runtime::Mapping mapping = runtime::Mapping::ofFile(path);
  try {
    const format::CheckedFile file(mapping.bytes());
    Json description = describe(file, mapping.bytes().size());
    if (verifies) {
      file.verifyWeights();
      description["is_verified"] = true;
    }
    return description;
  } catch (const runtime::Failure &failure) {
    throw std::runtime_error(path + ": " + failure.what());
  }
}

} // namespace tj::tools

int main(int argc, char **argv) try {
  using namespace tj::tools;
  std::string path;
  Details details;
  bool showsAll = false, asJson = false, verifies = false;
  CLI::App app("Shows what a tracejit graph file holds, and runs none of it.", "tj-inspect");
  app.footer("Example:\n  tj-inspect model.tj --kernels --verify");
  app.add_option("file", path, "The graph, as written by dump()")->required();
  app.add_flag("-k,--kernels", details.kernels, "List each launch, with its source ops and line");
  app.add_flag("-m,--memory", details.memory, "List each temporary, with its place and lifetime");
  app.add_flag("-w,--weights", details.weights, "List each weight");
  app.add_flag("-a,--all", showsAll, "All three");
  app.add_flag("--json", asJson, "Print everything as JSON");
  app.add_flag("--verify", verifies, "Check the weights' checksums too");
  CLI11_PARSE(app, argc, argv);
  const Json description = inspect(path, verifies);
  if (asJson)
    std::cout << description.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n';
  else
    print(std::cout, description, showsAll ? Details{true, true, true} : details);
  if (!std::cout.flush())
    throw std::runtime_error("cannot write to standard output");
  return 0;
} catch (const std::exception &error) {
  std::cerr << "tj-inspect: error: " << tj::tools::printable(error.what()) << '\n';
  return 1;
}
