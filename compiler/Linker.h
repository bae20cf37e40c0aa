// Turns an object file into code that runs wherever it is mapped.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tj::compiler {

/// Position-independent code and its constants. The entry point is the first byte, which must be 64-byte aligned.
using Blob = std::vector<std::uint8_t>;

/// Lays out the section of the function `entry` in an x86-64 ELF object, then all that it refers to, there or in the
/// object `library`, and applies their relocations. Throws `Error` if that needs anything else, such as a libc
/// function, or has writable data.
Blob link(std::string_view object, std::string_view entry, std::string_view library = {});

} // namespace tj::compiler
