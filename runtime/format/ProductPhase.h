// The last argument of a GPU kernel that has a contraction. The compiler and the runtime share it.
#pragma once

#include <cstdint>

namespace tj::format {

/// In the two halves, the kernel's scratch memory holds the sums, dense and in the type that accumulates them. The
/// epilogue of a convolution or an attention reads them in the type of its operands.
enum class ProductPhase : std::uint8_t { Whole, SumsOnly, EpilogueOnly };

} // namespace tj::format
