// All that a graph file says of itself, as docs/format.md lays it out.
#pragma once

#include "runtime/format/CheckedFile.h"

#include <nlohmann/json.hpp>

namespace tj::tools {

using Json = nlohmann::ordered_json;

Json describe(const format::CheckedFile &file, std::size_t bytes);

} // namespace tj::tools
