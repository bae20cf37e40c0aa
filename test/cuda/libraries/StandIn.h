// What the stand-ins for NVIDIA's libraries share. They compute on the host, and reach the device's memory through the
// driver's API.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <type_traits>
#include <vector>

/// With TJ_TEST_LIBRARY set to "refuse" a library finds no algorithm, and with "wrong" its results are off by a
/// hundredth.
inline bool isToldTo(std::string_view behaviour) {
  const char *told = std::getenv("TJ_TEST_LIBRARY");
  return told && told == behaviour;
}

template <typename Function> Function driverFunction(const char *name) {
  void *function = nullptr;
  cuGetProcAddress_v2(name, &function, 12000, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
  return reinterpret_cast<Function>(function);
}

inline bool downloadBytes(std::vector<std::byte> &bytes, const void *address, CUstream stream) {
  return driverFunction<PFN_cuMemcpyDtoHAsync_v3020>("cuMemcpyDtoHAsync")(
             bytes.data(), reinterpret_cast<CUdeviceptr>(address), bytes.size(), stream) == CUDA_SUCCESS &&
         driverFunction<PFN_cuStreamSynchronize_v2000>("cuStreamSynchronize")(stream) == CUDA_SUCCESS;
}

inline bool uploadBytes(const std::vector<std::byte> &bytes, void *address, CUstream stream) {
  return driverFunction<PFN_cuMemcpyHtoDAsync_v3020>("cuMemcpyHtoDAsync")(
             reinterpret_cast<CUdeviceptr>(address), bytes.data(), bytes.size(), stream) == CUDA_SUCCESS;
}

/// The compiler's own type needs helpers that Debian's libgcc lacks.
struct Bfloat16 {
  explicit Bfloat16(double value) {
    const auto wide = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    bits = (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

/// A type as the calling convention sees it.
template <typename T>
using Passed = std::conditional_t<std::is_pointer_v<T>, void *, std::conditional_t<std::is_enum_v<T>, int, T>>;

template <typename Result, typename... Parameters>
auto asPassed(Result (*)(Parameters...)) -> Passed<Result> (*)(Passed<Parameters>...);
