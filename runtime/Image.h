// A graph file that has been checked and whose code can run.
#pragma once

#include "runtime/Callee.h"
#include "runtime/Files.h"
#include "runtime/Pool.h"
#include "runtime/ThreadPool.h"
#include "runtime/format/Container.h"
#include "runtime/format/Validate.h"

namespace tj::runtime {

namespace cuda {
struct Code;
} // namespace cuda

/// It never changes, and graphs that differ only in their weights share one.
class Image {
public:
  /// These two throw a `Failure` for a file that cannot be run here.
  explicit Image(Mapping mappedFile);
  explicit Image(format::Bytes bytesToCopy);
  ~Image();

  const format::FileT &metadata() const { return file; }
  /// The best variant that this machine can run, or else one for a GPU.
  const format::VariantT &variant() const { return *chosen; }
  const tj_graph_info &info() const { return description; }

  bool isForGpu() const { return ptx != nullptr; }
  cuda::Code &gpuCode() const { return *ptx; }
  Kernel kernel(std::size_t index) const {
    return reinterpret_cast<Kernel>(const_cast<std::uint8_t *>(code.bytes().data()) + chosen->kernels[index]);
  }
  const Callee &callee(const format::CustomCallT &step) const { return callees[step.number]; }
  format::Bytes bytesOf(const format::Section &section) const { return container.bytesOf(section); }

  std::size_t firstPreparedWeight() const {
    return file.weights.size() - (chosen->prepare ? chosen->prepare->results.size() : 0);
  }
  /// True if any variant's `main` reads the weight.
  bool callsReadWeight(std::size_t index) const;
  /// True if a bound graph, and the file that it saves, need the weight. A GPU's `prepare` waits for the first call, so
  /// its graph keeps what that reads and not what it makes.
  bool keepsWeight(std::size_t index) const;

private:
  void load();
  std::size_t chooseVariant() const;
  void loadCode();
  const tj_tensor_info *describe(const std::vector<std::unique_ptr<format::TensorT>> &tensors, bool areWeights);

  /// One of the two holds the file's bytes.
  Mapping mapping;
  Block copy;
  format::ContainerReader container;

  format::FileT file;
  std::vector<format::Usage> usages;
  const format::VariantT *chosen = nullptr;
  /// One of the two holds the kernels.
  Mapping code;
  std::unique_ptr<cuda::Code> ptx;
  std::vector<Callee> callees;

  tj_graph_info description = {};
  /// What `description` points into. Moving a vector keeps its elements in place.
  std::vector<std::vector<tj_tensor_info>> tensorInfos;
  std::vector<std::vector<const char *>> sizeNames;
};

} // namespace tj::runtime
