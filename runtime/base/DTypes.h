// The names and widths of element types. The runtime depends on no other part of the project, so it has its own table.
#pragma once

#include <array>
#include <cstddef>

namespace tj::runtime {

struct DTypeInfo {
  const char *name;
  std::size_t bytes;
};

/// Indexed by `tj_dtype`.
constexpr std::array<DTypeInfo, 15> kDTypes = {{{"bool", 1},
                                                {"i8", 1},
                                                {"i16", 2},
                                                {"i32", 4},
                                                {"i64", 8},
                                                {"u8", 1},
                                                {"u16", 2},
                                                {"u32", 4},
                                                {"u64", 8},
                                                {"f16", 2},
                                                {"f32", 4},
                                                {"f64", 8},
                                                {"c64", 8},
                                                {"c128", 16},
                                                {"bf16", 2}}};

/// A complex number is aligned as its parts are.
constexpr std::size_t alignmentOf(int dtype) { return kDTypes[dtype].bytes >> (kDTypes[dtype].name[0] == 'c'); }

constexpr bool isDType(int dtype) { return static_cast<std::size_t>(dtype) < kDTypes.size(); }

} // namespace tj::runtime
