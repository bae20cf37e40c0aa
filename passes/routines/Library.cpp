#include "passes/routines/Library.h"

#include <cstdint>

namespace tj {
namespace {

alignas(std::uint64_t) constexpr unsigned char kBaseline[] = {
#embed TJ_OBJECT_x86_64
};
alignas(std::uint64_t) constexpr unsigned char kAvx2[] = {
#embed TJ_OBJECT_x86_64_v3
};
alignas(std::uint64_t) constexpr unsigned char kAvx512[] = {
#embed TJ_OBJECT_x86_64_v4
};
alignas(std::uint64_t) constexpr unsigned char kNeon[] = {
#embed TJ_OBJECT_neon
};
alignas(std::uint64_t) constexpr unsigned char kCuda[] = {
#embed TJ_OBJECT_cuda
};

} // namespace

std::string_view routinesFor(const Target &target) {
  auto view = [](const auto &bytes) { return std::string_view(reinterpret_cast<const char *>(bytes), sizeof bytes); };
  if (target.isGpu)
    return view(kCuda);
  if (target.level == "armv8-a")
    return view(kNeon);
  return target.cpu == "x86-64-v4" ? view(kAvx512) : target.cpu == "x86-64-v3" ? view(kAvx2) : view(kBaseline);
}

} // namespace tj
