// A graph file that has been checked and whose code can run.
#pragma once

#include "runtime/Profile.h"
#include "runtime/base/Pool.h"
#include "runtime/format/CheckedFile.h"

namespace tj::runtime {

/// It never changes, and graphs that differ only in their weights share one.
class Image {
public:
  /// Takes the bytes from `mappedFile` if `options` has a path. Throws a `Failure` for a file that cannot be run here.
  Image(Mapping mappedFile, const tj_load_options &options);

  const format::CheckedFile &file() const { return checked; }
  const format::FileT &metadata() const { return checked.metadata; }
  /// Those of the best target that this machine can run, or else of one for a GPU.
  std::span<const Profile> profiles() const { return chosen; }
  const tj_graph_info &info() const { return description; }
  bool isForGpu() const { return format::isForGpu(chosen.front().variant); }
  /// Null if the file does not keep it.
  void *dataOf(const format::WeightT &weight) const {
    return weight.data ? const_cast<std::uint8_t *>(checked.bytesOf(*weight.data).data()) : nullptr;
  }

  /// The first profile that takes these sizes, or the only one. Throws a `Failure` if there is none.
  std::size_t profileFor(std::span<const tj_tensor> inputs) const {
    if (chosen.size() == 1)
      return 0;
    for (std::size_t i = 0; i < chosen.size(); ++i)
      if (chosen[i].covers(inputs))
        return i;
    failProfiles(chosen, inputs);
  }

  /// True if a saved file holds the derived weights, in place of `prepare` and what only that reads. All CPUs share
  /// them, but a GPU has its own, and the file would then hold each weight twice.
  bool savesDerivedWeights() const { return savesDerived; }
  /// True if a bound graph, and the file that it saves, need the source.
  bool keepsSource(std::size_t index) const;

private:
  format::Bytes take(const tj_load_options &options);
  std::size_t chooseVariant(const char *target) const;
  void describe();
  const tj_tensor_info *describe(const std::vector<std::unique_ptr<format::TensorT>> &tensors, bool areWeights);

  /// One of the two holds the file's bytes, unless those are borrowed.
  Mapping mapping;
  Block copy;
  format::Bytes bytes;
  format::CheckedFile checked;
  bool savesDerived;
  std::vector<Profile> chosen;

  tj_graph_info description = {};
  /// What `description` points into. Moving a vector keeps its elements in place.
  std::vector<std::vector<tj_tensor_info>> tensorInfos;
  std::vector<std::vector<const char *>> sizeNames;
  std::vector<tj_launch_info> launchInfos;
  std::vector<tj_profile_info> profileInfos;
};

} // namespace tj::runtime
