// One variant of a file, ready to run.
#pragma once

#include "runtime/Callee.h"
#include "runtime/base/Files.h"
#include "runtime/base/ThreadPool.h"
#include "runtime/format/Container.h"
#include "runtime/format/Validate.h"

namespace tj::runtime {

namespace cuda {
struct Code;
} // namespace cuda

/// The chosen target's code for one range of sizes.
class Profile {
public:
  /// Borrows all three. Throws a `Failure` if the code, or a library that it calls, cannot be loaded.
  Profile(const format::VariantT &variant, const format::Usage &usage, format::Bytes code, std::size_t firstLaunch);
  Profile(Profile &&other) noexcept;
  ~Profile();

  /// True unless a size lies outside its range. The inputs have not been checked yet.
  bool covers(std::span<const tj_tensor> inputs) const;

  cuda::Code &gpuCode() const { return *ptx; }
  Kernel kernel(std::size_t index) const {
    return reinterpret_cast<Kernel>(const_cast<std::uint8_t *>(machineCode.bytes().data()) + variant.kernels[index]);
  }
  const Callee &callee(const format::CustomCallT &step) const { return callees[step.number]; }

  const format::VariantT &variant;
  const format::Usage &usage;
  /// How many of the graph's launches belong to earlier profiles.
  const std::size_t firstLaunch;
  std::vector<tj_range> ranges;

private:
  /// One of the two holds the kernels.
  Mapping machineCode;
  std::unique_ptr<cuda::Code> ptx;
  std::vector<Callee> callees;
};

/// Names the inputs' sizes and the ranges of each profile.
[[noreturn]] void failProfiles(std::span<const Profile> profiles, std::span<const tj_tensor> inputs);

} // namespace tj::runtime
