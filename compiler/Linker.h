// Turns an object file into code that runs wherever it is mapped.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tj::compiler {

/// Position-independent code and its constants. The entry point is the first byte, which must be 64-byte aligned.
using Blob = std::vector<std::uint8_t>;

/// Lays out the sections of an x86-64 ELF object, that of the function `entry` first, and applies its relocations.
/// Throws `Error` if the object needs anything from outside, such as a libc function, or has writable data.
Blob link(std::string_view object, std::string_view entry);

} // namespace tj::compiler
